"""Judges how soon service came back, and tells a slow failover from a machine that had no time for it."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .history import Call, Finding

PROMISED_SECONDS = 5.0
# No load on the machine excuses an outage as long as this.
GIVE_UP_SECONDS = 20.0
SAMPLE_SECONDS = 0.05
# A gap between samples that shows that the harness, and with it every link, stood still.
STALL_SECONDS = 0.3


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

    @property
    def back_seconds(self) -> float:
        return self.outage[1] - self.outage[0] if self.outage else 0.0

    def unknowns(self, calls: list[Call]) -> list[Call]:
        return [call for call in calls if self.started <= call.started < self.ended and call.outcome == "unknown"]


class Machine:
    """Samples of how many other threads were running, or waiting for a core or a disk."""

    def __init__(self) -> None:
        self.cores = len(os.sched_getaffinity(0))
        self.samples: list[tuple[float, int]] = []

    async def watch(self, now: Callable[[], float]) -> None:
        while True:
            lines = Path("/proc/stat").read_text().splitlines()
            self.samples.append((now(), sum(int(line.split()[1]) for line in lines if line.startswith("procs_")) - 1))
            await asyncio.sleep(SAMPLE_SECONDS)

    def starvation(self, start: float, end: float) -> str | None:
        spans = [
            (later - at, threads)
            for (at, threads), (later, _) in zip(self.samples, self.samples[1:])
            if later >= start and at <= end
        ]
        if not spans:
            return None
        stall, load = max(gap for gap, _ in spans), sum(threads for _, threads in spans) / len(spans)
        if stall > STALL_SECONDS:
            return f"the harness itself stood still for {stall:.1f} s"
        return f"{load:.1f} threads wanted {self.cores} cores" if load > self.cores else None


def judge(
    episodes: list[Episode], calls: list[Call], machine: Machine, replay_seconds: float
) -> tuple[list[Finding], list[str]]:
    """The findings, and the misses that a starved machine may be to blame for."""
    findings, doubts, allowed = [], [], PROMISED_SECONDS + replay_seconds
    for episode in episodes:
        where = f"{episode.fault} at {episode.started:.1f} s"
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
