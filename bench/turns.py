"""The turns of a round. Each checks every answer and then the stock, so a fast wrong answer never counts."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from .crowd import MOST_SECONDS, Figures, Tally
from .lab import Lab, Server, reservations_of
from .scenarios import BASKET
from .stack import CATCH_UP_SECONDS, BenchError

CROWD_UNITS = 100
PING = "GET /healthz HTTP/1.1"


@dataclass(frozen=True)
class Tuning:
    connections: int
    pool: int


@dataclass(frozen=True)
class Sale:
    lab: Lab
    server: Server
    activity: str
    stock: int

    @staticmethod
    def opened(lab: Lab, server: Server, stock: int, **settings: object) -> Sale:
        activity, items = lab.new_name(), [{"id": "hot", "price": 9900, "stock": stock}]
        body = {"id": activity, "currency": "USD", "items": items, "limit_per_buyer": 1, **settings}
        server.api.expect(201, "/v1/activities", body)
        sale = Sale(lab, server, activity, stock)
        sale.expect_taken(0)
        return sale

    @property
    def path(self) -> str:
        return f"/v1/activities/{self.activity}"

    @property
    def line(self) -> str:
        return f"POST {reservations_of(self.activity)} HTTP/1.1"

    def taken(self) -> int:
        return self.stock - int(self.server.api.expect(200, self.path)["items"][0]["available"])

    def expect_taken(self, units: int) -> None:
        if (taken := self.taken()) != units:
            raise BenchError(f"{self.activity} has given out {taken} units, but its answers say {units}")

    def await_orders(self) -> None:
        """Returns as soon as every order can be queried. A peer's status waits for that by itself."""
        status, deadline = self.server.api.expect(200, self.path), time.monotonic() + CATCH_UP_SECONDS
        while not self.server.is_peer:
            if self.server.api.call(f"/v1/orders?activity={self.activity}&min_seq={status['seq']}&limit=1")[0] == 200:
                return
            if time.monotonic() > deadline:
                raise BenchError(f"the projections of {self.activity} did not catch up in {CATCH_UP_SECONDS} s")

    def expect_orders(self, count: int) -> None:
        table = "orders" if self.server.is_peer else "doorbuster.orders JOIN doorbuster.streams USING (stream)"
        query = f"SELECT count(*), count(DISTINCT buyer) FROM {table} WHERE activity = '{self.activity}'"
        if (found := self.lab.host.sql(query, self.server.database)) != f"{count}|{count}":
            raise BenchError(f"{self.activity} should have {count} orders from as many buyers, but has {found}")


def per_request(lab: Lab, server: Server, before: dict[str, float], requests: float, generator: float) -> Figures:
    used = {name: seconds - before[name] for name, seconds in lab.cpu(server).items()} | {"generator": generator}
    return {f"{name}_cpu_us": seconds * 1e6 / requests for name, seconds in used.items()}


def measured(lab: Lab, server: Server, load: Callable[[], Tally]) -> tuple[Tally, Figures]:
    before = lab.cpu(server)
    tally = load()
    figures = {"requests": tally.answered, "seconds": tally.seconds, "per_second": tally.answered / tally.seconds}
    return tally, figures | per_request(lab, server, before, tally.answered, tally.cpu_seconds)


