"""A fold of an exported log that can be read at any seq. It shares no code with the engine or its audit."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from .halts import HALT_EVENTS, Halts
from .history import Finding, Json, moment, units
from .line import LINE_EVENTS, Line
from .payments import Payments
from .timeline import Timeline

# For each event about a reservation: the statuses that it may follow, the status after it, and the signs with which
# its units are added to held and sold.
STEPS: dict[str, tuple[tuple[str, ...], str, int, int]] = {
    "reserved": (("none",), "held", 1, 0),
    "extended": (("held",), "held", 0, 0),
    "part_paid": (("held",), "held", 0, 0),
    "confirmed": (("held",), "confirmed", -1, 1),
    "expired": (("held",), "expired", -1, 0),
    "released": (("held",), "released", -1, 0),
    "reinstated": (("expired",), "held", 1, 0),
    "refunded": (("confirmed",), "confirmed", 0, -1),
}
# For each cause of a rejection, the statuses in which it is true.
REJECTED_WHEN = {
    "expired": ("expired",),
    "released": ("released",),
    "already_paid": ("confirmed", "refunded"),
    "refunded": ("held",),
}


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

    @staticmethod
    def from_reply(body: Json) -> Reservation:
        return Reservation(body["status"], body["buyer"], units(body["lines"]), moment(body["expires_at"]))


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
        self.payments = Payments(self._find)
        self.halts = Halts(terms, self._find)
        # The seqs of events that look like a call's, but follow from another event.
        self.consequences: set[int] = set()
        for seq, event in enumerate(events[1:], start=2):
            self._apply(seq, event)
        for reservation in self.reservations:
            self._check_parts_went_back(self.head, reservation)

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
        self.halts.apply(seq, event, (it for it, states in self.reservations.items() if states.now.status == "held"))
        if self.halts.is_reprieve(event):
            self.consequences.add(seq)
        if kind == "stock_adjusted":
            self._count(seq, data["item"], stock=data["change"])
        elif kind == "payment_rejected":
            self._reject(seq, data)
            self.payments.apply(seq, event)
        elif kind in STEPS:
            if kind != "refunded" or data["lines"]:
                self._step(seq, event)
            self.payments.apply(seq, event)
        elif kind in LINE_EVENTS:
            self.line.apply(seq, event)
            if kind == "entered" and self.exceeds_limit(data["buyer"], units(data["lines"]), seq):
                self._find("limits", seq, f"{data['buyer']} enters for more than they may have")
        elif kind not in HALT_EVENTS:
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
            after = replace(after, status="refunded" if data["ends_order"] else status)
        elif moved != after.units:
            self._find("holds", seq, f"`{kind}` moves {moved} for a hold of {after.units}")
        elif kind == "extended":
            after = replace(after, expires_at=moment(data["expires_at"]))
        elif kind == "reinstated":
            self._check_parts_went_back(seq, data["reservation"])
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
        status, wanted = self.reservations[data["reservation"]].now.status, units(data["lines"])
        account, cause = self.payments.accounts[data["reservation"]].now, data["cause"]
        is_true = status in REJECTED_WHEN.get(cause, ())
        if data["payment_ref"] in account.parts:
            self.consequences.add(seq)
            is_repaid = any(it["data"].get("payment_ref") == data["payment_ref"] for it in self.events[seq : seq + 1])
            is_true &= is_repaid if cause == "refunded" else cause != "already_paid"
        elif cause == "refunded":
            is_true = False
        elif cause == "expired" and (data["amount"] is None or data["amount"] >= account.total):
            is_short = any(self.counts[item].now.available < count for item, count in wanted.items())
            is_true &= is_short or self.line.is_queued(wanted) or self.exceeds_limit(data["buyer"], wanted, seq)
            # The counts of a halted activity can't be trusted, so the payment must wait for the resume.
            is_true &= self.halts.standing.now is None
        if not is_true:
            self._find("refusals", seq, f"{data['payment_ref']} is rejected as {cause} for no reason")

    def _check_parts_went_back(self, seq: int, reservation: str) -> None:
        status, parts = self.reservations[reservation].now.status, self.payments.accounts[reservation].now.parts
        if parts and status in ("expired", "released"):
            self._find("money", seq, f"{reservation} is {status}, and its part payments {parts} are not rejected")

    def _count(self, seq: int, item: str, stock: int = 0, held: int = 0, sold: int = 0) -> None:
        before = self.counts[item].now
        after = Counts(before.stock + stock, before.held + held, before.sold + sold)
        self.counts[item].set(seq, after)
        if min(after.available, after.held, after.sold) < 0:
            self._find("oversold", seq, f"{item} has {after}")

    def _find(self, check: str, seq: int, detail: str) -> None:
        self.findings.append(Finding(check, f"{self.activity}: seq {seq}: {detail}"))
