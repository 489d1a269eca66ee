"""Measures how fast a node that does not own an activity refuses its buyers, and what that costs the owner.

Two nodes share a Postgres and a Redis. Each owns one activity, so that neither has cause to hand one to the other.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from .door import STOCK, warmed_up
from .load import prepared, send
from .report import Findings, Result
from .scenarios import Run
from .stack import BenchError, Stack, joined, running

MOST_OWNER_COST = 0.2


@dataclass(frozen=True)
class Turn:
    """One load on one of the nodes. CPU times are per request, and include whatever else a process did meanwhile."""

    per_second: float
    p99_ms: float
    owner_cpu_us: float
    other_cpu_us: float
    postgres_cpu_us: float


@dataclass(frozen=True)
class Sale:
    """An activity, as its owner serves it, and the node that does not own it."""

    run: Run
    other: Stack

    def load(self, node: Stack, requests: Path) -> Turn:
        self.run.stack.expect_owner(self.run.activity)
        before = self.run.stack.cpu(), self.other.cpu()
        load = send(node.url, requests, self.run.seconds, 409)
        owner, other = self.run.stack.cpu().since(before[0]), self.other.cpu().since(before[1])
        self.run.stack.expect_owner(self.run.activity)
        if load.sent > self.run.supply:
            raise BenchError(f"{self.run.activity} used up its {self.run.supply} buyers, so some came twice")
        seconds = owner.server, other.server, owner.postgres + other.postgres
        cpu = (round(each * 1e6 / load.answered, 2) for each in seconds)
        return Turn(round(load.per_second), load.p99_micros / 1000, *cpu)


def refuse(sale: Sale) -> dict[str, Turn]:
    """The same buyers come to both nodes, and are new to each: a refusal leaves nothing behind at the other."""
    with prepared(sale.run.reservations(), sale.run.supply) as file:
        direct, elsewhere = (sale.load(node, file) for node in (sale.run.stack, sale.other))
    replace(sale.run, stack=sale.other).expect_sold_out()
    return {"refused by the owner": direct, "refused elsewhere": elsewhere}


def conclude(rounds: list[dict[str, Turn]]) -> Findings:
    def middle(name: str, figure: str) -> float:
        return float(median(getattr(each[name], figure) for each in rounds))

    def against_direct(figure: str) -> float:
        return middle("refused elsewhere", figure) / middle("refused by the owner", figure)

    findings = Findings(figures={"rounds": rounds})
    findings.add_share("other's rate", against_direct("per_second"), 0.6, "of the owner's rate of refusals")
    cost = against_direct("owner_cpu_us")
    result = Result("owner's cost", round(cost, 4), MOST_OWNER_COST, cost < MOST_OWNER_COST)
    findings.add(result, f"{cost:6.1%} of the CPU time of a direct refusal, target under {MOST_OWNER_COST:.0%}")
    findings.note(f"medians of {len(rounds)} rounds, with CPU time per request:")
    for name in rounds[0]:
        owner, other, postgres = (middle(name, f"{process}_cpu_us") for process in ("owner", "other", "postgres"))
        costs = f"owner {owner:.1f} µs, other node {other:.1f} µs, Postgres {postgres:.1f} µs"
        findings.note(f"{name:22}{middle(name, 'per_second'):8,.0f} a second; {costs}")
    return findings


def play(binary: Path, count: int, seconds: int) -> Findings:
    rounds = []
    with running(binary) as first, joined(first) as second:
        run = warmed_up(first)
        run = replace(run, seconds=seconds, supply=run.supply * seconds // run.seconds)
        gone = Sale(replace(run, activity="gone"), second)
        gone.run.sell_out()
        replace(run, stack=second, activity="idle").open_sale(STOCK)
        for number in range(1, count + 1):
            turns = refuse(gone)
            rounds.append(turns)
            rates = ", ".join(f"{turn.per_second:,.0f} {name}" for name, turn in turns.items())
            print(f"round {number} of {count}, a second: {rates}", file=sys.stderr)
    return conclude(rounds)
