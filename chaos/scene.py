"""What every fault needs: a victim, probes of the sale, and the time until it sells again."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from random import Random

from .crowd import Crowd
from .host import within
from .proxy import MissedError
from .sales import BUSY, DRAW, IDLE, SALES, Workload
from .stack import Node, Stack
from .timing import GIVE_UP_SECONDS, Episode, StuckError
from .workload import Sale

PROBE_SECONDS = 0.2
# A draw is one commit, which no fault would meet by chance. One that is due within this long is waited for.
AMBUSH_SECONDS = 4


class Scene:
    """One fault's view of the run."""

    def __init__(self, stack: Stack, crowd: Crowd, workload: Workload, dice: Random, episode: Episode) -> None:
        self.stack, self.crowd, self.workload, self.dice, self.episode = stack, crowd, workload, dice, episode
        # Buyers still call it. Probes, which time the others' takeover, do not.
        self._victim: Node | None = None

    @property
    def bystanders(self) -> list[Node]:
        return [node for node in self.stack.nodes if node is not self._victim]

    async def owner(self, sale: Sale | None = None) -> Node:
        """Chooses the victim, once."""
        if self._victim:
            return self._victim
        is_ambush = sale is None and 0 < self.crowd.until_opening() < AMBUSH_SECONDS
        sale = sale or self.dice.choice(BUSY)
        node = await self.stack.owner((DRAW if is_ambush else sale).id)
        if node is None:
            raise MissedError("the activity was between owners")
        self._victim, self.episode.node = node, node.name
        if is_ambush:
            await asyncio.sleep(self.crowd.until_opening() - 0.01)
        return node

    async def _probe(self, sales: Sequence[Sale]) -> None:
        for sale in sales:
            self.crowd.begin(self.crowd.call(self.workload.probe(sale), self.crowd.any_node(but=self._victim)))
        await asyncio.sleep(PROBE_SECONDS)

    async def probe_for(self, seconds: float, sales: Sequence[Sale] = BUSY) -> None:
        """Makes sure that each of the sales is asked to sell meanwhile."""
        for _ in range(round(seconds / PROBE_SECONDS)):
            await self._probe(sales)

    async def recovery(self) -> None:
        """Times how long it is from now until each busy activity has sold to a new call, and the idle one answered."""
        since, seen = self.crowd.now(), len(self.crowd.calls)
        back: dict[str, float] = {}

        while waiting := [sale for sale in SALES if sale.id not in back]:
            if self.crowd.now() - since > GIVE_UP_SECONDS:
                raise StuckError(f"{', '.join(sale.id for sale in waiting)} did not sell again")
            await self._probe(waiting)
            for call in self.crowd.calls[seen:]:
                if call.started >= since and call.status == (200 if call.request.activity == IDLE.id else 201):
                    back.setdefault(call.request.activity, call.ended)
            seen = len(self.crowd.calls)
        self.episode.outage = (since, max(back.values()))

    async def settle(self) -> None:
        """Waits until every node answers for every activity."""

        async def serves(node: Node, sale: Sale) -> None:
            async def answers() -> bool:
                return (await self.crowd.call(self.workload.probe(sale), node)).is_final

            if not await within(GIVE_UP_SECONDS, answers):
                raise StuckError(f"{node.name} did not answer for {sale.id} again")

        await asyncio.gather(*(serves(node, sale) for node in self.stack.nodes for sale in SALES))
