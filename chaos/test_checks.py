"""The checker passes a true history and fails each doctored one: python3 -m unittest chaos.test_checks."""

from __future__ import annotations

import unittest
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from hashlib import sha256
from uuid import UUID

from .checks import check, miscarried, overlooked, stranded, untaken_routes
from .crowd import results_of
from .halts import Loss
from .history import NO_REPLY, Call, Finding, Json, Request, moment
from .ledger import Ledger
from .timing import Episode, Machine, Usage, judge

EXPIRY = "2027-01-15T10:00:01.000000Z"
ONE_UNIT = [{"item": "shoe", "quantity": 1, "price": 100}]


def after(seconds: float) -> str:
    """Calls' times count from `EXPIRY`, which is also when events happen unless they say otherwise."""
    return (moment(EXPIRY) + timedelta(seconds=seconds)).isoformat()


def event(kind: str, buyer: str, **more: object) -> Json:
    """About `buyer`'s one hold, whose id and key are the buyer's name."""
    hold = {"reservation": buyer, "buyer": buyer, "key": buyer, "lines": ONE_UNIT, "expires_at": EXPIRY}
    usual = {"entry": None, "by": "admin", "amount": None, "shared": False, "received": 100}
    return {"type": kind, "data": hold | usual | more}


def stocked(**stocks: int) -> list[Json]:
    return [{"id": item, "stock": stock, "price": 100, "limit_per_buyer": None} for item, stock in stocks.items()]


def log(*events: Json, stock: int = 1, **terms: object) -> Ledger:
    items = stocked(shoe=stock)
    usual = {"limit_per_buyer": 1, "items": items, "opens_at": EXPIRY, "draw": None, "max_open_holds": None}
    created = {"type": "created", "data": {"hold_seconds": 1} | usual | terms}
    return Ledger(
        [{"activity": "drop", "seq": seq, "at": EXPIRY, **it} for seq, it in enumerate([created, *events], 1)]
    )


def shown(buyer: str, seq: int, status: str = "held") -> Json:
    hold = {"id": buyer, "buyer": buyer, "lines": ONE_UNIT, "total": 100, "created_at": EXPIRY, "expires_at": EXPIRY}
    payments: Json = {"received": 0, "payment_ref": None, "part_payments": [], "rejected_payments": [], "refunds": []}
    return hold | payments | {"status": status, "seq": seq}


def reserve(buyer: str, at: float, status: int, reply: Json, *, until: float = 0, key: str = "") -> Call:
    request = Request("drop", "reserve", "", {"buyer": buyer, "lines": ONE_UNIT}, key or buyer)
    dated = reply | {"created_at": after(at)} if status == 201 else reply
    return Call(request, "node-1", at, until or at + 0.5, status, dated)


def wins(buyer: str, at: float, seq: int) -> Call:
    return reserve(buyer, at, 201, shown(buyer, seq))


def loses(buyer: str, at: float, code: str = "all_held", *, until: float = 0, key: str = "") -> Call:
    return reserve(buyer, at, 409, {"code": code, "item": "shoe"}, until=until, key=key)


def reads(buyer: str, at: float, seq: int, status: str) -> Call:
    return Call(Request("drop", "read", "", reservation=buyer), "node-1", at, at + 0.5, 200, shown(buyer, seq, status))


ANN = event("reserved", "ann")
ANN_EXPIRES = event("expired", "ann")


class Checked(unittest.TestCase):
    def finds(self, checks: list[str], ledger: Ledger, *calls: Call, losses: tuple[Loss, ...] = ()) -> None:
        found = check(list(calls), ledger, moment(EXPIRY), losses)
        self.assertEqual(sorted({finding.check for finding in found}), checks, found)

    def breaks(self, checks: list[str], ledger: Ledger) -> None:
        self.assertEqual([finding.check for finding in ledger.findings], checks, ledger.findings)


class Histories(Checked):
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


def batch(*calls: Call) -> list[Call]:
    return [replace(call, batch="batch-1", position=position) for position, call in enumerate(calls)]


class Batches(Checked):
    def test_the_holds_of_one_buyer_are_logged_in_the_order_of_the_batch(self) -> None:
        ledger = log(ANN, event("reserved", "ann", reservation="second", key="other"), stock=2, limit_per_buyer=2)
        first, second = wins("ann", 0, 3), reserve("ann", 0, 201, shown("ann", 3) | {"id": "second"}, key="other")
        self.finds([], ledger, *batch(first, second))
        self.finds(["order"], ledger, *batch(second, first))
        # An earlier attempt may have made the hold that a 200 shows.
        self.finds([], ledger, *batch(second, replace(first, status=200)))

    def test_different_buyers_act_in_any_order(self) -> None:
        self.finds([], log(ANN, event("reserved", "bob"), stock=2), *batch(wins("bob", 0, 3), wins("ann", 0, 2)))

    def test_an_element_is_not_refused_because_of_a_later_one(self) -> None:
        won, refused = wins("ann", 0, 2), loses("ann", 0, "limit_reached", key="other")
        self.finds([], log(ANN), *batch(won, refused))
        self.finds(["order"], log(ANN), *batch(refused, won))

    def test_a_malformed_element_fails_alone(self) -> None:
        refused = reserve("bob", 0, 422, {"code": "invalid"})
        malformed = replace(refused, request=replace(refused.request, kind="malformed"))
        self.finds([], log(ANN), *batch(malformed, wins("ann", 0, 2)))
        self.finds(["refusals"], log(), *batch(malformed, reserve("ann", 0, 422, {"code": "invalid"})))

    def test_a_reply_with_too_few_results_is_an_error(self) -> None:
        results = results_of(200, {"results": [{"status": 201, "body": shown("ann", 2)}]}, 2)
        self.finds(["errors"], log(), *batch(reserve("ann", 0, *results[0]), reserve("bob", 0, *results[1])))

    def test_a_run_needs_batches_on_both_routes(self) -> None:
        runs = Counter(direct=1, forwarded=1), Counter(direct=9), Counter(forwarded=9), Counter[str]()
        self.assertEqual([len(untaken_routes(batches)) for batches in runs], [0, 1, 1, 2])


