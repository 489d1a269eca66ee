"""The checker passes a true history and fails each doctored one: python3 -m unittest chaos.test_checks."""

from __future__ import annotations

import unittest

from .checks import check, stranded
from .history import NO_REPLY, Call, Json, Request
from .ledger import Ledger
from .timing import Episode, Machine, Usage, judge

EXPIRY = "2027-01-15T10:00:01.000000Z"
ONE_UNIT = [{"item": "shoe", "quantity": 1}]


def event(kind: str, buyer: str, **more: object) -> Json:
    """About `buyer`'s one hold, whose id and key are the buyer's name."""
    hold = {"reservation": buyer, "buyer": buyer, "key": buyer, "lines": ONE_UNIT, "expires_at": EXPIRY}
    return {"type": kind, "data": {**hold, **more}}


def log(*events: Json, stock: int = 1) -> Ledger:
    items = [{"id": "shoe", "stock": stock, "limit_per_buyer": None}]
    created = {"type": "created", "data": {"limit_per_buyer": 1, "items": items}}
    return Ledger(
        [{"activity": "drop", "seq": seq, "at": EXPIRY, **it} for seq, it in enumerate([created, *events], 1)]
    )


def shown(buyer: str, seq: int, status: str = "held") -> Json:
    payments: Json = {"payment_ref": None, "rejected_payments": [], "refunds": []}
    return {
        "id": buyer,
        "buyer": buyer,
        "status": status,
        "lines": ONE_UNIT,
        "expires_at": EXPIRY,
        "seq": seq,
    } | payments


def reserve(buyer: str, at: float, status: int, reply: Json, *, until: float = 0, key: str = "") -> Call:
    request = Request("drop", "reserve", "", {"buyer": buyer, "lines": ONE_UNIT}, key or buyer)
    return Call(request, "node-1", at, until or at + 0.5, status, reply)


def wins(buyer: str, at: float, seq: int) -> Call:
    return reserve(buyer, at, 201, shown(buyer, seq))


def loses(buyer: str, at: float, code: str = "all_held", *, until: float = 0, key: str = "") -> Call:
    return reserve(buyer, at, 409, {"code": code, "item": "shoe"}, until=until, key=key)


def reads(buyer: str, at: float, seq: int, status: str) -> Call:
    return Call(Request("drop", "read", "", reservation=buyer), "node-1", at, at + 0.5, 200, shown(buyer, seq, status))


ANN = event("reserved", "ann")
ANN_EXPIRES = event("expired", "ann")


