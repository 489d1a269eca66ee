"""Measures the front door under a flood, under overload, and with Redis frozen.

wrk is a closed loop: a connection sends nothing while it waits for an answer. For an overload it gets many connections
that pause between requests, for as long as makes them ask for twice the peak. The node as shipped is short of CPU, and
slows its clients down, so less is sent than they want to send. overload.py measures a node that sheds instead.
"""

from __future__ import annotations

import json
import resource
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TypeVar

from .load import Buyers, Load, prepared, send, signed
from .report import Findings
from .scenarios import BASKET, Run
from .stack import BenchError, Stack, running

SECONDS = 2
STOCK = 1_000_000_000
# An answer that takes longer than this is no real answer.
PATIENCE_SECONDS = 2
FLOOD_SECONDS = 6
FLOOD_LIMITS = {"buyer": {"per_second": 5, "burst": 10}, "activity": {"per_second": 500, "burst": 500}}
GOOD_BUYERS_PER_SECOND = 200
IN_FLIGHT = 256
OVERLOAD_CONNECTIONS = 1_024
# Answers take time too, so connections are paced for a little more than twice the peak.
PACE = 2.3
CONFIRMS = 100
FAR_LIMIT = {"activity": {"per_second": 1_000_000, "burst": 1_000_000}}
# Time for the node to trust Redis again, so that a normal round is not a second frozen one.
THAW_SECONDS = 3

T = TypeVar("T")


def meanwhile(
    stack: Stack, path: str, seconds: float, load: Callable[[], T], count: int, call: Callable[[int], int]
) -> tuple[T, Counter[str]]:
    """Makes `count` calls at even times during the load, whatever became of those before, and tallies the outcomes."""

    def attempt(number: int, due: float) -> str:
        try:
            status = call(number)
        except OSError:
            return "no answer"
        return str(status) if time.monotonic() - due <= PATIENCE_SECONDS else "late"

    with ThreadPoolExecutor(128) as pool:
        seq = stack.expect(200, path)["seq"]
        loading = pool.submit(load)
        while not loading.done() and stack.expect(200, path)["seq"] == seq:
            time.sleep(0.01)
        start = time.monotonic()
        calls: list[Future[str]] = []
        for number in range(count):
            # The end is left free, so that every call is made under load.
            due = start + number * max(seconds - 0.5, seconds / 2) / count
            time.sleep(max(0, due - time.monotonic()))
            calls.append(pool.submit(attempt, number, due))
        return loading.result(), Counter(each.result() for each in calls)


def flood(run: Run, findings: Findings) -> None:
    """One buyer asks as fast as wrk can, while others ask once each, on a new connection and from the same address."""
    run.open_sale(STOCK, rate_limits=FLOOD_LIMITS, limit_per_buyer=None)
    # The activity's bucket starts empty.
    time.sleep(1)
    path, count = f"{run.path}/reservations", int(GOOD_BUYERS_PER_SECOND * (run.seconds - 0.5))
    # Without an idempotency key, each of the flooder's requests is a new attempt.
    request = signed("POST", path, json.dumps(BASKET), run.buyers.token("flooder"))
    with prepared(iter([request]), 1) as file:
        load, outcomes = meanwhile(
            run.stack,
            run.path,
            run.seconds,
            lambda: send(run.stack.url, file, run.seconds, 201, refusal=429),
            count,
            lambda number: run.stack.call(path, BASKET, run.buyers.token(f"good-{number}"))[0],
        )
    run.expect_units("held", outcomes["201"] + load.answered - load.refused, count + load.sent - load.refused)
    if load.per_second < 2 * FLOOD_LIMITS["activity"]["per_second"]:
        raise BenchError(f"{load.per_second:.0f} requests a second are no flood for this activity's limit")
    findings.figures["flood"] = {"flooder": load, "buyers": dict(outcomes)}
    findings.add_share("flood", outcomes["201"] / count, 0.99, f"of {count:,} buyers got a hold in time")
    findings.note(f"the flooder sent {load.per_second:,.0f} a second, and {load.refused / load.answered:.1%} got 429")
    run.stack.catch_up(run.activity)


def checked(run: Run, load: Load) -> Load:
    if load.sent > run.supply:
        raise BenchError(f"{run.activity} used up its {run.supply} buyers, so some came twice")
    run.stack.catch_up(run.activity)
    run.expect_units("held", load.answered - load.refused, load.sent - load.refused + CONFIRMS)
    print(f"{run.activity:14}{load.successes_per_second:9,.0f} holds a second", file=sys.stderr)
    return load


