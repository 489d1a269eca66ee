"""The ledger's fold of payments and refunds, by the rules of docs/guide/integrating.md."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

from .history import Call, Json, units
from .timeline import Timeline

PAYMENT_EVENTS = ("part_paid", "confirmed", "payment_rejected")


@dataclass(frozen=True)
class Refund:
    ref: str
    units: dict[str, int]
    amount: int
    # The payment that bought nothing, if the refund is of one.
    repays: str | None

    @staticmethod
    def read(body: Json) -> Refund:
        return Refund(body["refund_ref"], units(body["lines"]), body["amount"], body["payment_ref"])


def amounts(payments: list[Json]) -> dict[str, int | None]:
    return {payment["payment_ref"]: payment["amount"] for payment in payments}


@dataclass(frozen=True)
class Account:
    """One reservation's money. Payments are given by their refs, each with its amount."""

    total: int
    received: int
    payment_ref: str | None
    parts: dict[str, int | None]
    rejected: dict[str, int | None]
    refunds: tuple[Refund, ...]

    @staticmethod
    def unpaid(total: int = 0) -> Account:
        return Account(total, 0, None, {}, {}, ())

    @staticmethod
    def from_reply(body: Json) -> Account:
        parts, rejected = amounts(body["part_payments"]), amounts(body["rejected_payments"])
        refunds = tuple(Refund.read(refund) for refund in body["refunds"])
        return Account(body["total"], body["received"], body["payment_ref"], parts, rejected, refunds)

    @property
    def left(self) -> int:
        """What may still be refunded."""
        return self.received - sum(refund.amount for refund in self.refunds if refund.repays is None)

    def is_repaid(self, payment_ref: str) -> bool:
        return any(refund.repays == payment_ref for refund in self.refunds)

    def answer_to(self, payment_ref: str) -> str | None:
        """The code that a confirm is owed, if the reservation has this payment."""
        if payment_ref in self.rejected:
            return "refund_required"
        if payment_ref == self.payment_ref or payment_ref in self.parts:
            return "200" if self.payment_ref else "underpaid"
        return None

    def bears_out(self, call: Call, bought: dict[str, int]) -> bool:
        """Whether a refund's 422 is true."""
        body, field = call.request.body, call.reply.get("field", "")
        if payment_ref := body.get("payment_ref"):
            answer = self.answer_to(payment_ref)
            if answer == "200":
                # It has bought the order after all, so the request lacks what the refund of an order needs.
                return field in ("restock", "amount")
            return field == "payment_ref" and (answer is None or self.is_repaid(payment_ref))
        if field == "amount":
            is_over = body.get("amount", 0) > self.left
            return self.payment_ref is not None and is_over and call.reply.get("left") == self.left
        kept = {item: count - sum(it.units.get(item, 0) for it in self.refunds) for item, count in bought.items()}
        return field.startswith("lines") and any(
            count > kept.get(item, 0) for item, count in units(body["lines"]).items()
        )


def total_of(lines: list[Json]) -> int:
    return sum(line["quantity"] * line["price"] for line in lines)


def is_share(payment: Json) -> bool:
    return bool(payment.get("shared")) and payment.get("amount") is not None


class Payments:
    def __init__(self, find: Callable[[str, int, str], None]) -> None:
        self._find = find
        self.accounts: dict[str, Timeline[Account]] = defaultdict(lambda: Timeline(Account.unpaid()))
        # For each hold that has had two totals, the seq from which its payments must name their amounts.
        self._repriced: dict[str, int] = {}
        # For each ref, the reservations that have it, and from which seq.
        self._uses: dict[str, dict[str, int]] = defaultdict(dict)

    def is_reused(self, payment: Json, reservation: str, seq: int) -> bool:
        others = (since for user, since in self._uses[payment["payment_ref"]].items() if user != reservation)
        return not is_share(payment) and any(since <= seq for since in others)

    def needs_amount(self, reservation: str, seq: int) -> bool:
        return self._repriced.get(reservation, seq + 1) <= seq

    def apply(self, seq: int, event: Json) -> None:
        kind, data = event["type"], event["data"]
        timeline = self.accounts[data["reservation"]]
        if kind == "reserved":
            timeline.set(seq, Account.unpaid(total_of(data["lines"])))
        elif kind == "changed":
            if timeline.now.parts:
                self._find("money", seq, f"{data['reservation']} is changed after a part payment")
            if total_of(data["lines"]) != timeline.now.total:
                self._repriced.setdefault(data["reservation"], seq)
            timeline.set(seq, replace(timeline.now, total=total_of(data["lines"])))
        elif kind == "refunded":
            timeline.set(seq, self._refund(seq, timeline.now, Refund.read(data)))
        elif kind in PAYMENT_EVENTS:
            if timeline.now.answer_to(data["payment_ref"]) is None:
                if self.is_reused(data, data["reservation"], seq):
                    self._find("doubled", seq, f"{data['payment_ref']} is another reservation's payment")
                if data["amount"] is None and self.needs_amount(data["reservation"], seq):
                    self._find("money", seq, f"{data['payment_ref']} has no amount, and may be for an earlier total")
                self._uses[data["payment_ref"]][data["reservation"]] = seq
            is_rejected = kind == "payment_rejected"
            timeline.set(seq, reject(timeline.now, data) if is_rejected else self._pay(seq, timeline.now, event))

    def _pay(self, seq: int, before: Account, event: Json) -> Account:
        data, is_part = event["data"], event["type"] == "part_paid"
        received = before.total if data["amount"] is None else before.received + data["amount"]
        if (received < before.total) != is_part or received != data["paid" if is_part else "received"]:
            self._find("money", seq, f"`{event['type']}` has {data} when {received} of {before.total} is paid")
        if is_part:
            return replace(before, received=received, parts=before.parts | amounts([data]))
        return replace(before, received=received, payment_ref=data["payment_ref"])

    def _refund(self, seq: int, before: Account, refund: Refund) -> Account:
        if refund.repays is None:
            is_owed = before.payment_ref is not None and refund.amount <= before.left
        elif refund.repays in before.rejected:
            paid = before.rejected[refund.repays]
            is_owed = refund.amount == (before.total if paid is None else paid) and not before.is_repaid(refund.repays)
        else:
            is_owed = False
        if not is_owed:
            self._find("money", seq, f"{refund} is not owed by {before}")
        return replace(before, refunds=(*before.refunds, refund))


def reject(before: Account, payment: Json) -> Account:
    parts = dict(before.parts)
    received = before.received - (parts.pop(payment["payment_ref"], 0) or 0)
    return replace(before, received=received, parts=parts, rejected=before.rejected | amounts([payment]))
