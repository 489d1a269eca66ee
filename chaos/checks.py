"""Checks one activity's history against its log.

A new kind of call needs a case in `asked_for`, one in `stored_as` for each of its events, and its refusals in
`is_true_at`. Until it has them, they are findings.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import combinations

from .clocks import SLACK, mistimed
from .codes import IMPORTS, leaked, misimported, misinvited, misshown
from .halts import Loss, misplaced_halts, without_lost_tails
from .history import NO_REPLY, ROUTES, Bounds, Call, Finding, Json, Request, moment, units
from .ledger import Ledger, Reservation, gains, is_edit
from .line import Entry
from .payments import PAYMENT_EVENTS, Account
from .stock import sizes

# What a request is to do once, however often it is sent. Requests and events that are the same deed compare equal.
Deed = tuple[object, ...]


def basket(lines: list[Json]) -> Deed:
    return tuple(sorted(units(lines).items()))


def refund(reservation: str, body: Json) -> Deed:
    """Clients name an amount only when they refund nothing but money."""
    lines, repays = basket(body.get("lines", [])), body.get("payment_ref")
    amount = None if lines or repays else body["amount"]
    return "refund", reservation, body["refund_ref"], lines, body.get("restock", False), repays, amount


def asked_for(request: Request) -> Deed | None:
    kind, body = request.kind, request.body
    if kind in ("reserve", "enter"):
        return kind, body["buyer"], request.key, basket(body["lines"])
    if kind == "withdraw":
        return kind, request.entry
    if kind == "confirm":
        return kind, request.reservation, body["payment_ref"], body.get("amount"), body.get("shared", False)
    if kind == "release":
        return kind, request.reservation
    if kind == "extend":
        return kind, request.reservation, moment(body["expires_at"])
    if kind == "refund":
        return refund(request.reservation, body)
    if kind == "resume":
        return kind, body.get("halt")
    if kind == "adjust":
        return kind, request.key, body["item"], body["change"]
    if kind == "change":
        return kind, request.reservation, request.key, basket(body["lines"])
    if kind == "resize":
        return kind, request.key, *sorted(sizes(body["quotas"]).items())
    return None


def stored_as(seq: int, ledger: Ledger) -> Deed | None:
    kind, data = ledger.events[seq - 1]["type"], ledger.events[seq - 1]["data"]
    if seq in ledger.consequences:
        return None
    # Nobody asks for a turn. The ledger checks that it was due.
    if kind == "reserved" and not data["entry"]:
        return "reserve", data["buyer"], data["key"], basket(data["lines"])
    if kind == "entered":
        return "enter", data["buyer"], data["key"], basket(data["lines"])
    if kind == "withdrawn":
        return "withdraw", data["entry"]
    if kind in PAYMENT_EVENTS:
        return "confirm", data["reservation"], data["payment_ref"], data["amount"], data["shared"]
    if kind == "released":
        return "release", data["reservation"]
    if kind == "extended":
        return "extend", data["reservation"], moment(data["expires_at"])
    if kind == "refunded":
        return refund(data["reservation"], data)
    if kind == "resumed":
        return "resume", ledger.halts.standing.at(seq - 1)
    if kind == "stock_adjusted":
        return "adjust", data["key"], data["item"], data["change"]
    if kind == "changed":
        return "change", data["reservation"], data["key"], basket(data["lines"])
    if is_edit(ledger.events[seq - 1]):
        return "resize", (data["idempotency"] or {}).get("key"), *sorted(ledger.stock.sizes.at(seq).items())
    return None


def is_eligible(request: Request, seq: int, ledger: Ledger) -> bool:
    """An access code's tier replaces the buyer's. A hold may change in its own phase whatever the tier."""
    own_phase = ledger.reservations[request.reservation].at(seq).phase
    if request.kind == "change" and own_phase == ledger.schedule.current.at(seq):
        return True
    own_code = ledger.access.of_hold(request.reservation)
    if request.kind == "change" and own_code and ledger.schedule.admits(own_code.tier, seq):
        return True
    code = ledger.access.known(request.body.get("access_code", ""), seq)
    return ledger.schedule.admits(code.tier if code else request.body.get("tier"), seq)


def does_not_fit_at(seq: int, call: Call, ledger: Ledger) -> bool:
    """Whether the log up to `seq` bears out the refusal of a reservation, or of a change of a hold."""
    request, code = call.request, call.code
    hold = ledger.reservations[request.reservation].at(seq)
    buyer, phase, wanted = hold.buyer, hold.phase, hold.change_to(request.body["lines"])
    if request.kind == "reserve":
        buyer, phase = request.body["buyer"], ledger.schedule.current.at(seq)
    elif hold.status != "held":
        endings = {"hold_ended": ("expired", "released"), "already_confirmed": ("confirmed", "refunded")}
        return hold.status in endings.get(code, ())
    if code == "part_paid":
        return bool(ledger.payments.accounts[request.reservation].at(seq).parts)
    if code in ("code_invalid", "code_used") and "access_code" in request.body:
        known = ledger.access.known(request.body["access_code"], seq)
        return known is None if code == "code_invalid" else known is not None and known.free.at(seq) <= 0
    if code == "not_eligible":
        return not is_eligible(request, seq, ledger)
    if code == "entry_required":
        return not ledger.line.queued.at(seq).isdisjoint(gains(wanted))
    if code == "limit_reached":
        current = ledger.schedule.current.at(seq)
        grows_later = phase != current and ledger.schedule.limit(current) is not None and sum(wanted.values()) > 0
        return grows_later or ledger.exceeds_limit(buyer, wanted, seq, phase)
    return ledger.stock.bears_out(call, wanted, seq)


def is_true_at(seq: int, call: Call, ledger: Ledger) -> bool:
    """Whether the log up to `seq` bears a refusal out."""
    request, code, line = call.request, call.code, ledger.line
    status = ledger.reservations[request.reservation].at(seq).status
    if request.kind == "malformed":
        return code == "invalid"
    if code == "halted":
        needs_codes = any(map(ledger.numbers.is_imported, ledger.reservations[request.reservation].at(seq).units or ()))
        must_wait = request.kind == "confirm" and (status == "expired" or (status == "held" and needs_codes))
        is_barred = must_wait or request.kind in ("reserve", "enter", "change")
        is_plain_resume = request.kind == "resume" and "halt" not in request.body
        return ledger.halts.standing.at(seq) is not None and (is_barred or is_plain_resume)
    if code == "not_found":
        # Clients ask only about what they were told of, so whether it may be missing is judged with that reply.
        is_missing = line.entries[request.entry].at(seq).status == "none" if request.entry else status == "none"
        return is_missing and bool(request.entry or request.reservation)
    if request.kind == "enter":
        buyer, wanted = request.body["buyer"], units(request.body["lines"])
        if line.is_waiting[buyer].at(seq):
            return code == "already_entered"
        return code == "limit_reached" and ledger.exceeds_limit(buyer, wanted, seq)
    if request.entry:
        is_served = line.entries[request.entry].at(seq).status == "served"
        return is_served and (request.kind, code) == ("withdraw", "already_served")
    if request.kind == "reserve" and line.is_draw:
        return code == "entry_required" or (code == "not_open" and line.stage.at(seq) == "entering")
    if request.kind in ("reserve", "change"):
        return does_not_fit_at(seq, call, ledger)
    if request.kind == "resize":
        counts = ((ledger.stock.of_quota(it, seq), size) for it, size in sizes(request.body["quotas"]).items())
        return code == "invalid" and any(it.held + it.sold > size for it, size in counts)
    if request.kind == "adjust":
        available = ledger.stock.items[request.body["item"]].at(seq).available
        return code == "not_enough_stock" and available < -request.body["change"]
    if (request.kind, code) == ("confirm", "payment_reused"):
        return ledger.payments.is_reused(request.body, request.reservation, seq)
    if (request.kind, code, call.reply.get("field")) == ("confirm", "invalid", "amount"):
        return "amount" not in request.body and ledger.payments.needs_amount(request.reservation, seq)
    if (request.kind, code, call.reply.get("field")) == ("refund", "invalid", "restock") and "lines" in request.body:
        return request.body.get("restock") is True and any(
            map(ledger.numbers.is_imported, units(request.body["lines"]))
        )
    if (request.kind, code) == ("refund", "invalid"):
        bought = ledger.reservations[request.reservation].at(seq).units
        return bought is not None and ledger.payments.accounts[request.reservation].at(seq).bears_out(call, bought)
    return {
        ("release", "already_confirmed"): status in ("confirmed", "refunded"),
        ("refund", "not_confirmed"): status in ("held", "expired", "released"),
        ("extend", "hold_ended"): status not in ("none", "held"),
    }.get((request.kind, code), False)


def is_error(call: Call) -> bool:
    return call.outcome == "unknown" and call.status != NO_REPLY and call.code != "unavailable"


class Checker:
    def __init__(self, calls: list[Call], ledger: Ledger) -> None:
        self.calls, self.ledger, self.bounds = calls, ledger, Bounds(calls, ledger.head)
        self.stored: dict[Deed | None, list[int]] = defaultdict(list)
        for seq in range(1, ledger.head + 1):
            if deed := stored_as(seq, ledger):
                self.stored[deed].append(seq)

    def findings(self) -> Iterator[Finding]:
        yield from self.ledger.findings
        yield from self._events()
        yield from self._order()
        for call in self.calls:
            if call.outcome == "ok":
                yield from self._ok(call)
            elif call.is_final:
                yield from self._refusal(call)
            elif is_error(call):
                yield Finding("errors", f"{call}: {call.reply}")

    def _events(self) -> Iterator[Finding]:
        attempts = defaultdict(list)
        for call in self.calls:
            attempts[asked_for(call.request)].append(call)
        for deed, seqs in self.stored.items():
            where, calls = f"{self.ledger.activity}: seq {seqs[0]}: {deed}", attempts[deed]
            if len(seqs) > 1:
                yield Finding("doubled", f"{where} is there again at {seqs[1:]}")
            elif sum(call.status == 201 for call in calls) > 1:
                yield Finding("doubled", f"{where} was answered 201 more than once")
            # A call that got no answer can take effect at any later time, but not before it was sent.
            if not any(call.outcome != "refused" and self.bounds.first(call) < seqs[0] for call in calls):
                yield Finding("unasked", f"{where} was {'refused, or asked for later' if calls else 'not asked for'}")
            elif calls[0].request.kind in ("reserve", "change"):
                yield from self._entitlement(calls[0].request, seqs[0], where)

    def _entitlement(self, request: Request, seq: int, where: str) -> Iterator[Finding]:
        if not is_eligible(request, seq, self.ledger):
            yield Finding("phases", f"{where} is let into a phase for other tiers")
        if request.kind == "reserve":
            given, logged = request.body.get("access_code"), self.ledger.events[seq - 1]["data"].get("access_code_hash")
            known = self.ledger.access.known(given or "", seq)
            if (given and not known) or logged != (known and known.hash):
                yield Finding("access", f"{where} has the code {given}, and is logged with the hash {logged}")

    def _order(self) -> Iterator[Finding]:
        elements = defaultdict(list)
        for call in sorted(self.calls, key=lambda call: call.position):
            if call.batch and call.request.kind == "reserve":
                elements[call.batch, call.request.body["buyer"]].append(call)
        for calls in elements.values():
            for earlier, later in combinations(calls, 2):
                first, second = self._acted_at(earlier), self._acted_at(later)
                # A refusal that is true at a seq comes after that seq's event.
                if first and second and first[0] >= second[-1] + (later.outcome == "refused"):
                    yield Finding("order", f"{later} by seq {second[-1]}, before {earlier} from seq {first[0]}")

    def _acted_at(self, call: Call) -> list[int]:
        """The seqs at which an element can have been decided. Any but a 201 or a refusal may be another attempt's."""
        if call.status == 201:
            return self.stored.get(asked_for(call.request), [])
        if call.outcome == "refused" and call.is_final:
            seqs = range(self.bounds.first(call), self.bounds.last(call) + 1)
            return [seq for seq in seqs if is_true_at(seq, call, self.ledger)]
        return []

    def _ok(self, call: Call) -> Iterator[Finding]:
        request, shown, deed = call.request, call.shown, asked_for(call.request)
        if call.seq < (first := self.bounds.first(call)):
            yield Finding("stale", f"{call} at seq {call.seq}, after seq {first} was acknowledged")
        seqs = [seq for seq in self.stored.get(deed, []) if seq <= call.seq]
        needs_event = deed is not None and not (request.kind == "release" and shown["status"] == "expired")
        if call.seq > self.ledger.head or (needs_event and not seqs):
            yield Finding("lost", f"{call} at seq {call.seq}, and the log up to there does not have it")
        elif request.kind in ("adjust", "resume", "resize"):
            halt = self.ledger.halts.standing.at(call.seq)
            if (shown["state"] == "halted", (shown.get("halt") or {}).get("seq")) != (halt is not None, halt):
                yield Finding("answers", f"{call} with {shown}, and the halt at seq {call.seq} is {halt}")
            if difference := self.ledger.stock.misstated(shown, call.seq):
                yield Finding("answers", f"{call} with {difference}")
        elif request.kind == "enter" or request.entry:
            entry = self.ledger.line.entries[shown["id"]].at(call.seq)
            about = [self.ledger.events[seq - 1]["data"]["entry"] for seq in seqs] or [request.entry]
            if Entry.from_reply(shown) != entry or shown["id"] not in about:
                yield Finding("answers", f"{call} with {shown}, and the log at seq {call.seq} has {entry}")
        else:
            logged = self.ledger.reservations[shown["id"]].at(call.seq)
            about = [self.ledger.events[seq - 1]["data"]["reservation"] for seq in seqs] or [request.reservation]
            account = self.ledger.payments.accounts[shown["id"]].at(call.seq)
            if (
                (Reservation.from_reply(shown), Account.from_reply(shown)) != (logged, account)
                or shown["id"] not in about
                or (request.kind == "confirm" and call.code != account.answer_to(request.body["payment_ref"]))
            ):
                yield Finding("answers", f"{call} with {shown}, and the log at seq {call.seq} has {logged}, {account}")

    def _refusal(self, call: Call) -> Iterator[Finding]:
        first, last = self.bounds.first(call), self.bounds.last(call)
        # From its event on, a retry is owed the first answer. An extension is not: it needs a live hold.
        done = self.stored.get(asked_for(call.request), []) if call.request.kind != "extend" else []
        if not any(is_true_at(seq, call, self.ledger) for seq in range(first, min([last + 1, *done]))):
            stored = f", and it is stored at seq {done[0]}" if done else ""
            yield Finding("refusals", f"{call}, which is true at no seq from {first} to {last}{stored}")


