"""A fold of an exported log that can be read at any seq. It shares no code with the engine or its audit."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from datetime import datetime

from .access import AccessCodes
from .codes import Numbers
from .halts import HALT_EVENTS, Halts
from .history import Finding, Json, moment, units
from .line import LINE_EVENTS, Line
from .payments import Payments
from .schedule import Schedule
from .stock import Stock, sizes
from .timeline import Timeline

# For each event about a reservation: the statuses that it may follow, the status after it, and the signs with which
# its units are added to held and sold.
STEPS: dict[str, tuple[tuple[str, ...], str, int, int]] = {
    "reserved": (("none",), "held", 1, 0),
    "extended": (("held",), "held", 0, 0),
    "changed": (("held",), "held", 0, 0),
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
class Reservation:
    status: str = "none"
    buyer: str = ""
    units: dict[str, int] | None = None
    expires_at: datetime | None = None
    phase: str | None = None

    @staticmethod
    def from_reply(body: Json) -> Reservation:
        expires_at = moment(body["expires_at"])
        return Reservation(body["status"], body["buyer"], units(body["lines"]), expires_at, body.get("phase"))

    def change_to(self, lines: list[Json]) -> dict[str, int]:
        """The units that it would gain, and as negative numbers, those that it would give up."""
        change = Counter(units(lines))
        change.subtract(self.units or {})
        return dict(change)


def gains(change: dict[str, int]) -> dict[str, int]:
    return dict(+Counter(change))


def is_edit(event: Json) -> bool:
    """An edit that changes nothing is logged too, for its idempotency key."""
    return event["type"] == "edited" or (event["type"], event["data"].get("action")) == ("change_requested", "edit")


class Ledger:
    def __init__(self, events: list[Json]) -> None:
        self.events, self.head = events, len(events)
        self.activity: str = events[0]["activity"]
        terms = events[0]["data"]
        self.limit: int | None = terms["limit_per_buyer"]
        self.item_limits: dict[str, int | None] = {item["id"]: item["limit_per_buyer"] for item in terms["items"]}
        self.reservations: dict[str, Timeline[Reservation]] = defaultdict(lambda: Timeline(Reservation()))
        self.taken: dict[str, Timeline[Counter[str]]] = defaultdict(lambda: Timeline(Counter()))
        # By buyer and phase.
        self._taken_in: dict[tuple[str, str | None], Timeline[int]] = defaultdict(lambda: Timeline(0))
        self.carried: dict[str, Counter[str]] = defaultdict(Counter)
        self._to_carry = set(terms.get("carry_over", []))
        self.findings: list[Finding] = []
        self.stock = Stock(terms, self._find)
        self.schedule = Schedule(terms, self._find)
        self.numbers = Numbers(terms, self._find)
        self.access = AccessCodes(self._find)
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
        return {item: counts.now.available for item, counts in self.stock.items.items()}

    def exceeds_limit(self, buyer: str, more: dict[str, int], seq: int, phase: str | None = None) -> bool:
        """`phase` is the one in which the hold is or was made."""
        taken = self.taken[buyer].at(seq) + self.carried.get(buyer, Counter())
        taken.update(more)
        limited = [(sum(taken.values()), self.limit), *((taken[it], self.item_limits.get(it)) for it in taken)]
        limited.append((self._taken_in[buyer, phase].at(seq) + sum(more.values()), self.schedule.limit(phase)))
        return any(limit is not None and count > limit for count, limit in limited)

    def _apply(self, seq: int, event: Json) -> None:
        kind, data = event["type"], event["data"]
        if event["seq"] != seq:
            self._find("log", seq, f"it is numbered {event['seq']}")
        self.halts.apply(seq, event, (it for it, states in self.reservations.items() if states.now.status == "held"))
        if self.halts.is_reprieve(event):
            self.consequences.add(seq)
        self.schedule.check(seq, event)
        self.numbers.apply(seq, event)
        if kind == "stock_adjusted":
            self.stock.count(seq, data["item"], stock=data["change"])
        elif kind == "phase_began":
            for item, count in self.schedule.begin(seq, event).items():
                self.stock.count(seq, item, stock=count)
        elif kind == "codes_added":
            self.stock.count(seq, data["item"], stock=self.schedule.import_codes(data))
        elif kind == "access_codes_added":
            self.access.add(seq, data)
        elif kind == "carried_over":
            self._carry(seq, data)
        elif is_edit(event):
            self.stock.sizes.set(seq, sizes(data.get("quotas", [])) if kind == "edited" else self.stock.sizes.now)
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
        self.stock.check_quotas(seq)

    def _carry(self, seq: int, data: Json) -> None:
        # So few purchases fit in one event.
        if data["from"] not in self._to_carry:
            return self._find("carried", seq, f"{data['from']} is carried over again, or is not in the terms")
        self._to_carry.remove(data["from"])
        for purchase in data["buyers"]:
            self.carried[purchase["buyer"]][purchase["item"]] += purchase["units"]

    def _step(self, seq: int, event: Json) -> None:
        kind, data = event["type"], event["data"]
        follows, status, held, sold = STEPS[kind]
        timeline, moved = self.reservations[data["reservation"]], units(data["lines"])
        if timeline.now.status not in follows:
            self._find("holds", seq, f"{data['reservation']} is `{kind}` when it is {timeline.now.status}")
        after = replace(timeline.now, status=status)
        if kind == "reserved":
            after = Reservation(status, data["buyer"], moved, moment(data["expires_at"]), data.get("phase"))
            if self._to_carry:
                self._find("carried", seq, f"a hold is made before {sorted(self._to_carry)} is carried over")
        elif kind == "changed":
            if units(data["from"]) != after.units:
                self._find("holds", seq, f"a hold of {after.units} is changed from {units(data['from'])}")
            after, moved = replace(after, units=moved), after.change_to(data["lines"])
            if self.line.is_queued(gains(moved)):
                self._find("turns", seq, f"{data['reservation']} is `changed` past the line")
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
        self.access.count_use(seq, event)
        # A change leaves the number of holds as it is, and `moved` has the signs of its units.
        held = 1 if kind == "changed" else held

        taken, is_lost = Counter(self.taken[data["buyer"]].now), kind == "refunded" and not data["restock"]
        for item, count in moved.items():
            self.stock.count(seq, item, stock=-count if is_lost else 0, held=held * count, sold=sold * count)
            taken[item] += (held + sold) * count
        self.taken[data["buyer"]].set(seq, taken)
        in_phase = self._taken_in[data["buyer"], after.phase]
        in_phase.set(seq, in_phase.now + (held + sold) * sum(moved.values()))
        if held > 0 and self.exceeds_limit(data["buyer"], {}, seq, after.phase):
            self._find("limits", seq, f"{data['buyer']} has {dict(taken)}, and {in_phase.now} from {after.phase}")

    def _reject(self, seq: int, data: Json) -> None:
        hold, wanted = self.reservations[data["reservation"]].now, units(data["lines"])
        account, cause = self.payments.accounts[data["reservation"]].now, data["cause"]
        is_true = hold.status in REJECTED_WHEN.get(cause, ())
        if data["payment_ref"] in account.parts:
            self.consequences.add(seq)
            is_repaid = any(it["data"].get("payment_ref") == data["payment_ref"] for it in self.events[seq : seq + 1])
            is_true &= is_repaid if cause == "refunded" else cause != "already_paid"
        elif cause == "refunded":
            is_true = False
        elif cause == "expired" and (data["amount"] is None or data["amount"] >= account.total):
            is_true &= (
                self.stock.is_short(wanted, seq)
                or self.line.is_queued(wanted)
                or self.exceeds_limit(data["buyer"], wanted, seq, hold.phase)
                or self.schedule.has_risen(data["lines"])
                or self.access.is_used_up(data["reservation"])
            )
            # The counts of a halted activity can't be trusted, so the payment must wait for the resume.
            is_true &= self.halts.standing.now is None
        if not is_true:
            self._find("refusals", seq, f"{data['payment_ref']} is rejected as {cause} for no reason")

    def _check_parts_went_back(self, seq: int, reservation: str) -> None:
        status, parts = self.reservations[reservation].now.status, self.payments.accounts[reservation].now.parts
        if parts and status in ("expired", "released"):
            self._find("money", seq, f"{reservation} is {status}, and its part payments {parts} are not rejected")

    def _find(self, check: str, seq: int, detail: str) -> None:
        self.findings.append(Finding(check, f"{self.activity}: seq {seq}: {detail}"))
