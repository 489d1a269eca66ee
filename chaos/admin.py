"""What the admin does while a sale runs: keeps up its stock and its quotas, and imports codes."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from random import Random

from .access import PREFIX, reason_for
from .crowd import Crowd
from .history import Json, Request
from .workload import MEMBER, Sale, follow_up, send


async def status_of(crowd: Crowd, sale: Sale) -> Json | None:
    status, shown = await crowd.any_node().client.json(f"/v1/activities/{sale.id}")
    return shown if status == 200 else None


async def keep_stock(crowd: Crowd, sale: Sale, dice: Random) -> None:
    """Makes up for what has been sold, or withdraws some. Either way the slices are recalled and dealt again."""
    item = dice.choice([item for item in sale.contested if item.get("codes") != "imported"])
    if shown := await status_of(crowd, sale):
        missing = item["stock"] - next(it["stock"] - it["sold"] for it in shown["items"] if it["id"] == item["id"])
        change = missing if missing > 0 and dice.random() < 0.8 else -dice.randint(1, item["stock"] // 3)
        await send(crowd, sale.adjust(crowd, item["id"], change), dice)


async def keep_quotas(crowd: Crowd, sale: Sale, dice: Random) -> None:
    """Makes up for what has been sold, or leaves so little room that the holds may not fit."""
    if shown := await status_of(crowd, sale):
        sold, share = {quota["id"]: quota["sold"] for quota in shown["quotas"]}, dice.choice((1, 1, 1, 0.5))
        quotas = [{"id": it["id"], "size": sold[it["id"]] + int(it["size"] * share)} for it in sale.terms["quotas"]]
        await send(crowd, Request(sale.id, "resize", "", {"quotas": quotas}, crowd.name("key")), dice)


async def import_codes(crowd: Crowd, sale: Sale, dice: Random) -> None:
    """Some are for the next phase, some lists overlap, and now and then a unit is withdrawn again."""
    item = next(item["id"] for item in sale.items if item.get("codes") == "imported")
    codes, shown = [crowd.name(item) for _ in range(dice.randint(2, 4))], await status_of(crowd, sale)
    later = {"phase": shown["next_phase"]["id"]} if shown and shown["next_phase"] and dice.random() < 0.3 else {}
    lists = [codes] if dice.random() < 0.7 else [codes[:2], codes[1:]]
    requests = [Request(sale.id, "import_codes", f"/items/{item}/codes", {"codes": it, **later}) for it in lists]
    await asyncio.gather(*(send(crowd, request, dice) for request in requests))
    if dice.random() < 0.15:
        await send(crowd, sale.adjust(crowd, item, -1), dice)


async def invite(crowd: Crowd, sale: Sale, dice: Random) -> None:
    """More people try an access code than it has uses, and the first of them may come before it is there."""
    code = PREFIX + crowd.name("invitation")
    body = {"codes": [code], "uses": dice.randint(1, 2), "tier": MEMBER, "reason": reason_for(code)}

    async def try_it(after_seconds: float, dice: Random) -> None:
        await asyncio.sleep(after_seconds)
        request = sale.reserve(crowd, {sale.items[0]["id"]: 1})
        request = replace(request, body=request.body | {"access_code": code})
        await follow_up(crowd, sale, await send(crowd, request, dice), dice)

    guests = [try_it(after, Random(dice.random())) for after in (0, *(dice.uniform(0, 2) for _ in range(4)))]
    await asyncio.gather(*guests, send(crowd, Request(sale.id, "import_access_code", "/access-codes", body), dice))