IDS = {buyer: str(UUID(int=number)) for number, buyer in enumerate(("ann", "bob", "cy"), 1)}
SECRET = bytes(32)
DIGEST = sha256(UUID(IDS["ann"]).bytes + UUID(IDS["bob"]).bytes).digest()
SEED = sha256(b"doorbuster.draw.v1" + SECRET + DIGEST).digest()
FIRST, SECOND = sorted(("ann", "bob"), key=lambda buyer: sha256(SEED + UUID(IDS[buyer]).bytes).digest())
SEALED: Json = {"type": "sealed", "data": {"entries": 2, "digest": DIGEST.hex()}}
DRAWN: Json = {"type": "drawn", "data": {"secret": SECRET.hex(), "seed": SEED.hex()}}
TWO_UNITS = [{"item": "shoe", "quantity": 2, "price": 100}]


def entered(buyer: str, rank: int | None = None, **more: object) -> Json:
    return event("entered", buyer, **{"entry": IDS[buyer], "rank": rank, "decided_at": "2027-01-15T10:00:00Z", **more})


def turn(buyer: str, rank: int, **more: object) -> Json:
    return event("reserved", buyer, entry={"id": IDS[buyer], "rank": rank}, **more)


def withdrawn(buyer: str, by: str = "admin") -> Json:
    return event("withdrawn", buyer, entry=IDS[buyer], by=by, reason=None)


# Seqs 2 to 5.
OPENING = entered("ann"), entered("bob"), SEALED, DRAWN


def draw(*events: Json, stock: int = 1, **terms: object) -> Ledger:
    return log(*events, stock=stock, draw={"commitment": sha256(SECRET).hexdigest()}, **terms)


def entry(buyer: str, seq: int, status: str = "waiting", rank: int | None = None) -> Json:
    return shown(buyer, seq, status) | {
        "id": IDS[buyer],
        "rank": rank,
        "reservation": buyer if status == "served" else None,
    }


def enters(buyer: str, at: float, status: int, reply: Json, key: str = "") -> Call:
    request = Request("drop", "enter", "", {"buyer": buyer, "lines": ONE_UNIT}, key or buyer)
    return Call(request, "node-1", at, at + 0.5, status, reply)


def asks(kind: str, buyer: str, at: float, status: int, reply: Json) -> Call:
    return Call(Request("drop", kind, "", entry=IDS[buyer]), "node-1", at, at + 0.5, status, reply)


BOTH_ENTER = enters("ann", 0, 201, entry("ann", 2)), enters("bob", 1, 201, entry("bob", 3))


class Lines(Checked):
    def test_a_true_draw_has_no_findings(self) -> None:
        ledger = draw(
            *OPENING, turn(FIRST, 1), entered("cy", 3), event("expired", FIRST), turn(SECOND, 2), withdrawn("cy")
        )
        calls = (
            enters("cy", 2, 201, entry("cy", 7, rank=3)),
            asks("read_entry", SECOND, 3, 200, entry(SECOND, 9, "served", 2)),
            asks("withdraw", "cy", 4, 200, entry("cy", 10, "withdrawn", 3)),
            enters(FIRST, 5, 200, entry(FIRST, 10, "served", 1)),
        )
        self.finds([], ledger, *BOTH_ENTER, *calls)

    def test_an_entry_is_in_the_log_once_and_only_if_it_was_asked_for(self) -> None:
        self.finds(["lost"], draw(entered("ann")), *BOTH_ENTER)
        self.finds(["unasked"], draw(*OPENING), BOTH_ENTER[0])
        self.finds(["doubled"], draw(entered("ann"), entered("ann", entry=IDS["cy"])), BOTH_ENTER[0])

    def test_a_withdrawal_is_in_the_log_if_and_only_if_it_was_asked_for(self) -> None:
        leaves = asks("withdraw", "ann", 2, 200, entry("ann", 3, "withdrawn"))
        self.finds(["lost"], draw(*OPENING), *BOTH_ENTER, leaves)
        self.finds(["unasked"], draw(*OPENING, withdrawn("ann")), *BOTH_ENTER)
        self.breaks(["turns"], draw(*OPENING, withdrawn("ann", by="line")))

    def test_a_buyer_is_told_the_rank_that_was_drawn_and_no_other(self) -> None:
        told, moved = (asks("read_entry", SECOND, 2 + n, 200, entry(SECOND, 5, rank=2 - n)) for n in (0, 1))
        self.finds([], draw(*OPENING), *BOTH_ENTER, told)
        self.finds(["answers"], draw(*OPENING), *BOTH_ENTER, told, moved)

    def test_a_latecomer_joins_at_the_back(self) -> None:
        self.breaks(["draw"], draw(*OPENING, entered("cy", 1)))
        self.breaks(["draw"], draw(entered("cy", decided_at=EXPIRY)))

    def test_a_draw_is_made_once_on_time_from_all_who_wait_with_the_promised_secret(self) -> None:
        self.breaks(["draw", "draw"], draw(*OPENING, SEALED, DRAWN))
        self.breaks(["draw"], draw(*OPENING[:3], opens_at="2027-01-15T11:00:00Z"))
        self.breaks(["draw"], draw(entered("cy"), *OPENING[:3]))
        self.breaks(["draw"], log(*OPENING, draw={"commitment": sha256(b"another").hexdigest()}))
        self.breaks(["draw"], draw(*OPENING[:3], DRAWN | {"data": DRAWN["data"] | {"seed": DIGEST.hex()}}))

    def test_a_turn_goes_to_the_first_entry_that_fits(self) -> None:
        self.breaks(["turns"], draw(*OPENING, turn(SECOND, 2)))
        large = [entered(buyer, lines=TWO_UNITS if buyer == FIRST else ONE_UNIT) for buyer in ("ann", "bob")]
        self.breaks([], draw(*large, SEALED, DRAWN, turn(SECOND, 2), limit_per_buyer=2))
        self.breaks(["turns"], draw(*large, SEALED, DRAWN, turn(SECOND, 2), stock=2, limit_per_buyer=2))

    def test_a_turn_gives_what_was_entered_for(self) -> None:
        self.breaks(["turns"], draw(*OPENING, turn(FIRST, 2)))
        self.breaks(["turns"], draw(*OPENING, turn(FIRST, 1, lines=TWO_UNITS), stock=2, limit_per_buyer=2))

    def test_a_turn_waits_for_room_among_the_open_holds(self) -> None:
        paid, first, second = event("confirmed", FIRST, payment_ref="pay"), turn(FIRST, 1), turn(SECOND, 2)
        self.breaks([], draw(*OPENING, first, paid, second, stock=2, max_open_holds=1))
        self.breaks(["turns"], draw(*OPENING, first, second, stock=2, max_open_holds=1))

    def test_nobody_is_served_twice_or_after_leaving(self) -> None:
        again = turn(FIRST, 1, reservation="second")
        self.breaks(["doubled"], draw(*OPENING, turn(FIRST, 1), event("expired", FIRST), again))
        self.breaks(["doubled"], draw(*OPENING, withdrawn(FIRST), turn(FIRST, 1)))

    def test_nobody_gets_a_unit_past_the_line(self) -> None:
        lapsed = *OPENING, turn(FIRST, 1), event("expired", FIRST)
        self.breaks(["turns"], draw(*lapsed, event("reserved", "cy")))
        self.breaks(["turns"], draw(*lapsed, event("reinstated", FIRST)))
        self.breaks([], draw(*lapsed, event("payment_rejected", FIRST, payment_ref="pay", cause="expired")))

    def test_a_line_for_one_item_does_not_hold_up_a_late_payment_for_another(self) -> None:
        items = stocked(shoe=1, hat=0)
        for_a_hat = entered("cy", 3, lines=[{"item": "hat", "quantity": 1}])
        lapsed = *OPENING, turn(FIRST, 1), withdrawn(SECOND), for_a_hat, event("expired", FIRST)
        refused = event("payment_rejected", FIRST, payment_ref="pay", cause="expired")
        self.breaks([], draw(*lapsed, event("reinstated", FIRST), items=items))
        self.breaks(["refusals"], draw(*lapsed, refused, items=items))

    def test_nobody_enters_for_more_than_the_limit(self) -> None:
        self.breaks(["limits"], draw(entered("ann", lines=TWO_UNITS)))

    def test_a_refusal_needs_the_entry_to_be_as_it_says(self) -> None:
        ledger, seen = draw(*OPENING, turn(FIRST, 1)), asks("read_entry", FIRST, 2, 200, entry(FIRST, 6, "served", 1))
        for code, true_of in ("already_entered", SECOND), ("limit_reached", FIRST), ("already_served", FIRST):
            for buyer in FIRST, SECOND:
                with self.subTest(code=code, buyer=buyer):
                    if code == "already_served":
                        refused = asks("withdraw", buyer, 3, 409, {"code": code})
                    else:
                        refused = enters(buyer, 3, 409, {"code": code}, key="other")
                    self.finds([] if buyer == true_of else ["refusals"], ledger, *BOTH_ENTER, seen, refused)

    def test_an_entrant_who_comes_back_is_known(self) -> None:
        self.finds(["refusals"], draw(*OPENING), *BOTH_ENTER, enters("ann", 2, 409, {"code": "already_entered"}))
        self.finds(["refusals"], draw(*OPENING), *BOTH_ENTER, asks("read_entry", "ann", 2, 404, {"code": "not_found"}))

    def test_a_draw_that_is_known_to_be_made_is_open(self) -> None:
        calls = *BOTH_ENTER, asks("read_entry", FIRST, 3, 200, entry(FIRST, 5, rank=1))
        self.finds([], draw(*OPENING), *calls, loses("cy", 2, "not_open"), loses("cy", 4, "entry_required"))
        self.finds(["refusals"], draw(*OPENING), *calls, loses("cy", 4, "not_open"))

    def test_an_entry_that_fits_or_is_never_drawn_is_stranded(self) -> None:
        ledgers = draw(*OPENING, turn(FIRST, 1)), draw(*OPENING), draw(*OPENING[:3])
        self.assertEqual([len(overlooked(ledger)) for ledger in ledgers], [0, 1, 1])