class Histories(unittest.TestCase):
    def finds(self, checks: list[str], ledger: Ledger, *calls: Call) -> None:
        self.assertEqual(sorted({finding.check for finding in check(list(calls), ledger)}), checks)

    def test_a_true_history_has_no_findings(self) -> None:
        ledger = log(ANN, ANN_EXPIRES, event("reserved", "cy"))
        self.finds([], ledger, wins("ann", 0, 2), loses("bob", 1), wins("cy", 2, 4), reads("ann", 3, 4, "expired"))

    def test_a_yes_that_is_not_in_the_log_is_lost(self) -> None:
        self.finds(["lost"], log(), wins("ann", 0, 2))
        self.finds(["lost"], log(event("reserved", "bob")), wins("ann", 0, 2), wins("bob", 0, 2))

    def test_an_unknown_call_may_take_effect_late_or_never(self) -> None:
        calls = reserve("ann", 0, NO_REPLY, {}), wins("bob", 1, 2)
        self.finds([], log(event("reserved", "bob"), stock=2), *calls)
        self.finds([], log(event("reserved", "bob"), ANN, stock=2), *calls)

    def test_a_key_that_makes_two_holds_is_doubled(self) -> None:
        ledger = log(ANN, ANN_EXPIRES, event("reserved", "ann", reservation="second"))
        retry = reserve("ann", 1, 201, shown("ann", 4) | {"id": "second"})
        self.finds(["doubled"], ledger, reserve("ann", 0, NO_REPLY, {}), retry)

    def test_an_event_needs_a_call_that_was_not_refused(self) -> None:
        self.finds(["unasked"], log(ANN))
        self.finds(["unasked"], log(ANN), reserve("ann", 0, 503, {"code": "overloaded"}))

    def test_a_stock_refusal_needs_a_shortage_within_the_call(self) -> None:
        ledger, won, seen_to_end = log(ANN, ANN_EXPIRES), wins("ann", 1, 2), reads("ann", 2, 3, "expired")
        self.finds([], ledger, won, seen_to_end, loses("bob", 0, until=3))
        self.finds(["refusals"], ledger, won, seen_to_end, loses("bob", 3))

    def test_a_shortage_that_came_after_the_refusal_does_not_excuse_it(self) -> None:
        ledger = log(ANN, event("reserved", "cy"), stock=2)
        self.finds(["refusals"], ledger, loses("bob", 0), wins("ann", 1, 2), wins("cy", 2, 3))

    def test_sold_out_is_false_while_a_hold_may_come_back(self) -> None:
        self.finds(["refusals"], log(ANN), wins("ann", 0, 2), loses("bob", 1, "sold_out"))

    def test_a_winner_who_retries_may_not_be_refused(self) -> None:
        self.finds(["refusals"], log(ANN), wins("ann", 0, 2), loses("ann", 1))

    def test_a_limit_refusal_needs_the_buyer_to_be_at_the_limit(self) -> None:
        ledger, won, refused = log(ANN, ANN_EXPIRES), wins("ann", 0, 2), loses("ann", 2, "limit_reached", key="other")
        self.finds([], ledger, won, refused)
        self.finds(["refusals"], ledger, won, reads("ann", 1, 3, "expired"), refused)

    def test_a_late_payment_may_not_be_rejected_while_there_is_stock(self) -> None:
        ledger = log(ANN, ANN_EXPIRES, event("payment_rejected", "ann", payment_ref="pay", cause="expired"))
        self.assertEqual([finding.check for finding in ledger.findings], ["refusals"])

    def test_an_answer_from_before_an_acknowledged_event_is_stale(self) -> None:
        calls = wins("ann", 0, 2), reads("ann", 1, 3, "expired"), reads("ann", 2, 2, "held")
        self.finds(["stale"], log(ANN, ANN_EXPIRES), *calls)

    def test_an_answer_must_match_the_log_at_its_seq(self) -> None:
        self.finds(["answers"], log(ANN, ANN_EXPIRES), wins("ann", 0, 2), reads("ann", 1, 3, "held"))

    def test_a_hold_ends_once(self) -> None:
        self.finds(["holds", "oversold"], log(ANN, ANN_EXPIRES, ANN_EXPIRES), wins("ann", 0, 2))

    def test_a_unit_is_sold_once(self) -> None:
        self.finds(["oversold"], log(ANN, event("reserved", "bob")), wins("ann", 0, 2), wins("bob", 1, 3))

    def test_a_buyer_stays_within_the_limit(self) -> None:
        ledger = log(ANN, event("reserved", "ann", reservation="second", key="other"), stock=2)
        self.finds(["limits"], ledger, wins("ann", 0, 2), reserve("ann", 1, NO_REPLY, {}, key="other"))

    def test_a_unit_that_ends_unsold_is_stranded(self) -> None:
        paid = event("confirmed", "ann", payment_ref="pay")
        left = [len(stranded(ledger)) for ledger in (log(ANN, paid), log(ANN), log(ANN, paid, stock=2))]
        self.assertEqual(left, [0, 1, 1])


class Outages(unittest.TestCase):
    def verdict(self, episode: Episode, *calls: Call, ours: float = 20) -> tuple[list[str], int]:
        machine = Machine()
        machine.usage = [Usage(0, total=0, idle=0, ours=0), Usage(10, total=20, idle=0, ours=ours)]
        findings, doubts = judge([episode], list(calls), machine, replay_seconds=0.5)
        return [finding.check for finding in findings], len(doubts)

    def test_a_slow_takeover_is_a_finding_unless_the_machine_was_starved(self) -> None:
        in_time, late = (Episode("kill", False, 0, 9, outage=(1, back)) for back in (6.4, 6.6))
        self.assertEqual(self.verdict(in_time), ([], 0))
        self.assertEqual(self.verdict(late), (["late"], 0))
        self.assertEqual(self.verdict(late, ours=5), ([], 1))

    def test_a_failed_call_is_a_finding_under_a_fault_that_nobody_should_notice(self) -> None:
        failed = reserve("ann", 1, 503, {"code": "unavailable"})
        self.assertEqual(self.verdict(Episode("kill", False, 0, 9), failed), ([], 0))
        self.assertEqual(self.verdict(Episode("terminate", True, 0, 9), failed), (["noticed"], 0))
