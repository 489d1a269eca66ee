"""Measures a large draw's memory and time on a new node, and then the rate of entries against that of reservations.

The draw goes first, so that its entries cannot hide in memory that something else has freed. The node's fixed costs
under load count against them too, so a small draw misses the target for memory.
"""

from __future__ import annotations

import json
import sys
import time
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from statistics import median

from .crowd import MOST_SECONDS, Crowd, Tally, gathered
from .load import CONNECTIONS, Buyers
from .report import Findings, Result
from .scale import memory_mib
from .scenarios import BASKET, Run
from .stack import BenchError, running

UNITS = 1_000
ROUND_SECONDS = 2
# No hold ends during the run, so no alternate is served.
HOLD_SECONDS = 3_600
POLL_SECONDS = 0.005
PATIENCE_SECONDS = 120
MOST_BYTES = 200
MOST_TIME_SHARE = 0.1
LEAST_RATE_SHARE = 0.7


@dataclass(frozen=True)
class Draw:
    """The bytes are the node's growth for each entry: once it is idle after the draw, and at its highest."""

    entries: int
    units: int
    entering_seconds: float
    drawing_seconds: float
    resting_bytes: float
    peak_bytes: float


def from_now(days: int) -> str:
    return (datetime.now(timezone.utc) + timedelta(days)).isoformat()


def rush(run: Run, crowd: Crowd, route: str) -> Tally:
    tally = crowd.rush(run.stack.url, [f"POST {run.path}/{route} HTTP/1.1"], CONNECTIONS, run.supply, run.seconds)
    tally.expect({201: tally.answered})
    print(f"{run.activity:16}{tally.answered:10,} {route} in {tally.seconds:.2f} s", file=sys.stderr)
    return tally


def enter(run: Run, crowd: Crowd, units: int) -> Tally:
    run.open_sale(units, admission="draw", opens_at=from_now(days=1), hold_seconds=HOLD_SECONDS)
    tally = rush(run, crowd, "entries")
    if (waiting := run.stack.expect(200, run.path)["line"]["waiting"]) != tally.answered:
        raise BenchError(f"{run.activity} took {tally.answered} entries, but has {waiting} waiting")
    return tally


def reserve(run: Run, crowd: Crowd) -> Tally:
    run.open_sale(1_000_000_000, hold_seconds=HOLD_SECONDS)
    tally = rush(run, crowd, "reservations")
    run.expect_units("held", tally.answered, tally.answered)
    return tally


def open_draw(run: Run, units: int) -> float:
    """The seconds from asking for the opening until the status, which shows only what is stored, has all units held."""
    start = time.monotonic()
    status, answer = run.stack.call(run.path, {"opens_at": from_now(days=0)}, method="PATCH")
    if status != 200:
        raise BenchError(f"opening {run.activity} answered {status}: {answer}")
    while (held := run.stack.expect(200, run.path)["items"][0]["held"]) < units:
        if time.monotonic() - start > PATIENCE_SECONDS:
            raise BenchError(f"{held} of {units} units are held {PATIENCE_SECONDS} s after the opening")
        time.sleep(POLL_SECONDS)
    return time.monotonic() - start


def check_winners(run: Run, units: int) -> None:
    ranks, served, cursor = [], [], "0"
    while cursor:
        page = run.stack.expect(200, f"{run.path}/draw?limit=10000&cursor={cursor}")
        ranks += [entry["rank"] for entry in page["entries"]]
        served += [entry["rank"] for entry in page["entries"] if entry["status"] == "served"]
        cursor = page["next_cursor"]
    if None in ranks or sorted(ranks) != list(range(1, run.supply + 1)):
        raise BenchError(f"the record's {len(ranks)} entries do not have the ranks from 1 to {run.supply}")
    if sorted(served) != list(range(1, units + 1)):
        raise BenchError(f"the {len(served)} entries that were served are not ranks 1 to {units}")
    run.expect_units("held", units, units)


def draw(run: Run, crowd: Crowd) -> Draw:
    units, level = min(UNITS, run.supply), memory_mib(run.stack.pid, "VmRSS")
    entering = enter(run, crowd, units)
    entering.expect({201: run.supply})
    # The projections may still be busy with the entries, as they would be after a last-minute crowd.
    seconds = open_draw(run, units)
    print(f"{run.activity:16}{units:10,} units held in {seconds:.2f} s", file=sys.stderr)
    run.stack.catch_up(run.activity)
    resting, peak = ((memory_mib(run.stack.pid, it) - level) * 2**20 / run.supply for it in ("VmRSS", "VmHWM"))
    check_winners(run, units)
    return Draw(run.supply, units, entering.seconds, seconds, resting, peak)


def rates(run: Run, crowd: Crowd, number: int) -> dict[str, float]:
    """The two take turns to go first, since the log grows from one rush to the next."""
    found = {}
    for name in ("entries", "reservations") if number % 2 else ("reservations", "entries"):
        turn = replace(run, activity=f"{name}-{number}", seconds=ROUND_SECONDS)
        tally = enter(turn, crowd, UNITS) if name == "entries" else reserve(turn, crowd)
        found[name] = tally.answered / tally.seconds
        run.stack.catch_up(turn.activity)
    return found


def judged(drawn: Draw, pairs: list[dict[str, float]]) -> Findings:
    findings = Findings(figures={"draw": drawn, "per_second": pairs})
    each, share = drawn.resting_bytes, drawn.drawing_seconds / drawn.entering_seconds
    memory = Result("line memory", round(each, 1), MOST_BYTES, each <= MOST_BYTES)
    findings.add(memory, f"{each:6.0f} bytes for each of {drawn.entries:,} entries, target at most {MOST_BYTES}")
    findings.note(f"{drawn.peak_bytes:6.0f} at the peak")
    speed = Result("draw time", round(share, 4), MOST_TIME_SHARE, share < MOST_TIME_SHARE)
    findings.add(speed, f"{share:6.1%} of the entries' {drawn.entering_seconds:.1f} s, target under {speed.target:.0%}")
    findings.note(f"{drawn.drawing_seconds:6.2f} s until ranks 1 to {drawn.units:,} had their holds")
    kept = median(pair["entries"] / pair["reservations"] for pair in pairs)
    usual = median(pair["reservations"] for pair in pairs)
    findings.add_share("entry rate", kept, LEAST_RATE_SHARE, f"of {usual:,.0f} reservations a second")
    return findings


def play(binary: Path, entries: int, rounds: int) -> Findings:
    with running(binary) as stack:
        run, body = Run(stack, Buyers(stack.buyer_secret), MOST_SECONDS, entries, "draw"), json.dumps(BASKET)
        with gathered(lambda: run.buyers.request("POST", f"{run.path}/entries", body), entries) as crowd:
            return judged(draw(run, crowd), [rates(run, crowd, number) for number in range(1, rounds + 1)])