def rush(run: Run, connections: int = IN_FLIGHT, frozen: bool = False, **settings: object) -> Load:
    run.open_sale(STOCK, **settings)
    with prepared(run.reservations(), run.supply) as file, run.stack.redis_frozen() if frozen else nullcontext():
        load = send(run.stack.url, file, run.seconds, 201, connections, refusal=429 if settings else 503)
    return checked(run, load)


def payers(stack: Stack, buyers: Buyers, activity_path: str, count: int) -> Callable[[int], int]:
    """Makes `count` holds. The function that this gives confirms one by its number, and returns the status."""
    path = f"{activity_path}/reservations"
    holds = [stack.expect(201, path, BASKET, buyers.token(f"payer-{n}"))["id"] for n in range(count)]
    return lambda n: stack.call(f"{path}/{holds[n]}/confirm", {"payment_ref": holds[n]}, stack.shop_key)[0]


def pause_for(connections: int, peak: float) -> int:
    """The milliseconds between a connection's requests that make an overload."""
    return max(1, int(1000 * connections / (PACE * peak)))


def overloaded(run: Run, peak: float) -> tuple[Load, Counter[str]]:
    run.open_sale(STOCK)
    confirm, pause = payers(run.stack, run.buyers, run.path, CONFIRMS), pause_for(OVERLOAD_CONNECTIONS, peak)
    with prepared(run.reservations(), run.supply) as file:
        load, outcomes = meanwhile(
            run.stack,
            run.path,
            run.seconds,
            lambda: send(run.stack.url, file, run.seconds, 201, OVERLOAD_CONNECTIONS, refusal=503, pause=pause),
            CONFIRMS,
            confirm,
        )
    run.expect_units("sold", outcomes["200"], CONFIRMS)
    return checked(run, load), outcomes


def queueing(run: Run, rounds: int, findings: Findings) -> None:
    """The peak is the better of two loads that fit in flight."""
    peaks, loads, confirms = [], [], Counter[str]()
    for number in range(1, rounds + 1):
        fitting = [rush(replace(run, activity=f"peak{n}-{number}"), n) for n in (IN_FLIGHT // 2, IN_FLIGHT)]
        peaks.append(max(load.successes_per_second for load in fitting))
        load, outcomes = overloaded(replace(run, activity=f"overload-{number}"), peaks[-1])
        loads.append(load)
        confirms += outcomes
    kept = median(load.successes_per_second / peak for load, peak in zip(loads, peaks))
    offered = median(load.per_second / peak for load, peak in zip(loads, peaks))
    shed = median(load.refused / load.answered for load in loads)
    findings.figures["queueing"] = {"peaks": peaks, "loads": loads, "offered": offered, "confirms": dict(confirms)}
    findings.add_share("queueing", kept, 0.80, f"of the peak of {median(peaks):,.0f} holds a second")
    findings.note(f"{offered:.2f} times the peak was sent, and {shed:.0%} got 503")
    count = rounds * CONFIRMS
    findings.add_share("confirms", confirms["200"] / count, 1, f"of {count} succeeded in time, at the first try")


def frozen_redis(run: Run, rounds: int, findings: Findings) -> None:
    """Redis stops just before the load starts, so the time that the node takes to notice counts."""
    pairs = []
    for number in range(1, rounds + 1):
        if number > 1:
            time.sleep(THAW_SECONDS)
        normal = rush(replace(run, activity=f"normal-{number}"), rate_limits=FAR_LIMIT)
        pairs.append((normal, rush(replace(run, activity=f"frozen-{number}"), frozen=True, rate_limits=FAR_LIMIT)))
    kept = median(frozen.successes_per_second / normal.successes_per_second for normal, frozen in pairs)
    usual = median(normal.successes_per_second for normal, _ in pairs)
    findings.figures["frozen_redis"] = [{"normal": normal, "frozen": frozen} for normal, frozen in pairs]
    findings.add_share("frozen Redis", kept, 0.90, f"of the normal {usual:,.0f} holds a second")


def warmed_up(stack: Stack) -> Run:
    """Nothing outruns the constant, so it tells how many requests to build."""
    buyers = Buyers(stack.buyer_secret)
    with prepared(iter(lambda: buyers.request("GET", "/healthz", ""), None), 10_000) as file:
        fastest = send(stack.url, file, 1, 200).per_second
    return Run(stack, buyers, SECONDS, int(1.5 * SECONDS * fastest), "warm-up")


def play(binary: Path, rounds: int) -> Findings:
    # wrk inherits the limit on open files, which is often 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, max(soft, 2 * OVERLOAD_CONNECTIONS)), hard))
    findings = Findings()
    with running(binary) as stack:
        run = warmed_up(stack)
        flood(replace(run, activity="flood", seconds=FLOOD_SECONDS), findings)
        frozen_redis(run, rounds, findings)
        queueing(run, rounds, findings)
    return findings
