"""The ledger's fold of the items' counts, and of the quotas that items share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from .history import Call, Json
from .timeline import Timeline


@dataclass(frozen=True)
class Counts:
    stock: int = 0
    held: int = 0
    sold: int = 0

    @property
    def available(self) -> int:
        return self.stock - self.held - self.sold

    def shortage(self, wanted: int) -> str | None:
        """The code of the refusal that so many units are due, if any."""
        if wanted <= max(self.available, 0):
            return None
        return "not_enough_stock" if self.available else "all_held" if self.held else "sold_out"


def sizes(quotas: list[Json]) -> dict[str, int]:
    return {quota["id"]: quota["size"] for quota in quotas}


class Stock:
    """In each `wanted`, the units that a change of a hold gives up are negative."""

    def __init__(self, terms: Json, find: Callable[[str, int, str], None]) -> None:
        self._find = find
        self.items = {item["id"]: Timeline(Counts(item["stock"])) for item in terms["items"]}
        self.quotas: dict[str, list[str]] = {quota["id"]: quota["items"] for quota in terms.get("quotas", [])}
        self.sizes = Timeline(sizes(terms.get("quotas", [])))

    def of_quota(self, quota: str, seq: int) -> Counts:
        items = [self.items[item].at(seq) for item in self.quotas[quota]]
        return Counts(self.sizes.at(seq)[quota], sum(it.held for it in items), sum(it.sold for it in items))

    def obtainable(self, item: str, seq: int, taken_since: Mapping[str, int] | None = None) -> int:
        quotas = (quota for quota, items in self.quotas.items() if item in items)
        left = [self.of_quota(quota, seq).available - self._share(quota, taken_since or {}) for quota in quotas]
        return min([self.items[item].at(seq).available, *left])

    def is_short(self, wanted: Mapping[str, int], seq: int) -> bool:
        return any(self.items[item].at(seq).shortage(count) for item, count in wanted.items()) or any(
            self.of_quota(quota, seq).shortage(self._share(quota, wanted)) for quota in self.quotas
        )

    def bears_out(self, call: Call, wanted: Mapping[str, int], seq: int) -> bool:
        """Whether the item or the quota that a refusal names is short in the way that it says."""
        item, quota = call.reply.get("item", ""), call.reply.get("quota")
        if wanted.get(item, 0) <= 0:
            return False
        if quota is None:
            return call.code == self.items[item].at(seq).shortage(wanted[item])
        is_covered = item in self.quotas.get(quota, ())
        return is_covered and call.code == self.of_quota(quota, seq).shortage(self._share(quota, wanted))

    def misstated(self, status: Json, seq: int) -> str | None:
        """The first item or quota whose counts in a status are not the log's."""
        for item in status["items"]:
            counts, obtainable = self.items[item["id"]].at(seq), self.obtainable(item["id"], seq)
            if (Counts(item["stock"], item["held"], item["sold"]), item["obtainable"]) != (counts, obtainable):
                return f"{item}, and the log at seq {seq} has {counts}, of which {obtainable} can be had"
        shown = {it["id"]: Counts(it["size"], it["held"], it["sold"]) for it in status.get("quotas", [])}
        logged = {quota: self.of_quota(quota, seq) for quota in self.quotas}
        return None if shown == logged else f"{shown}, and the log at seq {seq} has {logged}"

    def count(self, seq: int, item: str, stock: int = 0, held: int = 0, sold: int = 0) -> None:
        before = self.items[item].now
        after = Counts(before.stock + stock, before.held + held, before.sold + sold)
        self.items[item].set(seq, after)
        if min(after.available, after.held, after.sold) < 0:
            self._find("oversold", seq, f"{item} has {after}")

    def check_quotas(self, seq: int) -> None:
        """For after a whole event, since a change of a hold may take a place before it has given one up."""
        for quota in self.quotas:
            counts = self.of_quota(quota, seq)
            if counts.available < min(0, self.of_quota(quota, seq - 1).available):
                self._find("quotas", seq, f"{quota} has {counts}")

    def _share(self, quota: str, wanted: Mapping[str, int]) -> int:
        return sum(wanted.get(item, 0) for item in self.quotas[quota])