def check(calls: list[Call], ledger: Ledger, began: datetime, losses: Sequence[Loss] = ()) -> list[Finding]:
    """The calls' times count from `began`. Calls and losses of other activities are passed over."""
    calls = [call for call in calls if call.request.activity == ledger.activity]
    losses = [loss for loss in losses if loss.activity == ledger.activity]
    imports = [call for call in calls if call.request.kind in IMPORTS]
    calls = [call for call in calls if call.request.kind not in IMPORTS]
    judged = without_lost_tails(calls, losses)
    # Clients send no import that may be refused.
    failed = [call for call in imports if is_error(call) or (call.is_final and call.outcome == "refused")]
    return [
        *misplaced_halts(calls, ledger.events, losses),
        *Checker(judged, ledger).findings(),
        *mistimed(judged, ledger.events, began),
        *behind_schedule(judged, ledger, began),
        *(Finding("errors", f"{call}: {call.reply}") for call in failed),
        *misimported(imports, calls, ledger.numbers, losses),
        *misinvited(imports, judged, ledger.events, losses),
        *misshown(calls, judged, ledger.numbers),
        *leaked(imports, calls, ledger.events),
    ]


def behind_schedule(calls: list[Call], ledger: Ledger, began: datetime) -> Iterator[Finding]:
    """By the harness's own clock. A phase that fell due during a halt comes just after the resume and its reply."""
    for call in calls if ledger.schedule.phases else []:
        if call.outcome != "ok" or call.request.kind == "resume" or ledger.halts.standing.at(call.seq):
            continue
        if phase := ledger.schedule.overdue(call.seq, began + timedelta(seconds=call.started) - SLACK):
            yield Finding("phases", f"{call} at seq {call.seq}, long after the start of {phase} and without it")


