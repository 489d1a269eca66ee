"""What buyers and their shop do in a sale.

To add to it, write a story and give it a rate in the `stories` of a sale in sales.py, or a weight in `ENDINGS`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, replace
from datetime import timedelta
from random import Random
from typing import Any

from .crowd import Crowd
from .history import Call, Json, Request, moment, units

HOLD_SECONDS = 1
# An item that only probes buy, so that a 201 is to be had whenever the activity is selling.
PROBED = "plenty"
# The tier that every phase admits.
MEMBER = "member"
# Each of these spoils an element of a batch, which must then fail alone.
MALFORMED: list[Json] = [{"lines": "two"}, {"buyer": ["ann", "bob"]}, {"colour": "red"}]

Story = Callable[[Crowd, "Sale", Random], Coroutine[Any, Any, None]]


@dataclass(frozen=True)
class Sale:
    id: str
    items: list[Json]
    terms: Json
    # Each with how many begin in a second.
    stories: dict[Story, float]
    quantities: tuple[int, ...] = (1,)
    # Those of its buyers. The first may always buy.
    tiers: tuple[str | None, ...] = (None,)

    @property
    def settings(self) -> Json:
        items = [{"price": 100, **item} for item in self.items]
        common = {"currency": "EUR", "hold_seconds": HOLD_SECONDS, "rate_limits": None, "limit_per_buyer": None}
        return {"id": self.id, "items": items, **common, **self.terms}

    @property
    def is_draw(self) -> bool:
        return self.terms.get("admission") == "draw"

    @property
    def contested(self) -> list[Json]:
        return [item for item in self.items if item["id"] != PROBED]

    def reserve(
        self, crowd: Crowd, wanted: dict[str, int], buyer: str | None = None, tier: str | None = None
    ) -> Request:
        body = {"buyer": buyer or crowd.name("stranger"), "lines": lines(wanted), **({"tier": tier} if tier else {})}
        return Request(self.id, "reserve", "/reservations", body, crowd.name("key"))

    def enter(self, crowd: Crowd, wanted: dict[str, int], buyer: str | None = None) -> Request:
        return replace(self.reserve(crowd, wanted, buyer), kind="enter", path="/entries")

    def ask(self, crowd: Crowd, wanted: dict[str, int]) -> Request:
        """A stranger's way to the units."""
        return self.enter(crowd, wanted) if self.is_draw else self.reserve(crowd, wanted, tier=self.tiers[0])

    def basket(self, dice: Random) -> dict[str, int]:
        items = dice.sample(self.contested, dice.choice((1, 1, 2)))
        return {item["id"]: dice.choice(self.quantities) for item in items}

    def adjust(self, crowd: Crowd, item: str, change: int) -> Request:
        return Request(self.id, "adjust", "/stock-adjustments", {"item": item, "change": change}, crowd.name("key"))


def lines(wanted: dict[str, int]) -> list[Json]:
    return [{"item": item, "quantity": quantity} for item, quantity in wanted.items()]


def about(hold: Json, kind: str, **body: object) -> Request:
    path = f"/reservations/{hold['id']}" + ("" if kind == "read" else f"/{kind}")
    return Request(hold["activity"], kind, path, body, reservation=hold["id"])


def about_entry(sale: Sale, entry: str, kind: str) -> Request:
    return Request(sale.id, kind, f"/entries/{entry}", entry=entry)


def hold_of(answer: Json) -> Json | None:
    """Enough for `about`, from a reservation or from an entry, which has none until its turn."""
    hold = answer.get("reservation", answer["id"])
    return {"activity": answer["activity"], "id": hold} if hold else None


async def send(crowd: Crowd, request: Request, dice: Random) -> Call:
    """Now and then it is sent twice at once, as by a double click."""
    copies = 2 if dice.random() < 0.1 else 1
    return (await asyncio.gather(*(crowd.insist(request) for _ in range(copies))))[0]


def regular(wave: int, number: int) -> str:
    return f"regular-{wave}-{number}"


def somebody(crowd: Crowd, dice: Random) -> str | None:
    """Regulars meet their limits and go to a segment; strangers can be refused from the view."""
    return regular(int(crowd.now() / 3), dice.randrange(2)) if dice.random() < 0.5 else None


async def shop(crowd: Crowd, sale: Sale, dice: Random) -> None:
    request = sale.reserve(crowd, sale.basket(dice), somebody(crowd, dice), dice.choice(sale.tiers))
    call = await send(crowd, request, dice)
    await follow_up(crowd, sale, call, dice)