def part(ref: str, amount: int, paid: int) -> Json:
    return event("part_paid", "ann", payment_ref=ref, amount=amount, paid=paid)


def rejected(ref: str, cause: str, amount: int | None = None) -> Json:
    return event("payment_rejected", "ann", payment_ref=ref, cause=cause, amount=amount)


def refunded(ref: str, amount: int, repays: str | None = None) -> Json:
    return event("refunded", "ann", refund_ref=ref, amount=amount, payment_ref=repays, lines=[], restock=False)


def shop(kind: str, buyer: str, at: float, status: int, reply: Json, **body: object) -> Call:
    return Call(Request("drop", kind, "", body, reservation=buyer), "node-1", at, at + 0.5, status, reply)


ANN_PAYS = event("confirmed", "ann", payment_ref="pay")
PAID = {"payment_ref": "pay", "received": 100}
ANN_IS_PAID = wins("ann", 0, 2), shop("confirm", "ann", 1, 200, shown("ann", 3, "confirmed") | PAID, payment_ref="pay")
FORTY = part("first", 40, 40)
PART_PAID: Json = shown("ann", 3) | {"received": 40, "part_payments": [{"payment_ref": "first", "amount": 40}]}


def pays_forty(status: int, reply: Json) -> Call:
    return shop("confirm", "ann", 1, status, reply, payment_ref="first", amount=40)