def miscarried(ledger: Ledger, purchases: dict[str, dict[str, int]]) -> list[Finding]:
    """`purchases` are each buyer's units in the activities that this one carries over."""
    carried = {buyer: dict(bought) for buyer, bought in ledger.carried.items()}
    return [] if carried == purchases else [Finding("carried", f"{ledger.activity}: {carried} is not {purchases}")]


def untaken_routes(batches: Counter[str]) -> list[Finding]:
    return [Finding("batches", f"no {route} batch was answered") for route in ROUTES if not batches[route]]


def overlooked(ledger: Ledger) -> list[Finding]:
    """For a log that has been left alone since its opening, for long enough to serve everyone whom it can."""
    if ledger.line.is_draw and ledger.line.stage.now != "drawn":
        return [Finding("stranded", f"{ledger.activity}: the draw was never made")]
    entry = ledger.line.next_turn(ledger.available)
    return (
        [Finding("stranded", f"{ledger.activity}: {entry} still waits, and {ledger.available} fits it")]
        if entry
        else []
    )


def stranded(ledger: Ledger) -> list[Finding]:
    """For a log whose holds have had time to end, and whose obtainable units have all been asked for and paid."""
    stock = ledger.stock
    left = {item: it.now for item, it in stock.items.items() if stock.obtainable(item, ledger.head) or it.now.held}
    return [Finding("stranded", f"{ledger.activity}: {item} ends with {counts}") for item, counts in left.items()]
