"""Measures a node's memory after a crowd of distinct buyers has lost, and after ten times as many have.

The activity has the default limit for each buyer, and every answer is checked.
"""

from __future__ import annotations

import sys
import time
from pathlib import Path

from .load import Buyers, wrk
from .report import Findings, Result
from .scale import GROWTH, memory_mib
from .scenarios import Run
from .stack import BenchError, running

SCRIPT = Path(__file__).with_name("losers.lua")
CONNECTIONS = 64
MOST_SECONDS = 1_800
MOST_GROWTH_MB = 100


def lose(run: Run, prefix: str, count: int) -> float:
    """The node's resident megabytes once `count` more buyers have been refused."""
    # Anyone could read the key on wrk's command line.
    key_file = run.stack.data_dir.with_name("shop-key")
    key_file.touch(0o600)
    key_file.write_text(run.stack.shop_key)
    start = time.monotonic()
    output = wrk(f"{run.stack.url}{run.path}/reservations", SCRIPT, MOST_SECONDS, CONNECTIONS, key_file, prefix, count)
    if "all refused" not in output:
        raise BenchError(f"wrk ran out of time before {count} answers")
    megabytes = memory_mib(run.stack.pid, "VmRSS") * 2**20 / 1e6
    print(f"{count:,} buyers lost in {time.monotonic() - start:.0f} s", file=sys.stderr)
    run.expect_sold_out()
    return round(megabytes, 1)


def play(binary: Path, few: int) -> Findings:
    with running(binary) as stack:
        run = Run(stack, Buyers(stack.buyer_secret), MOST_SECONDS, 0, "losers")
        run.sell_out()
        before, after = lose(run, "early", few), lose(run, "later", (GROWTH - 1) * few)
    findings = Findings(figures={"buyers": [few, GROWTH * few], "resident_mb": [before, after]})
    growth = round(after - before, 1)
    result = Result("losers", growth, MOST_GROWTH_MB, growth <= MOST_GROWTH_MB)
    findings.add(result, f"{growth:+.1f} MB, target at most {MOST_GROWTH_MB}")
    findings.note(f"{before} MB resident after {few:,} buyers, {after} MB after {GROWTH * few:,}")
    return findings
