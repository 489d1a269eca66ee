"""Judges how soon service came back, and tells a slow failover from a machine that had no time for it."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from bench.stack import processes

from .halts import Loss
from .history import Call, Finding

PROMISED_SECONDS = 5.0
# No load on the machine excuses an outage as long as this.
GIVE_UP_SECONDS = 20.0
# A short sleep that lasts this long shows that the harness, and with it every link, stood still.
STALL_SECONDS = 0.5


class StuckError(Exception):
    """Service did not come back, so further faults would show nothing."""


@dataclass
class Episode:
    """One fault, until every node answered again."""

    fault: str
    is_unnoticed: bool
    started: float
    ended: float = 0.0
    node: str | None = None
    is_missed: bool = False
    # From the blow if other nodes must take over, else from the repair.
    outage: tuple[float, float] | None = None
    # While the synchronous standby was stopped, so that nothing could be sold.
    unreplicated: tuple[float, float] | None = None
    losses: list[Loss] = field(default_factory=list)
    # What the fault saw for itself.
    findings: list[Finding] = field(default_factory=list)
    # The faults that it was made of, if there were two.
    parts: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return " + ".join(self.parts) or self.fault

    @property
    def back_seconds(self) -> float:
        return self.outage[1] - self.outage[0] if self.outage else 0.0

    def unknowns(self, calls: list[Call]) -> list[Call]:
        return [call for call in calls if self.started <= call.started < self.ended and call.outcome == "unknown"]


@dataclass(frozen=True)
class Usage:
    """The machine's CPU seconds so far. The rest of `total` went to other programs, the disk or the hypervisor."""

    at: float
    total: float
    idle: float
    ours: float

    @staticmethod
    def read(at: float) -> Usage:
        ticks = Path("/proc/stat").read_text().split()[1:9]
        seconds = [int(count) / os.sysconf("SC_CLK_TCK") for count in ticks]
        table, family = processes(), [os.getpid()]
        for pid in family:
            family.extend(child for child, process in table.items() if process.parent == pid)
        ours = sum(table[pid].own_seconds + table[pid].reaped_seconds for pid in family)
        return Usage(at, sum(seconds), seconds[3], ours)


class Machine:
    """What kept the run from the CPU. The run's own load is no excuse."""

    def __init__(self) -> None:
        self.usage: list[Usage] = []
        self.stalls: list[tuple[float, float]] = []

    async def watch(self, now: Callable[[], float]) -> None:
        while True:
            self.usage.append(Usage.read(now()))
            for _ in range(10):
                before = now()
                await asyncio.sleep(0.1)
                if now() - before > STALL_SECONDS:
                    self.stalls.append((before, now()))

    def starvation(self, start: float, end: float) -> str | None:
        if stalls := [until - since for since, until in self.stalls if until >= start and since <= end]:
            return f"the harness itself stood still for {max(stalls):.1f} s"
        first = next((it for it in reversed(self.usage) if it.at <= start), self.usage[0])
        last = next((it for it in self.usage if it.at >= end), self.usage[-1])
        total, idle = last.total - first.total, last.idle - first.idle
        others = total - idle - (last.ours - first.ours)
        if idle < total / 5 and others > total / 4:
            return f"other work took {others / total:.0%} of a machine that was {idle / total:.0%} idle"
        return None


def judge(
    episodes: list[Episode], calls: list[Call], machine: Machine, replay_seconds: float
) -> tuple[list[Finding], list[str]]:
    """The findings, and the misses that a starved machine may be to blame for."""
    findings, doubts, allowed = [], [], PROMISED_SECONDS + replay_seconds
    for episode in episodes:
        where = f"{episode.title} at {episode.started:.1f} s"
        findings += [Finding(it.check, f"{where}: {it.detail}") for it in episode.findings]
        if episode.unreplicated:
            since, until = episode.unreplicated
            sold = [call for call in calls if call.status == 201 and since < call.started and call.ended < until]
            findings += [Finding("unreplicated", f"{where}: {call} while the standby was stopped") for call in sold]
        if episode.outage and episode.back_seconds > allowed:
            late = f"{where}: selling again after {episode.back_seconds:.2f} s, with {allowed:.2f} s allowed"
            if starved := machine.starvation(*episode.outage):
                doubts.append(f"{late}, but {starved}")
            else:
                findings.append(Finding("late", late))
        # A call that outlasts the episode may have been hit by the next fault.
        failed = [call for call in episode.unknowns(calls) if call.ended < episode.ended]
        if episode.is_unnoticed and failed:
            first = failed[0]
            noticed = f"{where}: {len(failed)} calls failed, such as {first} {first.reply.get('detail', '')}"
            starved = machine.starvation(first.started, first.ended)
            # Starvation can make a call time out, but not fail at once.
            if starved and first.ended - first.started > STALL_SECONDS:
                doubts.append(f"{noticed}, but {starved}")
            else:
                findings.append(Finding("noticed", noticed))
    return findings, doubts
