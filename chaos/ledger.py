"""A fold of an exported log that can be read at any seq. It shares no code with the engine or its audit."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from .history import Finding, Json, moment, units
from .line import LINE_EVENTS, Line
from .timeline import Timeline

# For each event about a reservation: the statuses that it may follow, the status after it, and the signs with which
# its units are added to held and sold.
STEPS: dict[str, tuple[tuple[str, ...], str, int, int]] = {
    "reserved": (("none",), "held", 1, 0),
    "extended": (("held",), "held", 0, 0),
    "confirmed": (("held",), "confirmed", -1, 1),
    "expired": (("held",), "expired", -1, 0),
    "released": (("held",), "released", -1, 0),
    "reinstated": (("expired",), "held", 1, 0),
    "refunded": (("confirmed",), "confirmed", 0, -1),
}
REJECTED_WHEN = {"expired": ("expired",), "released": ("released",), "already_paid": ("confirmed", "refunded")}


@dataclass(frozen=True)
class Counts:
    stock: int = 0
    held: int = 0
    sold: int = 0

    @property
    def available(self) -> int:
        return self.stock - self.held - self.sold


@dataclass(frozen=True)
class Reservation:
    status: str = "none"
    buyer: str = ""
    units: dict[str, int] | None = None
    expires_at: datetime | None = None
    payment_ref: str | None = None
    rejected: tuple[str, ...] = ()
    refunds: tuple[str, ...] = ()

    @staticmethod
    def from_reply(body: Json) -> Reservation:
        rejected = tuple(payment["payment_ref"] for payment in body["rejected_payments"])
        refunds = tuple(refund["refund_ref"] for refund in body["refunds"])
        hold = (body["buyer"], units(body["lines"]), moment(body["expires_at"]))
        return Reservation(body["status"], *hold, body["payment_ref"], rejected, refunds)


class Ledger:
    def __init__(self, events: list[Json]) -> None:
        self.events, self.head = events, len(events)
        self.activity: str = events[0]["activity"]
        terms = events[0]["data"]
        self.limit: int | None = terms["limit_per_buyer"]
        self.item_limits: dict[str, int | None] = {item["id"]: item["limit_per_buyer"] for item in terms["items"]}
        self.counts = {item["id"]: Timeline(Counts(item["stock"])) for item in terms["items"]}
        self.reservations: dict[str, Timeline[Reservation]] = defaultdict(lambda: Timeline(Reservation()))
        self.taken: dict[str, Timeline[Counter[str]]] = defaultdict(lambda: Timeline(Counter()))
        self.findings: list[Finding] = []
        self.line = Line(terms, self._find)
        for seq, event in enumerate(events[1:], start=2):
            self._apply(seq, event)

    @property
    def available(self) -> dict[str, int]:
        return {item: counts.now.available for item, counts in self.counts.items()}

    def exceeds_limit(self, buyer: str, more: dict[str, int], seq: int) -> bool:
        taken = self.taken[buyer].at(seq) + Counter(more)
        limited = [(sum(taken.values()), self.limit), *((taken[item], self.item_limits[item]) for item in taken)]
        return any(limit is not None and count > limit for count, limit in limited)

    def _apply(self, seq: int, event: Json) -> None:
        kind, data = event["type"], event["data"]
        if event["seq"] != seq:
            self._find("log", seq, f"it is numbered {event['seq']}")
        if kind == "stock_adjusted":
            self._count(seq, data["item"], stock=data["change"])
        elif kind == "payment_rejected":
            self._reject(seq, data)
        elif kind == "refunded" and not data["lines"]:
            timeline = self.reservations[data["reservation"]]
            timeline.set(seq, replace(timeline.now, refunds=(*timeline.now.refunds, data["refund_ref"])))
        elif kind in STEPS:
            self._step(seq, event)
        elif kind in LINE_EVENTS:
            self.line.apply(seq, event)
            if kind == "entered" and self.exceeds_limit(data["buyer"], units(data["lines"]), seq):
                self._find("limits", seq, f"{data['buyer']} enters for more than they may have")
        else:
            self._find("unasked", seq, f"nobody asked for `{kind}`: {data}")

    def _step(self, seq: int, event: Json) -> None:
        kind, data = event["type"], event["data"]
        follows, status, held, sold = STEPS[kind]
        timeline, moved = self.reservations[data["reservation"]], units(data["lines"])
        if timeline.now.status not in follows:
            self._find("holds", seq, f"{data['reservation']} is `{kind}` when it is {timeline.now.status}")
        after = replace(timeline.now, status=status)
        if kind == "reserved":
            after = Reservation(status, data["buyer"], moved, moment(data["expires_at"]))
        elif kind == "refunded":
            status = "refunded" if data["ends_order"] else status
            after = replace(after, status=status, refunds=(*after.refunds, data["refund_ref"]))
        elif moved != after.units:
            self._find("holds", seq, f"`{kind}` moves {moved} for a hold of {after.units}")
        elif kind == "extended":
            after = replace(after, expires_at=moment(data["expires_at"]))
        elif kind == "confirmed":
            after = replace(after, payment_ref=data["payment_ref"])
        elif kind == "expired" and after.expires_at and moment(event["at"]) < after.expires_at:
            self._find("holds", seq, f"{data['reservation']} expires before {after.expires_at}")
        timeline.set(seq, after)
        self.line.count_hold(seq, event, held, self.available)

        taken, is_lost = Counter(self.taken[data["buyer"]].now), kind == "refunded" and not data["restock"]
        for item, count in moved.items():
            self._count(seq, item, stock=-count if is_lost else 0, held=held * count, sold=sold * count)
            taken[item] += (held + sold) * count
        self.taken[data["buyer"]].set(seq, taken)
        if held > 0 and self.exceeds_limit(data["buyer"], {}, seq):
            self._find("limits", seq, f"{data['buyer']} has {dict(taken)}")

    def _reject(self, seq: int, data: Json) -> None:
        timeline, wanted = self.reservations[data["reservation"]], units(data["lines"])
        is_true = timeline.now.status in REJECTED_WHEN[data["cause"]]
        if data["cause"] == "expired":
            is_short = any(self.counts[item].now.available < count for item, count in wanted.items())
            is_true &= is_short or bool(self.line.waiting) or self.exceeds_limit(data["buyer"], wanted, seq)
        if not is_true:
            self._find("refusals", seq, f"{data['payment_ref']} is rejected as {data['cause']} for no reason")
        timeline.set(seq, replace(timeline.now, rejected=(*timeline.now.rejected, data["payment_ref"])))

    def _count(self, seq: int, item: str, stock: int = 0, held: int = 0, sold: int = 0) -> None:
        before = self.counts[item].now
        after = Counts(before.stock + stock, before.held + held, before.sold + sold)
        self.counts[item].set(seq, after)
        if min(after.available, after.held, after.sold) < 0:
            self._find("oversold", seq, f"{item} has {after}")

    def _find(self, check: str, seq: int, detail: str) -> None:
        self.findings.append(Finding(check, f"{self.activity}: seq {seq}: {detail}"))
