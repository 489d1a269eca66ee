"""Runs a sale on several nodes under faults, on loopback, and checks every answer against the log.

Exit status: 0 with no findings, 1 with some, 2 if it could not run.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import resource
import secrets
import signal
import sys
import traceback
from pathlib import Path

from .faults import FAULTS
from .host import ChaosError
from .report import Report
from .run import Plan, run

# The history is held in memory, and replays grow with the log.
MOST_SECONDS = 1_800


def parse() -> tuple[Plan, bool]:
    parser = argparse.ArgumentParser(prog="scripts/chaos", description=__doc__, allow_abbrev=False)
    parser.add_argument("--binary", type=Path, required=True, help="the doorbuster to test (a new debug build)")
    parser.add_argument("--seconds", type=int, default=60, help="no fault begins after this long (60)")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="for faults and buyers (random)")
    parser.add_argument("--nodes", type=int, choices=(2, 3), default=3, help="how many nodes (3)")
    parser.add_argument("--faults", default=",".join(FAULTS), help=f"some of {', '.join(FAULTS)}, with commas (all)")
    parser.add_argument("--json", action="store_true", help="print the report as JSON")
    options = parser.parse_args()
    faults = list(dict.fromkeys(name.strip() for name in options.faults.split(",")))
    if unknown := [name for name in faults if name not in FAULTS]:
        parser.error(f"there is no fault {unknown[0]!r}; there are {', '.join(FAULTS)}")
    if not 2 <= options.seconds <= MOST_SECONDS:
        parser.error(f"--seconds must be from 2 to {MOST_SECONDS}")
    if not (options.binary.is_file() and os.access(options.binary, os.X_OK)):
        parser.error(f"--binary: {options.binary} is not a program")
    if sys.platform != "linux":
        parser.error("the harness needs Linux")
    return Plan(options.binary.resolve(), options.seconds, options.seed, options.nodes, faults), options.json


async def run_until_signalled(plan: Plan) -> Report:
    running = asyncio.create_task(run(plan))
    for stop in (signal.SIGINT, signal.SIGTERM):
        # Unwinding ends the servers and removes their folder.
        asyncio.get_running_loop().add_signal_handler(stop, running.cancel)
    return await running


def main() -> int:
    plan, as_json = parse()
    # In an outage every waiting call has a connection, and two more if it is forwarded.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    print(f"seed {plan.seed}", file=sys.stderr)
    try:
        report = asyncio.run(run_until_signalled(plan))
    except (ChaosError, OSError, asyncio.CancelledError) as error:
        print(f"chaos: {str(error) or 'interrupted'}", file=sys.stderr)
        return 2
    except Exception:
        # Python's own status for this is 1, which would read as a finding.
        traceback.print_exc()
        return 2
    print(report.as_json() if as_json else report.as_text())
    return 1 if report.findings else 0


if __name__ == "__main__":
    sys.exit(main())
