"""The faults of Postgres: it crashes, fails over, stops committing, or loses what it had committed."""

from __future__ import annotations

import asyncio

from .halts import Loss
from .history import Finding, Request
from .host import within
from .proxy import MissedError
from .sales import SALES
from .scene import PROBE_SECONDS, Scene
from .stack import Node
from .timing import GIVE_UP_SECONDS, PROMISED_SECONDS, StuckError
from .workload import HOLD_SECONDS, Sale

# How long commits have been asynchronous when the standby falls behind, and how much of the sale is then lost.
ASYNCHRONOUS_SECONDS = 1.5
LOST_SECONDS = 1.0
UNWRITABLE_SECONDS = 1.5


async def crash_postgres(scene: Scene) -> None:
    await scene.stack.postgres.crash()
    await scene.stack.postgres.restart()


async def promote_standby(scene: Scene) -> None:
    postgres = scene.stack.postgres
    await postgres.crash()
    await postgres.promote()
    await scene.recovery()
    await postgres.add_standby()


async def jump_postgres_clock(scene: Scene) -> None:
    await scene.stack.postgres.clock.jump(is_forwards_first=scene.dice.random() < 0.5)


async def read_only(scene: Scene) -> None:
    postgres = scene.stack.postgres

    async def admits_it(node: Node) -> None:
        async def is_unready() -> bool:
            return not await node.is_ready()

        if not await within(PROMISED_SECONDS, is_unready):
            scene.episode.findings.append(Finding("ready", f"{node.name} stays ready while Postgres is read-only"))

    await postgres.set("default_transaction_read_only", "on")
    try:
        await asyncio.gather(asyncio.sleep(UNWRITABLE_SECONDS), *(admits_it(node) for node in scene.bystanders))
    finally:
        await postgres.set("default_transaction_read_only", "off")


async def cancel_waits_for_standby(scene: Scene) -> int:
    """Stops the standby, and cancels each commit's wait for it. Postgres then reports success, with a warning."""
    await scene.stack.postgres.stop_standby()
    since = scene.crowd.now()
    cancelled, _ = await asyncio.gather(
        scene.stack.postgres.cancel_waits(UNWRITABLE_SECONDS), scene.probe_for(UNWRITABLE_SECONDS)
    )
    scene.episode.unreplicated = (since, scene.crowd.now())
    return cancelled


async def cancel_wait(scene: Scene) -> None:
    cancelled = await cancel_waits_for_standby(scene)
    await scene.stack.postgres.start_standby()
    await scene.stack.postgres.until_synchronous()
    if not cancelled:
        raise MissedError("no commit waited for the standby")


async def cancel_wait_and_promote(scene: Scene) -> None:
    """The cancelled commits are gone. None was acknowledged, so nothing may halt."""
    postgres = scene.stack.postgres
    await cancel_waits_for_standby(scene)
    await postgres.crash()
    await postgres.start_standby()
    await postgres.promote()
    await scene.recovery()
    await postgres.add_standby()


async def lose_commits(scene: Scene, witness: Node | None = None) -> None:
    """Fails over to an asynchronous standby that is behind. A `witness` dies with the primary, and so do the marks."""
    postgres, crowd = scene.stack.postgres, scene.crowd
    await postgres.set("synchronous_standby_names", "")
    await asyncio.sleep(ASYNCHRONOUS_SECONDS)
    await postgres.until_caught_up()
    since = crowd.now()
    await postgres.stop_standby()
    await scene.probe_for(LOST_SECONDS)
    await postgres.crash()
    if witness:
        await witness.kill()
        await scene.stack.redis.flush()
    await postgres.start_standby()
    heads = await postgres.promote_and_read_heads()
    scene.episode.losses = [Loss(sale.id, heads[sale.id], since, crowd.now()) for sale in SALES]
    await asyncio.gather(*(reconcile(scene, sale, loss) for sale, loss in zip(SALES, scene.episode.losses)))
    await scene.recovery()
    await postgres.add_standby()
    if witness:
        await witness.start()


async def lose_commits_unseen(scene: Scene) -> None:
    await lose_commits(scene, await scene.owner())


async def reconcile(scene: Scene, sale: Sale, loss: Loss) -> None:
    """What the admin does after a failover: corrects the stock, and lifts the halt if there is one."""
    crowd, item = scene.crowd, sale.items[-1]["id"]
    # A read may still come from an owner's memory. The reply to a change is the status on the new primary.
    call = await crowd.insist(sale.adjust(crowd, item, 1), seconds=GIVE_UP_SECONDS)
    if call.outcome != "ok":
        raise StuckError(f"{sale.id} took no change after the failover: {call}")
    loss.until = call.ended
    await crowd.insist(sale.adjust(crowd, item, -1))
    if call.shown["state"] != "halted":
        return
    # Long enough for every old hold to be overdue.
    await scene.probe_for(HOLD_SECONDS + PROBE_SECONDS, [sale])
    if halt := call.shown.get("halt"):
        await crowd.insist(Request(sale.id, "resume", "/resume"))
        await crowd.insist(Request(sale.id, "resume", "/resume", {"halt": halt["seq"]}, crowd.name("key")))
    else:
        raise StuckError(f"{sale.id} is halted, and its status does not name the halt")
