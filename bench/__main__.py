"""Plays every scenario in interleaved rounds against one node, so that a noisy moment hits all of them alike.

Exit status: 0 if every target is met, 1 if one is missed, 2 if the run says nothing about speed.
"""

from __future__ import annotations

import argparse
import signal
import sys
from pathlib import Path

from . import door, losers, nodes, report, scale, webhooks
from .load import Buyers
from .scenarios import CONSTANT, SCENARIOS, Run
from .stack import BenchError, Stack, running


def play(stack: Stack, count: int, seconds: int) -> list[report.Round]:
    buyers = Buyers(stack.buyer_secret)
    # Nothing outruns the constant, so a warm-up with it tells how many requests to build, with room for noise.
    fastest = CONSTANT.play(Run(stack, buyers, 1, 10_000, "warm-up")).per_second
    supply = int(2 * fastest * seconds)

    rounds: list[report.Round] = []
    for number in range(1, count + 1):
        rounds.append({})
        for scenario in SCENARIOS:
            sample = scenario.play(Run(stack, buyers, seconds, supply, f"{scenario.name}-{number}"))
            rounds[-1][scenario.name] = sample
            print(f"round {number} of {count}: {scenario.name:14}{sample.per_second:9,.0f} a second", file=sys.stderr)
    return rounds


def measure(options: argparse.Namespace) -> tuple[list[report.Result], str]:
    binary = options.binary.resolve()
    if options.webhooks:
        findings = webhooks.play(binary, 1 if options.quick else 7)
        return findings.results, findings.as_json() if options.json else findings.as_text()
    if options.nodes:
        findings = nodes.play(binary, 1, 1) if options.quick else nodes.play(binary, 5, 3)
        return findings.results, findings.as_json() if options.json else findings.as_text()
    if options.door or options.losers:
        findings = door.play(binary, 1 if options.quick else 3) if options.door else losers.play(binary, options.buyers)
        return findings.results, findings.as_json() if options.json else findings.as_text()
    with running(binary) as stack:
        if options.scale:
            sizes = scale.play(stack, options.events)
            shown = report.scale_as_json(*sizes) if options.json else report.scale_as_text(*sizes)
            return report.scale_results(*sizes), shown
        rounds = play(stack, 3, 2) if options.quick else play(stack, 5, 5)
        return report.results(rounds), report.as_json(rounds) if options.json else report.as_text(rounds)


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="the doorbuster to measure")
    parser.add_argument("--quick", action="store_true", help="3 rounds of 2 s a scenario, not 5 of 5 s; else 1 round")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--scale", action="store_true", help="measure audit, export, orders and rebuild instead")
    instead.add_argument("--door", action="store_true", help="measure a flood, an overload and a frozen Redis instead")
    instead.add_argument("--losers", action="store_true", help="measure memory as losing buyers pile up instead")
    instead.add_argument("--webhooks", action="store_true", help="measure a rush with a hanging webhook instead")
    instead.add_argument("--nodes", action="store_true", help="measure a node that is not the owner instead")
    parser.add_argument("--buyers", type=int, default=1_000_000, help="the smaller crowd for --losers (1,000,000)")
    parser.add_argument("--events", type=int, default=100_000, help="the smaller size for --scale (100,000)")
    parser.add_argument("--json", action="store_true", help="print the results and every round as JSON")
    options = parser.parse_args()
    if min(options.events, options.buyers) < 1:
        parser.error("--events and --buyers must be at least 1")

    # Unwinding stops the node and removes its folder.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        results, shown = measure(options)
    except (BenchError, OSError, KeyboardInterrupt) as error:
        print(f"bench: {str(error) or 'interrupted'}", file=sys.stderr)
        return 2
    print(shown)
    return 0 if all(result.met for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
