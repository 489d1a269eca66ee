"""One run: start the stack, open the sales, deal faults from a shuffled deck until the time is up, and check."""

from __future__ import annotations

import asyncio
import json
import shutil
import sys
import tempfile
from dataclasses import asdict, dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path
from random import Random

from .checks import untaken_routes
from .closing import Closing
from .crowd import Crowd
from .faults import FAULTS, UNNOTICED
from .history import Finding, Json, Request
from .host import ChaosError, Host
from .proxy import MissedError
from .report import Report
from .sales import EARLIER, IDLE, PURCHASES, SALES, WAVES, Workload, phases
from .scene import Scene
from .stack import Stack
from .timing import Episode, Machine, StuckError, judge
from .workload import Sale, about

# Between faults, so that each meets a sale in full flow.
CALM_SECONDS = 0.3


@dataclass(frozen=True)
class Plan:
    binary: Path
    seconds: int
    seed: int
    nodes: int
    faults: list[str]


async def run(plan: Plan) -> Report:
    # /tmp is often held in memory, where fsync is free; /var/tmp is on a disk.
    host = Host(Path(tempfile.mkdtemp(prefix="doorbuster-chaos-", dir="/var/tmp")))
    report = Report(plan.seed, plan.nodes, plan.faults)
    try:
        stack = Stack(host, plan.binary, plan.nodes)
        await stack.start()
        await play(plan, stack, report)
    finally:
        await host.close()
        report.kept = host.folder if report.findings else None
        shutil.rmtree(host.folder / "postgres" if report.kept else host.folder)
    return report


async def play(plan: Plan, stack: Stack, report: Report) -> None:
    # Late enough for a fault or two to come first, and early enough for most to meet the line that follows.
    opening = 3 + Random(f"{plan.seed} opening").uniform(0.1, 0.4) * min(plan.seconds, 40)
    crowd, machine = Crowd(stack, Random(f"{plan.seed} nodes"), opening), Machine()
    workload = await open_sales(crowd, plan.seconds)
    background = asyncio.gather(workload.run(plan.seed), machine.watch(crowd.now))
    is_selling = True
    try:
        await strike(plan, stack, crowd, workload, report)
    except StuckError as error:
        is_selling = False
        report.findings.append(Finding("stuck", f"after {report.episodes[-1].title}, {error}"))
    finally:
        background.cancel()
        (ended,) = await asyncio.gather(background, return_exceptions=True)
    if isinstance(ended, Exception):
        raise ended
    report.seconds = crowd.now()
    await crowd.finish()

    losses = [loss for episode in report.episodes for loss in episode.losses]
    closings = {sale.id: Closing(crowd, sale, losses) for sale in SALES}
    for activity, closing in closings.items():
        report.findings += await closing.findings(is_selling)
        report.events += closing.export.count(b"\n")
        (stack.host.folder / f"{activity}.jsonl").write_bytes(closing.export)
    report.calls, report.replay_seconds = crowd.calls, max(closing.export_seconds for closing in closings.values())
    late, doubts = judge(report.episodes, crowd.calls, machine, report.replay_seconds)
    report.findings += [*late, *(Finding("nodes", mishap) for mishap in stack.mishaps())]
    report.batches = crowd.batches
    report.findings += untaken_routes(crowd.batches)
    report.doubts += doubts
    if report.findings:
        (stack.host.folder / "history.jsonl").write_text("".join(f"{json.dumps(asdict(it))}\n" for it in crowd.calls))


async def open_sales(crowd: Crowd, seconds: int) -> Workload:
    async def create(sale: Sale, more: Json) -> None:
        status, reply = await crowd.any_node().client.json("/v1/activities", sale.settings | more)
        if status != 201:
            raise ChaosError(f"creating {sale.id} answered {status}: {reply}")

    async def expect(request: Request) -> Json:
        call = await crowd.insist(request)
        if call.outcome != "ok":
            raise ChaosError(f"a call failed before any fault: {call}")
        return call.shown

    async def buy_earlier(buyer: str, wanted: dict[str, int]) -> None:
        # Of these, the hold that was given up must not be carried over, and one that is still open must.
        await expect(about(await expect(EARLIER.reserve(crowd, wanted, buyer)), "release"))
        hold = await expect(EARLIER.reserve(crowd, wanted, buyer))
        if len(wanted) > 1:
            await expect(about(hold, "confirm", payment_ref=crowd.name("payment")))

    opens_at = datetime.now(timezone.utc) + timedelta(seconds=crowd.until_opening())
    await create(EARLIER, {})
    await asyncio.gather(*(buy_earlier(buyer, wanted) for buyer, wanted in PURCHASES.items()))
    await expect(Request(EARLIER.id, "close", "/close"))
    for sale in SALES:
        times: Json = {"phases": phases(crowd.began_at, seconds)} if sale is WAVES else {}
        await create(sale, {"opens_at": opens_at.isoformat()} if sale.is_draw else times)
    idle_hold = await expect(IDLE.reserve(crowd, {item["id"]: item["stock"] for item in IDLE.items}))
    return Workload(crowd, idle_hold)


async def strike(plan: Plan, stack: Stack, crowd: Crowd, workload: Workload, report: Report) -> None:
    """Every fault comes once before any comes twice. One that has begun is seen through."""
    dice, deck = Random(f"{plan.seed} faults"), list[str]()
    await asyncio.sleep(1)
    while crowd.now() < plan.seconds:
        deck = deck or dice.sample(plan.faults, len(plan.faults))
        name = deck.pop()
        episode = Episode(name, FAULTS[name] in UNNOTICED, crowd.now())
        scene = Scene(stack, crowd, workload, Random(dice.random()), episode)
        report.episodes.append(episode)
        try:
            await FAULTS[name](scene)
            if episode.outage is None:
                await scene.recovery()
            print(f"{episode.started:6.1f} s  {episode.title:48}back in {episode.back_seconds:.2f} s", file=sys.stderr)
        except MissedError as error:
            episode.is_missed = True
            report.doubts.append(f"{episode.title} at {episode.started:.1f} s did not strike: {error}")
        finally:
            episode.ended = crowd.now()
        await scene.settle()
        await asyncio.sleep(CALM_SECONDS)
        episode.ended = crowd.now()