class Payments(Checked):
    def test_a_part_payment_is_logged_and_answered_as_underpaid(self) -> None:
        won, underpaid = wins("ann", 0, 2), pays_forty(409, {"code": "underpaid", "reservation": PART_PAID})
        self.finds([], log(ANN, FORTY), won, underpaid)
        self.finds([], log(ANN, FORTY, ANN_EXPIRES, rejected("first", "expired", 40)), won, underpaid)
        self.finds(["lost"], log(ANN), won, underpaid)
        self.finds(["lost", "unasked"], log(ANN, part("first", 30, 30)), won, underpaid)
        self.finds(["answers"], log(ANN, FORTY), won, pays_forty(200, PART_PAID))

    def test_a_hold_is_confirmed_just_when_its_parts_add_up(self) -> None:
        def rest(amount: int, received: int) -> Json:
            return event("confirmed", "ann", payment_ref="rest", amount=amount, received=received)

        self.breaks([], log(ANN, FORTY, rest(70, 110)))
        self.breaks(["money"], log(ANN, FORTY, rest(59, 99)))
        self.breaks(["money"], log(ANN, FORTY, rest(70, 100)))
        self.breaks(["money"], log(ANN, FORTY, part("rest", 60, 100)))

    def test_the_parts_of_a_hold_that_ends_unpaid_are_owed_back(self) -> None:
        self.breaks(["money"], log(ANN, FORTY, ANN_EXPIRES))
        self.breaks(["money"], log(ANN, FORTY, ANN_EXPIRES, event("reinstated", "ann")))

    def test_a_part_of_a_live_hold_is_rejected_only_by_its_refund(self) -> None:
        self.breaks([], log(ANN, FORTY, rejected("first", "refunded", 40), refunded("back", 40, "first")))
        self.breaks(["refusals"], log(ANN, FORTY, rejected("first", "refunded", 40)))

    def test_a_payment_buys_once_unless_it_is_shared(self) -> None:
        def bob_pays(**more: object) -> Ledger:
            paid = event("confirmed", "bob", payment_ref="pay", **more)
            return log(ANN, ANN_PAYS, event("reserved", "bob"), paid, stock=2)

        self.breaks(["doubled"], bob_pays())
        self.breaks([], bob_pays(shared=True, amount=100))

    def test_a_payment_is_called_reused_only_if_another_reservation_has_it(self) -> None:
        ledger, calls = log(ANN, ANN_PAYS, event("reserved", "bob"), stock=2), (*ANN_IS_PAID, wins("bob", 2, 4))
        refusal = "confirm", "bob", 3, 409, {"code": "payment_reused"}
        self.finds([], ledger, *calls, shop(*refusal, payment_ref="pay"))
        self.finds(["refusals"], ledger, *calls, shop(*refusal, payment_ref="new"))
        self.finds(["refusals"], ledger, *calls, shop(*refusal, payment_ref="pay", shared=True, amount=100))

    def test_refunds_add_up_to_no_more_than_was_received(self) -> None:
        self.breaks([], log(ANN, ANN_PAYS, refunded("one", 60), refunded("two", 40)))
        self.breaks(["money"], log(ANN, ANN_PAYS, refunded("one", 60), refunded("two", 41)))
        self.breaks(["money"], log(ANN, FORTY, refunded("one", 40)))

    def test_a_rejected_payment_goes_back_whole_and_once(self) -> None:
        twice = ANN, ANN_PAYS, rejected("again", "already_paid")
        self.breaks([], log(*twice, refunded("one", 100, "again")))
        self.breaks(["money"], log(*twice, refunded("one", 99, "again")))
        self.breaks(["money"], log(*twice, refunded("one", 100, "again"), refunded("two", 100, "again")))

    def test_a_refund_is_refused_only_for_more_than_is_left(self) -> None:
        for checks, amount, left in ([], 101, 100), (["refusals"], 100, 100), (["refusals"], 101, 50):
            reply = {"code": "invalid", "field": "amount", "left": left}
            refused = shop("refund", "ann", 2, 422, reply, refund_ref="one", lines=[], amount=amount)
            self.finds(checks, log(ANN, ANN_PAYS), *ANN_IS_PAID, refused)


HALTED: Json = {"type": "halted", "data": {}}
RESUMED: Json = {"type": "resumed", "data": {}}
# Ann's hold, at seq 2, is the last that the standby has.
LOSS = (Loss("drop", intact=2, since=1, promoted=3, until=4),)


def resumes(at: float, status: int, reply: Json, **body: object) -> Call:
    return Call(Request("drop", "resume", "", body), "node-1", at, at + 0.5, status, reply)


def lifts(halt: int, at: float, seq: int) -> Call:
    return resumes(at, 200, {"seq": seq, "state": "open", "items": []}, halt=halt)


class Halts(Checked):
    def test_a_true_loss_has_no_findings(self) -> None:
        reprieve = event("extended", "ann", by="resume", expires_at=after(1))
        ledger = log(ANN, HALTED, RESUMED, reprieve, event("reserved", "bob", reservation="second"), stock=2)
        calls = (
            *(wins("ann", 0, 2), wins("bob", 1, 3), loses("cy", 2), loses("cy", 4, "halted")),
            shop("confirm", "bob", 4, 404, {"code": "not_found"}, payment_ref="pay"),
            *(resumes(5, 409, {"code": "halted"}), lifts(3, 6, 5)),
            reserve("bob", 7, 201, shown("bob", 6) | {"id": "second"}),
        )
        self.finds([], ledger, *calls, losses=LOSS)

    def test_a_lost_yes_needs_a_halt_before_anything_else(self) -> None:
        calls = wins("ann", 0, 2), wins("bob", 1, 3)
        self.finds(["halts"], log(ANN), *calls, losses=LOSS)
        self.finds(["halts"], log(ANN, ANN_EXPIRES, HALTED), *calls, losses=LOSS)

    def test_a_failover_that_lost_no_yes_may_halt_or_not(self) -> None:
        self.finds([], log(ANN), wins("ann", 0, 2), losses=LOSS)
        self.finds([], log(ANN, HALTED), wins("ann", 0, 2), losses=LOSS)

    def test_a_halt_without_a_loss_is_a_finding(self) -> None:
        self.finds(["halts"], log(ANN, HALTED), wins("ann", 0, 2))
        self.finds(["halts"], log(ANN, HALTED, RESUMED, HALTED), wins("ann", 0, 2), lifts(3, 5, 4), losses=LOSS)

    def test_a_loss_excuses_nothing_outside_its_tail(self) -> None:
        ledger, won = log(ANN, HALTED, stock=2), wins("ann", 0, 2)
        self.finds(["lost"], ledger, won, wins("bob", 0, 3), losses=LOSS)
        self.finds(["lost"], ledger, won, wins("bob", 4, 3), losses=LOSS)
        self.finds(["lost"], ledger, won, wins("bob", 1, 2), losses=LOSS)
        self.finds(["refusals"], ledger, won, loses("bob", 4), losses=LOSS)
        self.finds(["refusals"], ledger, won, shop("read", "ann", 4, 404, {"code": "not_found"}), losses=LOSS)

    def test_nothing_is_sold_drawn_or_ended_during_a_halt(self) -> None:
        self.breaks([], log(ANN, HALTED, ANN_PAYS))
        self.breaks(["halts"], log(HALTED, ANN))
        self.breaks(["halts"], log(ANN, HALTED, ANN_EXPIRES))
        self.breaks(["halts"], log(ANN, ANN_EXPIRES, HALTED, event("reinstated", "ann")))
        self.breaks(["halts"], draw(HALTED, entered("ann")))
        self.breaks(["halts"], draw(*OPENING[:3], HALTED, DRAWN))

    def test_a_late_payment_waits_for_the_resume(self) -> None:
        resold = ANN, ANN_EXPIRES, event("reserved", "bob")
        self.breaks([], log(*resold, rejected("pay", "expired")))
        self.breaks(["refusals"], log(*resold, HALTED, rejected("pay", "expired")))

    def test_an_old_hold_has_its_time_again_after_the_resume(self) -> None:
        self.breaks([], log(ANN, HALTED, RESUMED, ANN_EXPIRES | {"at": after(1)}))
        self.breaks(["halts"], log(ANN, HALTED, RESUMED, ANN_EXPIRES))

    def test_only_a_resume_that_names_the_halt_lifts_it(self) -> None:
        ledger, won = log(ANN, HALTED, RESUMED), wins("ann", 0, 2)
        self.finds(["unasked"], ledger, won, losses=LOSS)
        self.finds(["lost", "unasked"], ledger, won, resumes(5, 200, {"seq": 4}), losses=LOSS)

    def test_halted_is_said_only_during_a_halt_and_not_to_the_payment_of_a_live_hold(self) -> None:
        won, payment = wins("ann", 0, 2), shop("confirm", "ann", 5, 409, {"code": "halted"}, payment_ref="pay")
        self.finds(["refusals"], log(ANN, HALTED), won, payment, losses=LOSS)
        self.finds(["refusals"], log(ANN, HALTED, RESUMED), won, lifts(3, 5, 4), loses("cy", 6, "halted"), losses=LOSS)


