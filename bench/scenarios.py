"""What is measured. Each scenario checks its answers and their effect, so a fast wrong answer never counts."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Callable

from .load import Buyers, Load, prepared, send
from .stack import BenchError, Cpu, Stack

BASKET = {"lines": [{"item": "hot"}]}


@dataclass(frozen=True)
class Sample:
    """One scenario's figures in one round. CPU times are per request."""

    per_second: float
    p50_ms: float
    p99_ms: float
    server_cpu_us: float
    postgres_cpu_us: float
    # Both processes together, from the end of the load until the projections have caught up.
    deferred_cpu_us: float

    @staticmethod
    def of(load: Load, during: Cpu, after: Cpu) -> Sample:
        def each(seconds: float) -> float:
            return round(seconds * 1e6 / load.answered, 1)

        cpu = each(during.server), each(during.postgres), each(after.server + after.postgres)
        return Sample(round(load.per_second), load.p50_micros / 1000, load.p99_micros / 1000, *cpu)


@dataclass(frozen=True)
class Run:
    """One scenario's turn: for how long, with how many requests ready, and on which new activity."""

    stack: Stack
    buyers: Buyers
    seconds: int
    supply: int
    activity: str

    @property
    def path(self) -> str:
        return f"/v1/activities/{self.activity}"

    def open_sale(self, stock: int, **settings: object) -> None:
        items = [{"id": "hot", "price": 9900, "stock": stock}]
        sale = {"id": self.activity, "currency": "USD", "items": items, "limit_per_buyer": 1, **settings}
        self.stack.expect(201, "/v1/activities", sale)

    def sell_out(self) -> None:
        self.open_sale(stock=1)
        path = f"{self.path}/reservations"
        hold = self.stack.expect(201, path, BASKET, self.buyers.token("winner"))
        self.stack.expect(200, f"{path}/{hold['id']}/confirm", {"payment_ref": self.activity})

    def expect_sold_out(self) -> None:
        code = self.stack.expect(409, f"{self.path}/reservations", BASKET, self.buyers.token("loser"))["code"]
        if code != "sold_out":
            raise BenchError(f"{self.activity} refuses with {code}, not sold_out")
        self.expect_units("sold", 1, 1)

    def expect_units(self, state: str, least: int, most: int) -> None:
        units = self.stack.expect(200, self.path)["items"][0][state]
        if not least <= units <= most:
            raise BenchError(f"{self.activity} has {units} units {state}, but its answers allow {least} to {most}")

    def measure(self, requests: Iterator[bytes], status: int, settle: Callable[[], None]) -> tuple[Load, Sample]:
        with prepared(requests, self.supply) as file:
            start = self.stack.cpu()
            load = send(self.stack.url, file, self.seconds, status)
            end = self.stack.cpu()
        settle()
        return load, Sample.of(load, end.since(start), self.stack.cpu().since(end))

    def reservations(self) -> Iterator[bytes]:
        path, body = f"{self.path}/reservations", json.dumps(BASKET)
        return iter(lambda: self.buyers.request("POST", path, body), None)

    def rush(self, status: int) -> tuple[Load, Sample]:
        """New buyers each ask for one unit, and must all get `status`."""
        load, sample = self.measure(self.reservations(), status, lambda: self.stack.catch_up(self.activity))
        if load.sent > self.supply:
            raise BenchError(f"{self.activity} used up its {self.supply} buyers, so some came twice")
        return load, sample


def constant(run: Run) -> Sample:
    """A fixed reply: what the machine, wrk and the HTTP server can do at best."""
    requests = iter(lambda: run.buyers.request("GET", "/healthz", ""), None)
    return run.measure(requests, 200, lambda: None)[1]


def reservations(run: Run) -> Sample:
    """Every buyer wins a unit of the same item, and is answered after the commit."""
    run.open_sale(stock=1_000_000_000)
    load, sample = run.rush(201)
    run.expect_units("held", load.answered, load.sent)
    return sample


def refusals(run: Run) -> Sample:
    """The only unit is paid for, and every buyer is told so."""
    run.sell_out()
    _, sample = run.rush(409)
    run.expect_sold_out()
    return sample


@dataclass(frozen=True)
class Scenario:
    name: str
    play: Callable[[Run], Sample]
    # The least share of the constant's rate that it must reach.
    target: float | None = None


CONSTANT = Scenario("constant", constant)
SCENARIOS = [CONSTANT, Scenario("refusals", refusals, 0.60), Scenario("reservations", reservations, 0.15)]
