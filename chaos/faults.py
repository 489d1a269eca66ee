"""The faults. Each strikes, heals what it broke, and leaves the stack whole for the next."""

from __future__ import annotations

import asyncio
import signal
from collections.abc import Awaitable, Callable
from random import Random

from .crowd import Crowd
from .host import end, within
from .proxy import MissedError
from .stack import Node, Stack
from .timing import GIVE_UP_SECONDS, Episode, StuckError
from .workload import BUSY, DRAW, IDLE, SALES, Sale, Workload

# How long a load balancer goes on sending to a node whose /readyz has failed.
BALANCER_SECONDS = 0.5
PROBE_SECONDS = 0.2
# A draw is one commit, which no fault would meet by chance. One that is due within this long is waited for.
AMBUSH_SECONDS = 4


class Scene:
    """One fault's view of the run."""

    def __init__(self, stack: Stack, crowd: Crowd, workload: Workload, dice: Random, episode: Episode) -> None:
        self.stack, self.crowd, self.workload, self.dice, self.episode = stack, crowd, workload, dice, episode
        # Buyers still call it. Probes, which time the others' takeover, do not.
        self._victim: Node | None = None

    async def owner(self, sale: Sale | None = None) -> Node:
        """Chooses the victim."""
        is_ambush = sale is None and 0 < self.crowd.until_opening() < AMBUSH_SECONDS
        sale = sale or self.dice.choice(BUSY)
        node = await self.stack.owner((DRAW if is_ambush else sale).id)
        if node is None:
            raise MissedError("the activity was between owners")
        self._victim, self.episode.node = node, node.name
        if is_ambush:
            await asyncio.sleep(self.crowd.until_opening() - 0.01)
        return node

    async def recovery(self) -> None:
        """Times how long it is from now until each busy activity has sold to a new call, and the idle one answered."""
        since, seen = self.crowd.now(), len(self.crowd.calls)
        back: dict[str, float] = {}

        while waiting := [sale for sale in SALES if sale.id not in back]:
            if self.crowd.now() - since > GIVE_UP_SECONDS:
                raise StuckError(f"{', '.join(sale.id for sale in waiting)} did not sell again")
            for sale in waiting:
                self.crowd.begin(self.crowd.call(self.workload.probe(sale), self.crowd.any_node(but=self._victim)))
            await asyncio.sleep(PROBE_SECONDS)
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


async def kill(scene: Scene) -> None:
    node = await scene.owner()
    async with node.to_postgres.holding_a_commit(is_stored=True):
        await node.kill()
    try:
        await scene.recovery()
    finally:
        await node.start()


async def freeze(scene: Scene) -> None:
    node = await scene.owner()
    node.process.send_signal(signal.SIGSTOP)
    try:
        await scene.recovery()
        # It wakes to requests that were sent after its heir's first sales.
        await asyncio.sleep(0.3)
    finally:
        node.process.send_signal(signal.SIGCONT)


async def freeze_idle(scene: Scene) -> None:
    """Its heir adds a unit for each of a few buyers, who then call the frozen node. No refusal can be true."""
    node, crowd, item, buyers = await scene.owner(IDLE), scene.crowd, IDLE.items[0]["id"], 5
    node.process.send_signal(signal.SIGSTOP)
    try:
        await scene.recovery()
        await crowd.insist(IDLE.adjust(crowd, item, buyers), crowd.any_node(but=node))
        for _ in range(buyers):
            crowd.begin(crowd.insist(scene.workload.probe(IDLE), node))
            crowd.begin(crowd.insist(IDLE.reserve(crowd, {item: 1}), node))
        await asyncio.sleep(0.1)
    finally:
        node.process.send_signal(signal.SIGCONT)