def basket(**units: int) -> list[Json]:
    return [{"item": item, "quantity": count, "price": 100} for item, count in units.items()]


def given(call: Call, **more: object) -> Call:
    """The same call, with more in its request's body."""
    return replace(call, request=replace(call.request, body=call.request.body | more))


def told(call: Call, **more: object) -> Call:
    """The same call, with more in its reply."""
    return replace(call, reply=call.reply | more)


def hall(*events: Json, size: int = 1, **terms: object) -> Ledger:
    quotas = [{"id": "hall", "size": size, "items": ["shoe", "hat"]}]
    return log(*events, stock=5, items=stocked(shoe=5, hat=5, bag=5), quotas=quotas, **terms)


def resized(size: int) -> Json:
    return {"type": "edited", "data": {"quotas": [{"id": "hall", "size": size}], "idempotency": {"key": "key"}}}


def resizes(size: int, at: float, status: int, reply: Json) -> Call:
    request = Request("drop", "resize", "", {"quotas": [{"id": "hall", "size": size}]}, "key")
    return Call(request, "node-1", at, at + 0.5, status, reply)


class Quotas(Checked):
    def test_items_together_stay_within_their_quota(self) -> None:
        self.breaks([], hall(ANN, event("reserved", "bob", lines=basket(bag=1))))
        self.breaks(["quotas"], hall(ANN, event("reserved", "bob", lines=basket(hat=1))))
        self.breaks(["quotas"], hall(ANN, ANN_EXPIRES, event("reserved", "bob"), event("reinstated", "ann")))

    def test_a_quota_is_not_made_smaller_than_its_use(self) -> None:
        self.breaks([], hall(ANN, resized(2), event("reserved", "bob")))
        self.breaks(["quotas"], hall(ANN, event("reserved", "bob"), resized(1), size=2))

    def test_nobody_is_refused_while_their_basket_fits_the_quota(self) -> None:
        won, refused = wins("ann", 0, 2), told(loses("bob", 1), quota="hall")
        self.finds([], hall(ANN), won, refused)
        self.finds(["refusals"], hall(ANN, size=2), won, refused)
        self.finds(["refusals"], hall(ANN), won, loses("bob", 1))
        self.finds(["refusals"], hall(ANN), won, told(refused, code="sold_out"))
        self.finds(["refusals"], hall(ANN), won, told(given(refused, lines=basket(hat=1, bag=1)), item="bag"))

    def test_a_late_payment_is_rejected_only_if_the_quota_is_full(self) -> None:
        events = ANN, ANN_EXPIRES, event("reserved", "bob"), rejected("pay", "expired")
        self.breaks([], hall(*events))
        self.breaks(["refusals"], hall(*events, size=2))

    def test_a_new_size_is_logged_and_shown_or_refused_for_a_reason(self) -> None:
        def status(held: int = 1, obtainable: int = 1) -> Json:
            items = [{"id": "hat", "stock": 5, "held": 0, "sold": 0, "obtainable": obtainable}]
            quotas = [{"id": "hall", "size": 2, "held": held, "sold": 0}]
            return {"seq": 3, "state": "open", "items": items, "quotas": quotas}

        ledger, won = hall(ANN, resized(2)), wins("ann", 0, 2)
        self.finds([], ledger, won, resizes(0, 1, 422, {"code": "invalid"}), resizes(2, 2, 200, status()))
        self.finds(["answers"], ledger, won, resizes(2, 1, 200, status(held=0)))
        self.finds(["answers"], ledger, won, resizes(2, 1, 200, status(obtainable=5)))
        self.finds(["lost", "unasked"], ledger, won, resizes(3, 1, 200, status()))
        self.finds(["refusals"], hall(ANN), won, resizes(1, 1, 422, {"code": "invalid"}))

    def test_units_that_a_full_quota_leaves_are_not_stranded(self) -> None:
        quotas = [{"id": "hall", "size": 1, "items": ["shoe"]}]
        ledgers = log(ANN, ANN_PAYS, stock=2, quotas=quotas), log(stock=2, quotas=quotas)
        self.assertEqual([len(stranded(ledger)) for ledger in ledgers], [0, 1])


def phased(*events: Json, late: Json | None = None, **early: object) -> Ledger:
    """`early` begins at seq 2, and `late` is due 10 s after it."""
    usual: Json = {"tiers": None, "limit_per_buyer": None, "add_stock": {}, "prices": {}}
    phases = [
        usual | {"id": "early", "starts_at": EXPIRY} | early,
        usual | {"id": "late", "starts_at": after(10)} | (late or {}),
    ]
    return log(began("early", 0), *events, stock=3, limit_per_buyer=None, phases=phases)


def began(phase: str, at: float, **more: object) -> Json:
    return {"type": "phase_began", "at": after(at), "data": {"phase": phase, "add_stock": [], "prices": [], **more}}


def made_in(phase: str, at: float, buyer: str = "ann", **more: object) -> Json:
    return event("reserved", buyer, phase=phase, decided_at=after(at), **more) | {"at": after(at)}


LATE = began("late", 10)
ANN_IS_EARLY = made_in("early", 0)
WINS_EARLY = told(wins("ann", 0, 3), phase="early")
DEARER = {"prices": {"shoe": 120}}
LATE_AND_DEARER = began("late", 10, prices=[{"item": "shoe", "price": 120}])