def trial(lab: Lab, server: Server, tuning: Tuning) -> None:
    """Warms a seller up with a sale that has twice as many buyers as units, and shows that it keeps the same rules."""
    buyers, token = lab.sizes.trial_buyers, lab.buyers.token("ann")
    sale = Sale.opened(lab, server, 1 + buyers // 2)
    path = reservations_of(sale.activity)
    first = server.api.call(path, BASKET, token, idempotency_key="first")
    second = server.api.call(path, BASKET, token, idempotency_key="second")
    tally = lab.shoppers.rush(server.api.url, [sale.line], tuning.connections, buyers)
    tally.expect({201: buyers // 2, 409: buyers - buyers // 2})
    retry = server.api.call(path, BASKET, token, idempotency_key="first")
    wrong_signature = lab.buyers.token("bob").rpartition(".")[0] + "." + token.rpartition(".")[2]
    server.api.expect(401, path, BASKET, wrong_signature)
    if (first[0], second[1].get("code"), retry[0], retry[1].get("id")) != (201, "limit_reached", 200, first[1]["id"]):
        raise BenchError(f"a buyer's order, second order and retry were answered {first}, {second} and {retry}")
    sale.await_orders()
    sale.expect_taken(sale.stock)
    sale.expect_orders(sale.stock)


def sell(lab: Lab, server: Server, tuning: Tuning, seconds: float) -> Figures:
    """New buyers all win a unit of one item. With no limit on time, it goes on until the orders can be queried."""
    trial(lab, server, tuning)
    count = lab.sizes.orders
    sale = Sale.opened(lab, server, count + count // 10)
    tally, figures = measured(
        lab, server, lambda: lab.shoppers.rush(server.api.url, [sale.line], tuning.connections, count, seconds)
    )
    tally.expect({201: tally.answered})
    if seconds == MOST_SECONDS or server.is_peer:
        before = lab.cpu(server)
        sale.await_orders()
        figures["queryable_seconds"] = time.monotonic() - tally.started
        figures["deferred_cpu_us"] = sum(per_request(lab, server, before, tally.answered, 0).values())
        sale.expect_orders(tally.answered)
    sale.expect_taken(tally.answered)
    return figures


def sell_many(lab: Lab, server: Server, tuning: Tuning, seconds: float) -> Figures:
    """Each request goes to the next activity in turn."""
    trial(lab, server, tuning)
    count = lab.sizes.orders
    sales = [Sale.opened(lab, server, count) for _ in range(lab.sizes.activities)]
    lines = [sale.line for sale in sales]
    tally, figures = measured(
        lab, server, lambda: lab.shoppers.rush(server.api.url, lines, tuning.connections, count, seconds)
    )
    tally.expect({201: tally.answered})
    if (taken := sum(sale.taken() for sale in sales)) != tally.answered:
        raise BenchError(f"the activities have given out {taken} units, but their answers say {tally.answered}")
    return figures


def sell_paced(lab: Lab, server: Server, tuning: Tuning, per_second: float) -> Figures:
    trial(lab, server, tuning)
    count = min(lab.sizes.orders, max(1, int(per_second * lab.sizes.seconds)))
    sale = Sale.opened(lab, server, 2 * count)
    before, connections = lab.cpu(server), max(lab.sizes.connections)
    with lab.shoppers.paced(lab.peers, server.api.url, sale.line, connections, count, per_second) as finish:
        seen = finish(False)
    cpu = per_request(lab, server, before, count, seen["cpu_seconds"])
    if seen["created"] != count:
        raise BenchError(f"only {seen['created']} of {count} paced requests got a hold")
    sale.expect_taken(count)
    latencies = {name: seen[name] for name in ("p50_ms", "p99_ms", "worst_ms")}
    return {"requests": count, "per_second": count / seen["seconds"], **latencies, **cpu}


def ping(lab: Lab, server: Server, tuning: Tuning, seconds: float) -> Figures:
    url = server.api.url
    lab.pingers.rush(url, [PING], tuning.connections, lab.sizes.trial_buyers)
    tally, figures = measured(lab, server, lambda: lab.pingers.rush(url, [PING], tuning.connections, 10**9, seconds))
    tally.expect({200: tally.answered})
    return figures


def refuse(lab: Lab, server: Server, tuning: Tuning, seconds: float) -> Figures:
    """The only unit is paid for, and new buyers are all told so."""
    trial(lab, server, tuning)
    sale, api = Sale.opened(lab, server, 1), server.api
    path = reservations_of(sale.activity)
    hold = api.expect(201, path, BASKET, lab.buyers.token("winner"))
    api.expect(200, f"{path}/{hold['id']}/confirm", {"payment_ref": sale.activity})
    tally, figures = measured(
        lab, server, lambda: lab.shoppers.rush(api.url, [sale.line], tuning.connections, lab.sizes.crowd, seconds)
    )
    tally.expect({409: tally.answered})
    if (code := api.expect(409, path, BASKET, lab.buyers.token("loser"))["code"]) != "sold_out":
        raise BenchError(f"{sale.activity} refuses with {code}, not sold_out")
    sale.expect_taken(1)
    return figures


def stampede(lab: Lab, server: Server, tuning: Tuning, seconds: float) -> Figures:
    """The whole crowd comes for a few units."""
    trial(lab, server, tuning)
    sale, count = Sale.opened(lab, server, CROWD_UNITS), lab.sizes.crowd
    tally, figures = measured(
        lab, server, lambda: lab.shoppers.rush(server.api.url, [sale.line], tuning.connections, count, seconds)
    )
    tally.expect({201: CROWD_UNITS, 409: count - CROWD_UNITS})
    sale.await_orders()
    sale.expect_taken(CROWD_UNITS)
    sale.expect_orders(CROWD_UNITS)
    return figures


@dataclass(frozen=True)
class Contender:
    """A server under one kind of load, for which the sweep finds the best tuning."""

    start: Callable[[Lab, int], AbstractContextManager[Server]]
    load: Callable[[Lab, Server, Tuning, float], Figures]
    pools: tuple[int, ...] = (0,)
    # The sweep tries this many times the usual connections.
    crowding: int = 1

    def play(self, lab: Lab, tuning: Tuning, seconds: float) -> Figures:
        with self.start(lab, tuning.pool) as server:
            return self.load(lab, server, tuning, seconds)


CONTENDERS = {
    "row lock": Contender(lambda lab, pool: lab.peer("row-lock", pool), sell, (2, 1, 4, 16)),
    "unit rows": Contender(lambda lab, pool: lab.peer("unit-rows", pool), sell, (8, 4, 16, 48)),
    "Redis script": Contender(lambda lab, pool: lab.redis_script(pool, "everysec"), sell, (2, 1, 4)),
    "durable Redis script": Contender(lambda lab, pool: lab.redis_script(pool, "always"), sell, (2, 1, 4)),
    "Doorbuster": Contender(lambda lab, _: lab.node(), sell),
    "many activities": Contender(lambda lab, _: lab.node(), sell_many, crowding=4),
    "distant Postgres": Contender(lambda lab, _: lab.distant_node(), sell, crowding=4),
    "refusals": Contender(lambda lab, _: lab.node(), refuse),
    "constant": Contender(lambda lab, _: lab.node(), ping),
    "nginx": Contender(lambda lab, _: lab.nginx(), ping),
}