async def terminate(scene: Scene) -> None:
    node = await scene.owner()

    async def is_leaving() -> bool:
        return not await node.is_ready()

    async def unlist() -> None:
        await within(GIVE_UP_SECONDS, is_leaving)
        await asyncio.sleep(BALANCER_SECONDS)
        node.is_listed = False

    async def has_exited() -> bool:
        return node.process.returncode is not None

    node.process.terminate()
    await asyncio.gather(scene.recovery(), unlist())
    await within(GIVE_UP_SECONDS, has_exited)
    status = node.process.returncode
    await node.kill()
    await node.start()
    if status != 0:
        raise StuckError(f"{node.name} did not exit" if status is None else f"{node.name} exited with status {status}")


async def partition(scene: Scene) -> None:
    node = await scene.owner()
    for link in node.links:
        link.stall()
    try:
        await scene.recovery()
        await asyncio.sleep(0.3)
    finally:
        for link in node.links:
            link.resume()


async def partition_peers(scene: Scene) -> None:
    node = await scene.owner()
    node.from_peers.stall()
    await asyncio.sleep(1.2)
    node.from_peers.cut()
    node.from_peers.resume()


async def cut(scene: Scene) -> None:
    node = await scene.owner()
    for _ in range(4):
        await asyncio.sleep(scene.dice.uniform(0, 0.3))
        for link in node.links:
            link.cut()


async def delay(scene: Scene) -> None:
    node = await scene.owner()
    for link in node.links:
        link.delay_seconds = scene.dice.uniform(0.05, 0.3)
    await asyncio.sleep(1.2)
    for link in node.links:
        link.delay_seconds = 0


async def half_close(scene: Scene) -> None:
    node = await scene.owner()
    for side in ("caller", "server"):
        await asyncio.sleep(0.3)
        for link in node.links:
            for connection in link.connections:
                connection.half_close(connection.caller if side == "caller" else connection.server)


async def cut_before_commit(scene: Scene) -> None:
    async with (await scene.owner()).to_postgres.holding_a_commit(is_stored=False) as connection:
        # Time for a node that does not wait for its commit to say yes.
        await asyncio.sleep(0.2)
        connection.cut()


async def cut_after_commit(scene: Scene) -> None:
    async with (await scene.owner()).to_postgres.holding_a_commit(is_stored=True) as connection:
        connection.cut()


async def delay_after_commit(scene: Scene) -> None:
    async with (await scene.owner()).to_postgres.holding_a_commit(is_stored=True):
        await asyncio.sleep(1.2)


async def half_close_after_commit(scene: Scene) -> None:
    async with (await scene.owner()).to_postgres.holding_a_commit(is_stored=True) as connection:
        connection.half_close(connection.caller)


async def crash_postgres(scene: Scene) -> None:
    await scene.stack.postgres.crash()
    await scene.stack.postgres.restart()


async def promote_standby(scene: Scene) -> None:
    postgres = scene.stack.postgres
    await postgres.crash()
    await postgres.promote()
    await scene.recovery()
    await postgres.add_standby()


async def flush_redis(scene: Scene) -> None:
    await scene.stack.redis.flush()
    await asyncio.sleep(0.3)


async def freeze_redis(scene: Scene) -> None:
    process = scene.stack.redis.primary.process
    process.send_signal(signal.SIGSTOP)
    try:
        # Past the nodes' own timeout. The sale must go on before the thaw.
        await asyncio.gather(scene.recovery(), asyncio.sleep(1.3))
    finally:
        process.send_signal(signal.SIGCONT)


async def fail_over_redis(scene: Scene) -> None:
    redis = scene.stack.redis
    await end(redis.primary.process)
    await scene.recovery()
    await redis.promote()
    await redis.add_replica()


Fault = Callable[[Scene], Awaitable[None]]

# No request may fail under these.
UNNOTICED: list[Fault] = [terminate, flush_redis, freeze_redis, fail_over_redis]
FAULTS: dict[str, Fault] = {
    fault.__name__.replace("_", "-"): fault
    for fault in (
        *(kill, freeze, freeze_idle, terminate),
        *(partition, partition_peers, cut, delay, half_close),
        *(cut_before_commit, cut_after_commit, delay_after_commit, half_close_after_commit),
        *(crash_postgres, promote_standby, flush_redis, freeze_redis, fail_over_redis),
    )
}