class Phases(Checked):
    def test_a_phase_begins_once_in_turn_and_not_early(self) -> None:
        self.breaks([], phased(LATE))
        self.breaks(["phases"], phased(LATE, LATE))
        self.breaks(["phases"], phased(began("early", 0)))
        self.breaks(["phases"], phased(began("late", 9)))
        self.breaks(["halts"], phased(HALTED, LATE))

    def test_a_phase_is_logged_before_any_later_decision(self) -> None:
        self.breaks([], phased(made_in("early", 9), LATE, made_in("late", 11, "bob")))
        self.breaks(["phases"], phased(made_in("early", 10), LATE))
        self.breaks(["phases"], phased(LATE, made_in("early", 9)))

    def test_no_answer_comes_from_before_a_phase_that_is_long_due(self) -> None:
        def read(at: float, seq: int) -> Call:
            return told(reads("ann", at, seq, "held"), phase="early")

        self.finds([], phased(ANN_IS_EARLY, LATE), WINS_EARLY, read(11, 3), read(13, 4))
        self.finds(["phases"], phased(ANN_IS_EARLY), WINS_EARLY, read(13, 3))
        self.finds([], phased(ANN_IS_EARLY, HALTED), WINS_EARLY, read(13, 4), losses=(replace(LOSS[0], intact=3),))

    def test_a_phase_brings_its_own_stock_and_that_of_its_codes(self) -> None:
        def adds(units: int) -> Json:
            return began("late", 10, add_stock=[{"item": "shoe", "units": units}])

        late = {"add_stock": {"shoe": 2}}
        ledger = phased(codes_added(1, "late"), adds(3), codes_added(1, "late"), late=late)
        self.breaks([], ledger)
        self.assertEqual([ledger.stock.items["shoe"].at(seq).stock for seq in (3, 4, 5)], [3, 6, 7])
        self.breaks(["phases"], phased(adds(4), late=late))
        self.breaks(["phases"], phased(LATE, late=DEARER))

    def test_a_hold_is_at_the_price_of_its_time(self) -> None:
        dear = [{"item": "shoe", "quantity": 1, "price": 120}]
        self.breaks([], phased(LATE_AND_DEARER, made_in("late", 11, lines=dear), late=DEARER))
        self.breaks(["prices"], phased(LATE_AND_DEARER, made_in("late", 11), late=DEARER))

    def test_a_late_payment_may_be_rejected_once_the_price_has_risen(self) -> None:
        self.breaks([], phased(ANN_IS_EARLY, ANN_EXPIRES, LATE_AND_DEARER, rejected("pay", "expired"), late=DEARER))
        self.breaks(["refusals"], phased(ANN_IS_EARLY, ANN_EXPIRES, LATE, rejected("pay", "expired")))

    def test_a_limit_applies_to_its_phase_alone(self) -> None:
        limits: Json = {"limit_per_buyer": 1, "late": {"limit_per_buyer": 1}}
        self.breaks([], phased(ANN_IS_EARLY, LATE, made_in("late", 11, reservation="second"), **limits))
        self.breaks(["limits"], phased(ANN_IS_EARLY, made_in("early", 1, reservation="second"), **limits))
        refused, seen = loses("ann", 11, "limit_reached", key="other"), told(reads("ann", 10, 4, "held"), phase="early")
        self.finds([], phased(ANN_IS_EARLY, LATE, **limits), WINS_EARLY, refused)
        self.finds(["refusals"], phased(ANN_IS_EARLY, LATE, **limits), WINS_EARLY, seen, refused)

    def test_a_phase_admits_its_tiers_and_no_others(self) -> None:
        ledger, refused = phased(ANN_IS_EARLY, tiers=["member"]), loses("bob", 1, "not_eligible")
        self.finds([], ledger, given(WINS_EARLY, tier="member"), refused)
        self.finds(["phases"], ledger, given(WINS_EARLY, tier="guest"))
        self.finds(["refusals"], ledger, given(WINS_EARLY, tier="member"), given(refused, tier="member"))


def changed(lines: list[Json], before: list[Json] = ONE_UNIT, buyer: str = "ann", at: float = 0) -> Json:
    return event("changed", buyer, lines=lines, key="change", decided_at=after(at), **{"from": before})


def changes(lines: list[Json], at: float, status: int, reply: Json) -> Call:
    return Call(Request("drop", "change", "", {"lines": lines}, "change", "ann"), "node-1", at, at + 0.5, status, reply)


HAT = basket(hat=1)
HAS_A_HAT = changes(HAT, 1, 200, shown("ann", 3) | {"lines": HAT})


class Changes(Checked):
    def test_an_acknowledged_change_is_in_the_log_once(self) -> None:
        won = wins("ann", 0, 2)
        self.finds([], hall(ANN, changed(HAT)), won, HAS_A_HAT, replace(HAS_A_HAT, started=2, ended=3))
        self.finds(["lost"], hall(ANN), won, HAS_A_HAT)
        self.finds(["doubled"], hall(ANN, changed(HAT), changed(HAT, HAT)), won, HAS_A_HAT)

    def test_a_refused_change_is_not_in_the_log(self) -> None:
        won, refused = wins("ann", 0, 2), changes(TWO_UNITS, 1, 409, {"code": "limit_reached"})
        self.finds([], hall(ANN), won, refused)
        self.finds(["limits", "unasked"], hall(ANN, changed(TWO_UNITS), size=2), won, refused)

    def test_a_change_keeps_the_deadline(self) -> None:
        self.finds(["answers"], hall(ANN, changed(HAT)), wins("ann", 0, 2), told(HAS_A_HAT, expires_at=after(1)))

    def test_what_a_change_gives_up_counts_as_returned(self) -> None:
        won, full = wins("ann", 0, 2), {"code": "all_held", "item": "hat", "quota": "hall"}
        self.finds([], hall(ANN), won, changes(basket(hat=2), 1, 409, full))
        self.finds(["refusals"], hall(ANN), won, changes(HAT, 1, 409, full))
        self.finds(["refusals"], hall(ANN), won, changes(HAT, 1, 409, {"code": "limit_reached"}))
        self.breaks(["quotas"], hall(ANN, changed(basket(hat=2)), limit_per_buyer=2))

    def test_only_an_open_hold_with_no_part_payment_changes(self) -> None:
        self.breaks(["money"], hall(ANN, FORTY, changed(HAT)))
        self.breaks(["holds"], hall(ANN, ANN_EXPIRES, changed(ONE_UNIT)))
        self.breaks(["holds"], hall(ANN, changed(HAT, TWO_UNITS)))
        self.breaks(["halts"], hall(ANN, HALTED, changed(HAT)))
        for code in "part_paid", "hold_ended", "already_confirmed", "entry_required", "not_eligible":
            self.finds(["refusals"], hall(ANN), wins("ann", 0, 2), changes(HAT, 1, 409, {"code": code}))

    def test_a_change_does_not_pass_the_line(self) -> None:
        more = turn(FIRST, 1), changed(TWO_UNITS, buyer=FIRST)
        self.breaks([], draw(*OPENING, withdrawn(SECOND), *more, stock=2, limit_per_buyer=2))
        self.breaks(["turns"], draw(*OPENING, *more, stock=2, limit_per_buyer=2))

    def test_only_a_line_that_gains_units_takes_the_new_price(self) -> None:
        self.breaks([], phased(ANN_IS_EARLY, LATE_AND_DEARER, changed(ONE_UNIT, at=11), late=DEARER))
        self.breaks(["prices"], phased(ANN_IS_EARLY, LATE_AND_DEARER, changed(TWO_UNITS, at=11), late=DEARER))

    def test_a_payment_needs_its_amount_just_when_the_total_has_changed(self) -> None:
        paid = event("confirmed", "ann", payment_ref="pay", lines=TWO_UNITS, received=200)
        self.breaks(["money"], log(ANN, changed(TWO_UNITS), paid, stock=2, limit_per_buyer=2))
        refused = shop("confirm", "ann", 2, 422, {"code": "invalid", "field": "amount"}, payment_ref="pay")
        self.finds(["refusals"], hall(ANN, changed(HAT)), wins("ann", 0, 2), HAS_A_HAT, refused)