async def shop_in_batch(crowd: Crowd, sale: Sale, dice: Random, is_direct: bool | None = None) -> None:
    """In half of the batches regulars come, often more than once. Now and then a batch is sent twice at once."""
    has_regulars = dice.random() < 0.5
    buyers = [somebody(crowd, dice) if has_regulars else None for _ in range(dice.randint(2, 20))]
    requests = [sale.reserve(crowd, sale.basket(dice), buyer, dice.choice(sale.tiers)) for buyer in buyers]
    if dice.random() < 0.25:
        position = dice.randrange(len(requests))
        spoiled = requests[position].body | dice.choice(MALFORMED)
        requests[position] = replace(requests[position], kind="malformed", body=spoiled)
    routes = [dice.random() < 0.5 if is_direct is None else is_direct]
    routes += [not routes[0]] if dice.random() < 0.1 else []
    answers, *_ = await asyncio.gather(*(crowd.insist_on_batch(requests, route) for route in routes))
    for call in answers:
        if call.request.kind == "reserve":
            crowd.begin(follow_up(crowd, sale, call, Random(dice.random())))


async def follow_up(crowd: Crowd, sale: Sale, call: Call, dice: Random) -> None:
    if call.outcome == "ok":
        await asyncio.sleep(dice.uniform(0, HOLD_SECONDS / 2))
        await use(crowd, sale, call.shown, dice)
    if dice.random() < 0.2:
        # Often this comes after a reload, which must not have forgotten the key.
        await asyncio.sleep(dice.uniform(0, 2))
        await crowd.insist(call.request)


async def queue(crowd: Crowd, sale: Sale, dice: Random) -> None:
    request = sale.enter(crowd, sale.basket(dice), somebody(crowd, dice))
    call = await send(crowd, request, dice)
    if call.outcome == "ok" and (hold := hold_of(await wait_in_line(crowd, sale, call.shown, dice))):
        call = await crowd.insist(about(hold, "read"))
        if call.outcome == "ok":
            await use(crowd, sale, call.shown, dice)
    if dice.random() < 0.2:
        # The key must outlast the draw, the turn and any reload.
        await asyncio.sleep(dice.uniform(0, 2))
        await crowd.insist(request)


async def wait_in_line(crowd: Crowd, sale: Sale, entry: Json, dice: Random) -> Json:
    """The entry as it was last seen. Some leave before the draw, and some give up without a word."""
    is_fickle = dice.random() < 0.15
    await asyncio.sleep(crowd.until_opening() * (dice.random() if is_fickle else 1))
    for _ in range(0 if is_fickle else dice.randint(1, 4)):
        if entry["status"] != "waiting":
            return entry
        await asyncio.sleep(dice.uniform(0, HOLD_SECONDS))
        call = await crowd.insist(about_entry(sale, entry["id"], "read_entry"))
        entry = call.shown if call.outcome == "ok" else entry
    if is_fickle or (entry["status"] == "waiting" and dice.random() < 0.7):
        await send(crowd, about_entry(sale, entry["id"], "withdraw"), dice)
    return entry


async def use(crowd: Crowd, sale: Sale, hold: Json, dice: Random) -> None:
    """Some holds are changed before they end, and some while they do."""
    # A regular may also have an entry, which the line would drop if a change took up their limit.
    if dice.random() > 0.3 or (sale.is_draw and hold["buyer"].startswith("regular")):
        await end_somehow(crowd, hold, dice)
    elif dice.random() < 0.6:
        await end_somehow(crowd, await change(crowd, sale, hold, dice), dice)
    else:
        await asyncio.gather(end_somehow(crowd, hold, dice), change(crowd, sale, hold, dice, HOLD_SECONDS / 2))


async def change(crowd: Crowd, sale: Sale, hold: Json, dice: Random, within_seconds: float = 0) -> Json:
    """The hold as it was last seen. The first change may be sent again after the second, and must not undo it."""
    await asyncio.sleep(dice.uniform(0, within_seconds))
    requests = [
        replace(about(hold, "change", lines=lines(sale.basket(dice)), tier=tier), key=crowd.name("key"))
        for tier in dice.choices(sale.tiers, k=dice.randint(1, 2))
    ]
    for request in requests + requests[: dice.random() < 0.4]:
        call = await send(crowd, request, dice)
        hold = call.shown if call.outcome == "ok" else hold
    return hold


async def end_somehow(crowd: Crowd, hold: Json, dice: Random) -> None:
    await dice.choices(list(ENDINGS), list(ENDINGS.values()))[0](crowd, hold, dice)


async def pay(crowd: Crowd, hold: Json, dice: Random) -> None:
    await pass_on(crowd, hold, dice, payment_ref=crowd.name("payment"))


