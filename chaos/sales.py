"""The sales of a run. People arrive in each at their own pace, whether or not earlier ones were answered."""

from __future__ import annotations

import asyncio
from datetime import datetime, timedelta
from random import Random

from .admin import import_codes, invite, keep_quotas, keep_stock
from .crowd import Crowd
from .history import Json, Request
from .workload import MEMBER, PROBED, Sale, Story, about, queue, regular, shop, shop_in_batch

PHASE_SECONDS = 2
MOST_PHASES = 100

# Too few units to deal, and limits.
SCARCE = Sale(
    "scarce",
    [{"id": "red", "stock": 4}, {"id": "blue", "stock": 8, "limit_per_buyer": 2}, {"id": PROBED, "stock": 60}],
    {"limit_per_buyer": 4, "segments": 2},
    {shop: 4, shop_in_batch: 0.4, keep_stock: 0.7},
    quantities=(1, 1, 1, 2),
)
# Slices are dealt whenever 32 units of an item are available, and a large basket needs more than one of them.
DEALT = Sale(
    "dealt",
    [{"id": "floor", "stock": 100}, {"id": "balcony", "stock": 50}, {"id": PROBED, "stock": 60}],
    {"segments": 4},
    {shop: 4, shop_in_batch: 0.4, keep_stock: 0.7},
    quantities=(1, 1, 2, 2, 3, 4, 6, 20, 40),
)
# A draw that goes on as a line. Small baskets pass large ones, and those who shop here try to jump the line.
DRAW = Sale(
    "draw",
    [{"id": "gold", "stock": 4}, {"id": "silver", "stock": 6, "limit_per_buyer": 2}, {"id": PROBED, "stock": 20}],
    {"admission": "draw", "limit_per_buyer": 4, "max_open_holds": 8, "segments": 2},
    {queue: 3, shop: 0.3, shop_in_batch: 0.05, keep_stock: 0.7},
    quantities=(1, 1, 1, 2, 2, 3),
)
# It has the phases of `phases`. Its segments sell alone, so each must stop at a phase's start.
WAVES = Sale(
    "waves",
    [
        {"id": "shoe", "stock": 60},
        {"id": "boot", "stock": 50},
        {"id": "voucher", "stock": 0, "codes": "imported"},
        {"id": PROBED, "stock": 60},
    ],
    {"segments": 3},
    {shop: 3, shop_in_batch: 0.15, keep_stock: 0.4, import_codes: 0.7, invite: 0.4},
    quantities=(1, 1, 1, 2),
    tiers=(MEMBER, MEMBER, "guest", None),
)
# It is closed before the run, when regulars have the units of `PURCHASES`.
EARLIER = Sale("earlier", [{"id": "adult", "stock": 99}, {"id": "vip", "stock": 99}], {"hold_seconds": 86_400}, {})
PURCHASES = {regular(wave, 0): {"adult": 2} if wave % 2 else {"adult": 1, "vip": 1} for wave in range(12)}
# Its quotas run out before its items do, and one item is in both.
CONCERT = Sale(
    "concert",
    [
        {"id": "adult", "stock": 9, "codes": "generated"},
        {"id": "student", "stock": 6},
        {"id": "vip", "stock": 6, "codes": "generated", "limit_per_buyer": 2},
        {"id": PROBED, "stock": 60},
    ],
    {
        "limit_per_buyer": 4,
        "segments": 2,
        "carry_over": [EARLIER.id],
        "quotas": [
            {"id": "hall", "size": 8, "items": ["adult", "student", "vip"]},
            {"id": "lounge", "size": 2, "items": ["vip"]},
        ],
    },
    {shop: 3, shop_in_batch: 0.15, keep_stock: 0.5, keep_quotas: 0.6},
    quantities=(1, 1, 1, 2),
)
# Its stock is all held, and it is only read. An owner that is replaced here has nothing to write that would collide
# with its heir's events, so only the lease and the fence keep it from answering.
IDLE = Sale("idle", [{"id": "last", "stock": 1}], {"hold_seconds": 86_400, "segments": 2}, {})
BUSY = [SCARCE, DEALT, DRAW, WAVES, CONCERT]
SALES = [*BUSY, IDLE]


def phases(began: datetime, seconds: int) -> list[Json]:
    """They follow each other throughout the run. The last has no limit, so that the rest can be bought in it."""
    count = min(MOST_PHASES, max(3, seconds // PHASE_SECONDS))
    return [
        {
            "id": f"wave-{number}",
            "starts_at": (began + timedelta(seconds=seconds * number / count)).isoformat(),
            "add_stock": {"shoe": 1 + number % 3},
            "prices": {"shoe": 80 + 20 * (number % 3), **({"voucher": 90 + number} if number % 2 else {})},
            "tiers": [MEMBER] if number % 3 == 1 else None,
            "limit_per_buyer": 3 if (count - number) % 2 == 0 else None,
        }
        for number in range(count)
    ]


class Workload:
    def __init__(self, crowd: Crowd, idle_hold: Json) -> None:
        self._crowd, self._idle_hold = crowd, idle_hold

    def probe(self, sale: Sale) -> Request:
        return sale.ask(self._crowd, {PROBED: 1}) if sale in BUSY else about(self._idle_hold, "read")

    async def run(self, seed: int) -> None:
        """Until it is cancelled. The stories that have begun go on."""
        self._crowd.begin(self._take_both_routes(Random(f"{seed} routes")))
        arrivals = [
            self._arrive(sale, story, Random(f"{seed} {sale.id} {story.__name__}"))
            for sale in SALES
            for story in sale.stories
        ]
        await asyncio.gather(*arrivals)

    async def _take_both_routes(self, dice: Random) -> None:
        """A short run can't leave this to chance. The probe makes sure that the activity has an owner."""
        await self._crowd.insist(self.probe(DEALT))
        for is_direct in True, False:
            await shop_in_batch(self._crowd, DEALT, dice, is_direct)

    async def _arrive(self, sale: Sale, story: Story, dice: Random) -> None:
        while True:
            await asyncio.sleep(dice.expovariate(sale.stories[story]))
            self._crowd.begin(story(self._crowd, sale, Random(dice.random())))
