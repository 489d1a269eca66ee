"""Measures what reads a whole stream, on one activity and then on another ten times its size.

Each command's output is checked against the number of events, so a fast short answer never counts.
"""

from __future__ import annotations

import json
import re
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from .load import Buyers, send_until
from .scenarios import Run
from .stack import BenchError, Stack

GROWTH = 10
ROUNDS = 3
# wrk holds a whole batch of requests in memory.
BATCH = 100_000


@dataclass(frozen=True)
class Cost:
    """What one command took: the server's peak memory above its level at the start, and the command's own peak."""

    seconds: float
    server_growth_mib: float
    command_peak_mib: float

    @property
    def mib(self) -> float:
        return self.server_growth_mib + self.command_peak_mib

    @staticmethod
    def of(rounds: list[Cost]) -> Cost:
        """The median time and the most memory: an allocator that keeps its pages grows only in the first round."""
        memory = max(each.server_growth_mib for each in rounds), max(each.command_peak_mib for each in rounds)
        return Cost(median(each.seconds for each in rounds), *memory)


@dataclass(frozen=True)
class Size:
    events: int
    costs: dict[str, Cost]


def memory_mib(pid: int, figure: str = "VmHWM") -> float:
    """A figure of proc(5), by default the most that a process has had resident; or 0 once it has ended."""
    with suppress(OSError):
        if found := re.search(rf"{figure}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1]) / 1024
    return 0


def timed(stack: Stack, command: list[str], stdout: int) -> tuple[Cost, bytes]:
    # This sets the peak back to the present level; see proc(5).
    Path(f"/proc/{stack.pid}/clear_refs").write_text("5")
    level, peaks, ended = memory_mib(stack.pid), [0.0], threading.Event()

    # The peak that `wait4` reports would include this script's own memory, which a child has until it execs.
    def watch(pid: int) -> None:
        while not ended.is_set():
            peaks.append(memory_mib(pid))
            ended.wait(0.01)

    start = time.perf_counter()
    with subprocess.Popen(command, env=stack.client_env, stdout=stdout, stderr=subprocess.PIPE) as process:
        threading.Thread(target=watch, args=[process.pid], daemon=True).start()
        output, errors = process.communicate()
    seconds = time.perf_counter() - start
    ended.set()
    if process.returncode != 0:
        said = (errors + (output or b"")).decode().strip()
        raise BenchError(f"{' '.join(command)} ended with status {process.returncode}: {said}")
    return Cost(round(seconds, 4), round(max(0, memory_mib(stack.pid) - level), 1), round(max(peaks), 1)), output


def listing(stack: Stack, command: str, activity: str, lines: int) -> Cost:
    with subprocess.Popen(["wc", "-l"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as counter:
        assert counter.stdin is not None
        cost, _ = timed(stack, [str(stack.binary), command, activity], counter.stdin.fileno())
        counted = int(counter.communicate()[0])
    if counted != lines:
        raise BenchError(f"{command} {activity} wrote {counted} lines, not {lines}")
    return cost


def audit(stack: Stack, activity: str, events: int) -> Cost:
    cost, output = timed(stack, [str(stack.binary), "audit", activity, "--json"], subprocess.PIPE)
    if (verdict := json.loads(output))["seq"] != events or not verdict["ok"]:
        raise BenchError(f"{activity} has {events} events, but its audit says {verdict}")
    return cost


def copy(stack: Stack, activity: str, events: int) -> Cost:
    """The yardstick: the log's stored rows in order, in COPY's default text format."""
    stored = f"doorbuster.commits WHERE stream = (SELECT stream FROM doorbuster.streams WHERE activity = '{activity}')"
    rows = f"SELECT * FROM {stored} ORDER BY last_seq"
    cost, output = timed(stack, [*stack.psql(), "-c", f"\\copy ({rows}) TO '/dev/null'"], subprocess.PIPE)
    count = f"SELECT 'COPY ' || count(*) FROM {stored} HAVING sum(cardinality(types)) = {events}"
    if output != subprocess.run([*stack.psql(), "-Atc", count], capture_output=True, check=True).stdout:
        raise BenchError(f"{activity} has {events} events, but psql says {output.decode()}")
    return cost


def fill(run: Run, reservations: int) -> int:
    """Makes an activity with a few more than this many reservations, and returns its number of events."""
    run.open_sale(stock=1_000_000_000)
    for done in range(0, reservations, BATCH):
        send_until(run.stack.url, run.reservations(), min(BATCH, reservations - done), 201)
    run.stack.catch_up(run.activity)
    return int(run.stack.expect(200, run.path)["seq"])


def measure(stack: Stack, buyers: Buyers, reservations: int) -> Size:
    activity = f"scale-{reservations}"
    print(f"{activity}: filling", file=sys.stderr)
    events = fill(Run(stack, buyers, 0, 0, activity), reservations)
    # The listings go first, so that they cannot hide in memory that an audit or a rebuild has freed.
    # The CSV has a header, and a row for every event but the first.
    jobs: dict[str, Callable[[], Cost]] = {
        "export": lambda: listing(stack, "export", activity, events),
        "orders": lambda: listing(stack, "orders", activity, events),
        "copy": lambda: copy(stack, activity, events),
        "audit": lambda: audit(stack, activity, events),
    }
    costs = {}
    for name, job in jobs.items():
        costs[name] = Cost.of([job() for _ in range(ROUNDS)])
        print(f"{activity}: {name:8}{costs[name].seconds:8.2f} s", file=sys.stderr)
    # Once only: it takes longer than all the rest.
    costs["rebuild"], _ = timed(stack, [str(stack.binary), "rebuild", activity], subprocess.PIPE)
    stack.catch_up(activity)
    audit(stack, activity, events)
    return Size(events, costs)


def play(stack: Stack, smaller: int) -> tuple[Size, Size]:
    buyers = Buyers(stack.buyer_secret)
    return measure(stack, buyers, smaller), measure(stack, buyers, GROWTH * smaller)