async def pass_on(crowd: Crowd, hold: Json, dice: Random, **payment: object) -> None:
    """The shop reports a payment, and does what the answer calls for. Some part payments are taken back."""
    notice = about(hold, "confirm", **payment)
    call = await send(crowd, notice, dice)
    if call.code == "invalid" and "amount" not in payment:
        # The total has changed. The ref is new, since a delayed copy of the first notice may still arrive.
        return await pass_on(crowd, hold, dice, payment_ref=crowd.name("payment"), amount=hold["total"])
    await asyncio.sleep(dice.uniform(0, 0.5))
    if call.code == "refund_required" or (call.code == "underpaid" and dice.random() < 0.3):
        repayment = about(hold, "refund", refund_ref=crowd.name("refund"), payment_ref=payment["payment_ref"])
        await send(crowd, repayment, dice)
    elif call.status == 200 and dice.random() < 0.7:
        await refund(crowd, call.shown, dice)
    if dice.random() < 0.2:
        await crowd.insist(notice)


async def refund(crowd: Crowd, hold: Json, dice: Random) -> None:
    if dice.random() < 0.4:
        # Money alone, and often more than was received. It leaves less for the units' refund.
        amount = dice.randint(1, 2 * hold["total"])
        await send(crowd, about(hold, "refund", refund_ref=crowd.name("refund"), lines=[], amount=amount), dice)
    returned = {item: dice.choice((count, dice.randint(1, count))) for item, count in units(hold["lines"]).items()}
    body = {"refund_ref": crowd.name("refund"), "lines": lines(returned), "restock": dice.random() < 0.8}
    await send(crowd, about(hold, "refund", **body), dice)


async def pay_in_parts(crowd: Crowd, hold: Json, dice: Random) -> None:
    """The rest is paid exactly, with something over, not quite, or never."""
    first = dice.randint(1, hold["total"] - 2)
    rest = hold["total"] - first

    async def pay_part(amount: int, after_seconds: float) -> None:
        await asyncio.sleep(after_seconds)
        await pass_on(crowd, hold, dice, payment_ref=crowd.name("payment"), amount=amount)

    second = dice.choice((rest, rest, rest + 50, rest - 1, None))
    await asyncio.gather(
        pay_part(first, 0),
        pay_part(second, dice.uniform(0, HOLD_SECONDS)) if second else end_somehow(crowd, hold, dice),
    )


async def reuse_payment(crowd: Crowd, hold: Json, dice: Random) -> None:
    """Names the latest payment for another reservation, which only a share of it may."""
    for request in (call.request for call in reversed(crowd.calls)):
        if (request.activity, request.kind) == (hold["activity"], "confirm") and request.reservation != hold["id"]:
            share = {"shared": True, "amount": hold["total"]} if dice.random() < 0.3 else {}
            return await pass_on(crowd, hold, dice, payment_ref=request.body["payment_ref"], **share)


async def pay_twice(crowd: Crowd, hold: Json, dice: Random) -> None:
    await asyncio.gather(pay(crowd, hold, dice), pay(crowd, hold, dice))


async def pay_late(crowd: Crowd, hold: Json, dice: Random) -> None:
    await asyncio.sleep(HOLD_SECONDS * dice.uniform(0.6, 1.4))
    await pay(crowd, hold, dice)


async def release(crowd: Crowd, hold: Json, dice: Random) -> None:
    await send(crowd, about(hold, "release"), dice)


async def pay_and_release(crowd: Crowd, hold: Json, dice: Random) -> None:
    await asyncio.gather(pay(crowd, hold, dice), release(crowd, hold, dice))


async def extend(crowd: Crowd, hold: Json, dice: Random) -> None:
    await asyncio.sleep(dice.uniform(0, HOLD_SECONDS))
    until = moment(hold["expires_at"]) + timedelta(milliseconds=dice.randint(100, 900))
    await send(crowd, about(hold, "extend", expires_at=until.isoformat()), dice)
    await dice.choice((pay, walk_away))(crowd, hold, dice)


async def walk_away(crowd: Crowd, hold: Json, dice: Random) -> None:
    await asyncio.sleep(dice.uniform(0, HOLD_SECONDS))
    await crowd.call(about(hold, "read"))


# What becomes of a hold, each with its weight. A refund here is of an unpaid one.
ENDINGS = {
    walk_away: 5,
    pay: 3,
    pay_in_parts: 4,
    pay_late: 3,
    release: 3,
    extend: 2,
    reuse_payment: 2,
    pay_twice: 1,
    pay_and_release: 1,
    refund: 1,
}
