"""The comparison with the peers: a sweep finds each contender's best concurrency, and then all take turns in rounds."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from . import targets
from .contenders import CONTENDERS
from .crowd import MOST_SECONDS, Figures
from .holds import Holds
from .lab import Lab, Sizes, opened
from .overload import shed
from .report import Findings
from .stack import BenchError
from .targets import Round
from .turns import Tuning, sell_paced, stampede

# Turns that are compared stand side by side, so that a slow spell of the machine hits both.
# Each is named with the contender whose server and tuning it uses.
TURNS = {
    "row lock": "row lock",
    "unit rows": "unit rows",
    "many activities": "many activities",
    "distant Postgres": "distant Postgres",
    "forwarded": "forwarded",
    "features": "features",
    "Doorbuster": "Doorbuster",
    "Redis script": "Redis script",
    "durable Redis script": "durable Redis script",
    "paced Doorbuster": "Doorbuster",
    "paced durable Redis": "durable Redis script",
    "batches": "batches",
    "Redis batches": "Redis batches",
    "paid": "paid",
    "Redis paid": "Redis paid",
    "few permits": "few permits",
    "overload": "few permits",
    "nginx": "nginx",
    "refusals": "refusals",
    "constant": "constant",
    "crowd": "refusals",
    "constant again": "constant",
    "fill": "Doorbuster",
}
# Those that are compared make the same number of orders, so that the times until all can be queried compare too.
TO_THE_COUNT = ("features", "Doorbuster", "Redis script", "batches", "Redis batches")
SHORT = ("forwarded", "paid", "Redis paid", "few permits")
# A long fill is slower than the sweep's short one, and a restart follows it.
FIRST_ALLOWANCE = 1.8


def sweep(lab: Lab, name: str) -> dict[Tuning, float]:
    """Tries each number of connections with the likeliest pool, and then the other pools with the best number."""
    contender, rates = CONTENDERS[name], dict[Tuning, float]()

    def attempt(tuning: Tuning) -> None:
        rates[tuning] = contender.play(lab, tuning, lab.sizes.sweep_seconds)["per_second"]
        pool = f", a pool of {tuning.pool}" if tuning.pool else ""
        print(
            f"sweep: {name:22}{rates[tuning]:9,.0f} a second, {tuning.connections} connections{pool}", file=sys.stderr
        )

    first, *others = contender.pools[: lab.sizes.pools]
    for connections in contender.connections(lab.sizes):
        attempt(Tuning(connections, first))
    for pool in others:
        attempt(replace(best(rates), pool=pool))
    return rates


def best(rates: dict[Tuning, float]) -> Tuning:
    return max(rates, key=rates.__getitem__)


def take_turn(lab: Lab, name: str, tuning: Tuning, so_far: Round) -> Round:
    contender = CONTENDERS[TURNS[name]]
    if name.startswith("paced"):
        with contender.start(lab, tuning.pool) as server:
            return {name: sell_paced(lab, server, tuning, so_far["Redis script"]["per_second"] / 2)}
    if name == "overload":
        with contender.start(lab, tuning.pool) as server:
            return {name: shed(lab, server, so_far["few permits"]["per_second"])}
    if name == "crowd":
        return {name: replace(contender, load=stampede).play(lab, tuning, MOST_SECONDS)}
    seconds = lab.sizes.short_seconds if name in SHORT else lab.sizes.seconds
    return {name: contender.play(lab, tuning, MOST_SECONDS if name in TO_THE_COUNT else seconds)}


def play_round(label: str, turns: list[Callable[[Round], Round]]) -> Round:
    played: Round = {}
    for turn in turns:
        for name, figures in turn(played).items():
            played[name] = rounded(figures)
            print(f"{label}: {name:22}{figures['per_second']:9,.0f} a second", file=sys.stderr)
    return played


def rounded(figures: Figures) -> Figures:
    return {name: round(figure, 4) for name, figure in figures.items()}


def play(binary: Path, peers: Path, sizes: Sizes, rows: list[str]) -> Findings:
    """If a round after the first fails, the findings have the rounds before it, and the error."""
    names = [name for name in TURNS if any(name in targets.ROWS[row] for row in rows)]
    long_turns = {"refusals": sizes.crowd, "crowd": sizes.crowd, "fill": sizes.holds}
    rounds: list[Round] = []
    failure = {}
    with opened(binary, peers, sizes, max(sizes.orders, *(long_turns.get(name, 0) for name in names))) as lab:
        sweeps = {name: sweep(lab, name) for name in dict.fromkeys(TURNS[name] for name in names)}
        tunings = {name: best(rates) for name, rates in sweeps.items()}
        turns: list[Callable[[Round], Round]]
        turns = [partial(take_turn, lab, name, tunings[TURNS[name]]) for name in names if name != "fill"]
        if "fill" in names:
            allowance = FIRST_ALLOWANCE * sizes.holds / max(sweeps["Doorbuster"].values())
            holds = Holds(lab, tunings["Doorbuster"], "expiry" in rows, allowance)
            turns.append(lambda _: holds.play())
        try:
            for number in range(1, sizes.rounds + 1):
                rounds.append(play_round(f"round {number} of {sizes.rounds}", turns))
        except (BenchError, OSError) as error:
            if not rounds:
                raise
            failure["error"] = f"round {len(rounds) + 1} failed: {error}"

    findings = targets.conclude(rounds, sizes, rows)
    tried = {
        name: [{**asdict(tuning), "per_second": round(rate)} for tuning, rate in rates.items()]
        for name, rates in sweeps.items()
    }
    findings.figures = {**failure, "cores": os.cpu_count(), "sizes": sizes, "tunings": tunings, "sweep": tried}
    findings.figures["rounds"] = rounds
    return findings