def coded(source: str, *events: Json) -> Ledger:
    return log(*events, stock=2 if source == "generated" else 0, item_settings={"shoe": {"codes": source}})


def numbered(buyer: str, first: int) -> Json:
    return event("confirmed", buyer, payment_ref=buyer, code_numbers=[{"item": "shoe", "first": first}])


def with_codes(call: Call, *codes: str, **more: object) -> Call:
    return told(call, lines=[ONE_UNIT[0] | {"codes": list(codes)} | more])


def gets(buyer: str, at: float, seq: int, *codes: str, **more: object) -> Call:
    order = shown(buyer, seq, "confirmed") | {"payment_ref": buyer, "received": 100}
    return with_codes(shop("confirm", buyer, at, 200, order, payment_ref=buyer), *codes, **more)


def codes_added(count: int, phase: str | None = None) -> Json:
    return {"type": "codes_added", "data": {"item": "shoe", "count": count, "phase": phase}}


def imports(at: float, added: int | None, *codes: str) -> Call:
    request = Request("drop", "import_codes", "/items/shoe/codes", {"codes": list(codes)})
    return Call(request, "node-1", at, at + 0.5, NO_REPLY if added is None else 200, {"added": added})


BOB = event("reserved", "bob")


class Codes(Checked):
    def test_an_order_shows_the_same_codes_every_time(self) -> None:
        ledger, calls = coded("generated", ANN, numbered("ann", 0)), (wins("ann", 0, 2), gets("ann", 1, 3, "A"))
        self.finds([], ledger, *calls, gets("ann", 2, 3, "A"))
        self.finds(["codes"], ledger, *calls, gets("ann", 2, 3, "B"))
        self.finds(["codes"], ledger, *calls, gets("ann", 2, 3))
        self.finds(["codes"], ledger, *calls, gets("ann", 2, 3, "A", void_codes=["A"]))

    def test_no_code_is_shown_before_payment(self) -> None:
        ledger, won = coded("generated", ANN), wins("ann", 0, 2)
        self.finds(["codes"], ledger, with_codes(won, "A"))
        listing = told(loses("ann", 1, "limit_reached", key="other"), reservations=[with_codes(won, "A").reply])
        self.finds(["codes"], ledger, won, listing)

    def test_no_code_is_shown_to_two_orders(self) -> None:
        ledger = coded("generated", ANN, BOB, numbered("ann", 0), numbered("bob", 1))
        calls = wins("ann", 0, 2), wins("bob", 1, 3), gets("ann", 2, 4, "A")
        self.finds([], ledger, *calls, gets("bob", 3, 5, "B"))
        self.finds(["codes"], ledger, *calls, gets("bob", 3, 5, "A"))

    def test_no_number_is_given_twice(self) -> None:
        self.breaks(["codes"], coded("generated", ANN, BOB, numbered("ann", 0), numbered("bob", 0)))
        self.breaks(["codes"], coded("generated", ANN, ANN_PAYS))
        taken_back = {"type": "stock_adjusted", "data": {"item": "shoe", "change": -1}}
        self.breaks([], coded("imported", codes_added(2), taken_back, ANN, numbered("ann", 1)))
        self.breaks(["codes"], coded("imported", codes_added(2), taken_back, ANN, numbered("ann", 0)))

    def test_a_lost_payment_frees_an_imported_code_and_never_a_generated_one(self) -> None:
        for source, checks in ("imported", []), ("generated", ["codes"]):
            ledger = coded(source, codes_added(2), ANN, BOB, HALTED, numbered("bob", 0), numbered("ann", 1))
            before = imports(-1, 2, "A", "B"), wins("ann", 0, 3), wins("bob", 0, 4)
            calls = *before, gets("ann", 1, 5, "A"), gets("bob", 5, 6, "A"), gets("ann", 6, 7, "B")
            self.finds(checks, ledger, *calls, losses=(replace(LOSS[0], intact=4),))

    def test_an_import_adds_each_code_once_however_often_it_is_sent(self) -> None:
        calls = imports(0, None, "A", "B"), imports(1, 0, "A", "B"), imports(2, None, "B", "C")
        for checks, count in (["lost"], 1), ([], 2), ([], 3), (["doubled"], 4):
            self.finds(checks, coded("imported", codes_added(count)), *calls)
        self.finds(["lost"], coded("imported", codes_added(1)), imports(0, 1, "A"), imports(1, 1, "A"))
        self.finds(["errors"], coded("imported"), replace(imports(0, 1, "A"), status=422))

    def test_a_loss_excuses_only_the_imports_of_its_time(self) -> None:
        ledger, first = coded("imported", codes_added(1), HALTED), imports(0, 1, "A")
        self.finds([], ledger, first, imports(2, 1, "B"), losses=LOSS)
        self.finds(["lost"], ledger, first, imports(5, 1, "B"), losses=LOSS)

    def test_a_code_that_is_shown_was_imported(self) -> None:
        ledger = coded("imported", codes_added(1), ANN, numbered("ann", 0))
        self.finds(["codes"], ledger, imports(0, 1, "A"), wins("ann", 1, 3), gets("ann", 2, 4, "B"))

    def test_no_code_is_in_the_export(self) -> None:
        ledger = coded("generated", event("reserved", "ann", reason="it is A-1."), numbered("ann", 0))
        self.finds([], ledger, wins("ann", 0, 2), gets("ann", 1, 3, "A-2"))
        self.finds(["codes"], ledger, wins("ann", 0, 2), gets("ann", 1, 3, "A-1"))

    def test_only_an_imported_unit_cannot_be_restocked(self) -> None:
        refusal = {"code": "invalid", "field": "restock"}
        refused = shop("refund", "ann", 3, 422, refusal, refund_ref="one", lines=ONE_UNIT, restock=True)
        calls = imports(0, 1, "A"), wins("ann", 1, 3), gets("ann", 2, 4, "A"), refused
        for source, checks in ("imported", []), ("generated", ["refusals"]):
            self.finds(checks, coded(source, codes_added(1), ANN, numbered("ann", 0)), *calls)


