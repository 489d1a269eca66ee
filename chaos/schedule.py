"""The ledger's fold of a sale's phases and prices."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime

from .history import Json, moment, units
from .timeline import Timeline

# The events that say when they were decided. Any other has only the time of its commit, which is later.
DECISIONS = ("reserved", "changed", "reinstated")


class Schedule:
    def __init__(self, terms: Json, find: Callable[[str, int, str], None]) -> None:
        self._find = find
        self.phases: dict[str, Json] = {phase["id"]: phase for phase in terms.get("phases", [])}
        # Those that have not begun, in the order of their starts.
        self.ahead = list(self.phases)
        self.current: Timeline[str | None] = Timeline(None)
        self.prices: dict[str, int] = {item["id"]: item["price"] for item in terms["items"]}
        # For each phase, the units of the codes that were imported for its start.
        self._imported: dict[str, Counter[str]] = defaultdict(Counter)

    def limit(self, phase: str | None) -> int | None:
        limit: int | None = self.phases[phase]["limit_per_buyer"] if phase else None
        return limit

    def admits(self, tier: str | None, seq: int) -> bool:
        phase = self.current.at(seq)
        return phase is None or self.phases[phase]["tiers"] is None or tier in self.phases[phase]["tiers"]

    def overdue(self, seq: int, at: datetime) -> str | None:
        """The phase that has started by `at` and is not in the log up to `seq`, if there is one."""
        order, current = list(self.phases), self.current.at(seq)
        later = order[order.index(current) + 1 :] if current else order
        return later[0] if later and moment(self.phases[later[0]]["starts_at"]) <= at else None

    def begin(self, seq: int, event: Json) -> dict[str, int]:
        """Returns the units that the event adds."""
        data, name = event["data"], event["data"]["phase"]
        added = {it["item"]: it["units"] for it in data["add_stock"]}
        prices = {it["item"]: it["price"] for it in data["prices"]}
        self.prices |= prices
        if self.ahead[:1] != [name]:
            self._find("phases", seq, f"{name} begins again, or out of turn")
            return added
        phase = self.phases[self.ahead.pop(0)]
        self.current.set(seq, name)
        if moment(event["at"]) < moment(phase["starts_at"]):
            self._find("phases", seq, f"{name} begins before {phase['starts_at']}")
        due = dict(Counter(phase["add_stock"]) + self._imported[name])
        if (added, prices) != (due, phase["prices"]):
            self._find("phases", seq, f"{name} brings {added} at {prices}, and is due {due} at {phase['prices']}")
        return added

    def import_codes(self, data: Json) -> int:
        """Returns the units that come at once."""
        if data["phase"] not in self.ahead:
            return int(data["count"])
        self._imported[data["phase"]][data["item"]] += data["count"]
        return 0

    def check(self, seq: int, event: Json) -> None:
        """Holds a decision to the phase and the prices of its time."""
        kind, data = event["type"], event["data"]
        if kind not in DECISIONS:
            return
        if self.phases and (phase := self.overdue(seq, moment(data["decided_at"]))):
            self._find("phases", seq, f"`{kind}` is decided after the start of {phase}, and logged before it")
        if kind == "reserved" and data.get("phase") != self.current.now:
            self._find("phases", seq, f"a hold of {data.get('phase')} is made in {self.current.now}")
        before = data["lines"] if kind == "reinstated" else data.get("from", [])
        had, paid = units(before), {line["item"]: line["price"] for line in before}
        for line in data["lines"]:
            item = line["item"]
            due = self.prices[item] if line["quantity"] > had.get(item, 0) else paid[item]
            if line["price"] != due:
                self._find("prices", seq, f"{item} is `{kind}` at {line['price']}, and its price is {due}")

    def has_risen(self, lines: list[Json]) -> bool:
        return any(line["price"] < self.prices[line["item"]] for line in lines)