INVITATION = {"uses": 1, "tier": "member", "reason": "friends"}
INVITED: Json = {"type": "access_codes_added", "data": {"hashes": ["f00d"], **INVITATION}}
INVITES = replace(
    imports(-1, 1), request=Request("drop", "import_access_code", "", {"codes": ["sesame-friends"], **INVITATION})
)


def guest(buyer: str) -> Json:
    return event("reserved", buyer, access_code_hash="f00d")


def invited(call: Call) -> Call:
    return given(call, access_code="sesame-friends")


class AccessCodes(Checked):
    def test_a_use_comes_back_only_if_its_hold_ends_unpaid(self) -> None:
        self.breaks([], log(INVITED, guest("ann"), ANN_EXPIRES, guest("bob"), stock=2))
        self.breaks(["access"], log(INVITED, guest("ann"), ANN_PAYS, guest("bob"), stock=2))

    def test_a_late_payment_needs_a_free_use(self) -> None:
        lapsed = INVITED, guest("ann"), ANN_EXPIRES
        self.breaks(["access"], log(*lapsed, guest("bob"), event("reinstated", "ann"), stock=2))
        self.breaks([], log(*lapsed, guest("bob"), rejected("pay", "expired"), stock=2))
        self.breaks(["refusals"], log(*lapsed, rejected("pay", "expired"), stock=2))

    def test_a_hold_is_logged_with_the_code_that_made_it(self) -> None:
        self.finds([], log(INVITED, guest("ann")), INVITES, invited(wins("ann", 0, 3)))
        self.finds(["access"], log(INVITED, ANN), INVITES, invited(wins("ann", 0, 3)))
        self.finds(["access"], log(ANN), invited(wins("ann", 0, 2)))
        self.breaks(["access"], log(guest("ann")))

    def test_a_code_gives_its_tier(self) -> None:
        ledger = phased(INVITED, made_in("early", 0, access_code_hash="f00d"), tiers=["member"])
        self.finds([], ledger, INVITES, invited(told(WINS_EARLY, seq=4)))

    def test_a_code_is_refused_only_if_it_is_unknown_or_used_up(self) -> None:
        self.finds([], log(INVITED), INVITES, invited(loses("bob", -1, "code_invalid")))
        self.finds(["refusals"], log(INVITED), INVITES, invited(loses("bob", 1, "code_invalid")))
        used = invited(loses("bob", 1, "code_used"))
        self.finds([], log(INVITED, guest("ann")), INVITES, invited(wins("ann", 0, 3)), used)
        self.finds(["refusals"], log(INVITED), INVITES, used)

    def test_a_code_is_logged_once_and_as_it_was_imported(self) -> None:
        self.finds(["lost"], log(), INVITES)
        self.finds(["doubled"], log(INVITED, INVITED), INVITES)
        self.finds(["lost", "unasked"], log(INVITED), given(INVITES, uses=2))


CARRIED: Json = {
    "type": "carried_over",
    "data": {"from": "earlier", "buyers": [{"buyer": "ann", "item": "shoe", "units": 1}]},
}


class CarryOver(Checked):
    def test_earlier_purchases_count_against_the_limit(self) -> None:
        self.breaks(["limits"], log(CARRIED, ANN, carry_over=["earlier"]))
        self.finds([], log(CARRIED, carry_over=["earlier"]), loses("ann", 0, "limit_reached"))
        self.finds(["refusals"], log(CARRIED, carry_over=["earlier"]), loses("bob", 0, "limit_reached"))

    def test_they_are_logged_once_and_before_any_sale(self) -> None:
        self.breaks(["carried"], log(CARRIED, CARRIED, carry_over=["earlier"]))
        self.breaks(["carried"], log(BOB, CARRIED, carry_over=["earlier"]))

    def test_they_are_what_was_bought(self) -> None:
        ledger, bought = log(CARRIED, carry_over=["earlier"]), {"ann": {"shoe": 1}}
        self.assertEqual([len(miscarried(ledger, it)) for it in (bought, bought | {"bob": {"shoe": 1}})], [0, 1])


class Clocks(Checked):
    def test_an_event_is_not_dated_after_its_reply(self) -> None:
        self.finds(["clock"], log(ANN | {"at": after(3600)}), wins("ann", 0, 2))

    def test_the_time_of_a_log_never_goes_back(self) -> None:
        self.finds(["clock"], log(ANN | {"at": after(-1)}), wins("ann", 0, 2))

    def test_a_hold_is_dated_within_its_call(self) -> None:
        won = wins("ann", 0, 2)
        for wrong in -3600, 3600:
            self.finds(["clock"], log(ANN), replace(won, reply=won.reply | {"created_at": after(wrong)}))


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

    def test_a_sale_while_the_standby_is_stopped_is_unreplicated(self) -> None:
        episode = Episode("cancel-wait", False, 0, 9, unreplicated=(1, 3))
        self.assertEqual(self.verdict(episode, wins("ann", 0.9, 2), wins("bob", 2.9, 3)), ([], 0))
        self.assertEqual(self.verdict(episode, wins("ann", 2, 2)), (["unreplicated"], 0))

    def test_what_a_fault_saw_for_itself_is_a_finding(self) -> None:
        episode = Episode("read-only", False, 0, 9, findings=[Finding("ready", "node-1 stays ready")])
        self.assertEqual(self.verdict(episode), (["ready"], 0))

    def test_a_failed_call_is_a_finding_under_a_fault_that_nobody_should_notice(self) -> None:
        failed = reserve("ann", 1, 503, {"code": "unavailable"})
        self.assertEqual(self.verdict(Episode("kill", False, 0, 9), failed), ([], 0))
        self.assertEqual(self.verdict(Episode("terminate", True, 0, 9), failed), (["noticed"], 0))
