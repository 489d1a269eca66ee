"""The turns of a round. Each checks every answer and then the stock, so a fast wrong answer never counts."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from .crowd import MOST_SECONDS, Figures, Tally
from .lab import BATCH, Lab, Server, reservations_of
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
    def opened(lab: Lab, server: Server, stock: int, codes: str | None = None, **settings: object) -> Sale:
        activity = lab.new_name()
        items = [{"id": "hot", "price": 9900, "stock": stock, **({"codes": codes} if codes else {})}]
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

    def expect_quota(self, held: int, sold: int) -> None:
        (quota,) = self.server.api.expect(200, self.path)["quotas"]
        if (quota["held"], quota["sold"], quota["available"]) != (held, sold, quota["size"] - held - sold):
            raise BenchError(f"{self.activity} has the quota {quota}, but its answers say {held} held and {sold} sold")

    def expect_sold(self, least: int, most: int) -> None:
        if self.server.is_peer:
            self.await_orders()
            query = f"SELECT count(payment_ref) FROM orders WHERE activity = '{self.activity}' AND status = 'confirmed'"
            sold = int(self.lab.host.sql(query, self.server.database))
        else:
            sold = self.server.api.expect(200, self.path)["items"][0]["sold"]
        if not least <= sold <= most:
            raise BenchError(f"{self.activity} has sold {sold} units, but its answers allow {least} to {most}")

    def await_orders(self) -> None:
        """Returns as soon as every order can be queried. A peer's status waits for that by itself."""
        status, deadline = self.server.api.expect(200, self.path), time.monotonic() + CATCH_UP_SECONDS
        while not self.server.is_peer:
            if self.server.api.call(f"/v1/orders?activity={self.activity}&min_seq={status['seq']}&limit=1")[0] == 200:
                return
            if time.monotonic() > deadline:
                raise BenchError(f"the projections of {self.activity} did not catch up in {CATCH_UP_SECONDS} s")

    def expect_orders(self, count: int) -> None:
        table = "orders" if self.server.is_peer else "reporting.orders"
        query = f"SELECT count(*), count(DISTINCT buyer) FROM {table} WHERE activity = '{self.activity}'"
        if (found := self.lab.host.sql(query, self.server.database)) != f"{count}|{count}":
            raise BenchError(f"{self.activity} should have {count} orders from as many buyers, but has {found}")


def per_request(lab: Lab, server: Server, before: dict[str, float], requests: float, generator: float) -> Figures:
    used = {name: seconds - before[name] for name, seconds in lab.cpu(server).items()} | {"generator": generator}
    return {f"{name}_cpu_us": seconds * 1e6 / requests for name, seconds in used.items()}


def figures_of(lab: Lab, server: Server, before: dict[str, float], tally: Tally, count: int) -> Figures:
    figures = {"requests": count, "seconds": tally.seconds, "per_second": count / tally.seconds}
    return figures | per_request(lab, server, before, count, tally.cpu_seconds)


def measured(lab: Lab, server: Server, load: Callable[[], Tally]) -> tuple[Tally, Figures]:
    before = lab.cpu(server)
    tally = load()
    return tally, figures_of(lab, server, before, tally, tally.answered)


def settled(sale: Sale, before: dict[str, float], tally: Tally, to_the_end: bool) -> Figures:
    """The figures for each order of a rush that has just ended, and if told to, until they can all be queried."""
    lab, server, orders = sale.lab, sale.server, tally.statuses["201"]
    figures = figures_of(lab, server, before, tally, orders)
    if to_the_end:
        sale.await_orders()
        figures["queryable_seconds"] = time.monotonic() - tally.started
        figures["total_cpu_us"] = sum(per_request(lab, server, before, orders, 0).values())
        figures["deferred_cpu_us"] = figures["total_cpu_us"] - sum(figures[f"{name}_cpu_us"] for name in before)
        sale.expect_orders(orders)
    sale.expect_taken(orders)
    return figures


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
    return rush(Sale.opened(lab, server, lab.sizes.orders * 11 // 10), tuning, seconds)


def rush(sale: Sale, tuning: Tuning, seconds: float) -> Figures:
    lab, server = sale.lab, sale.server
    before = lab.cpu(server)
    tally = lab.shoppers.rush(server.api.url, [sale.line], tuning.connections, lab.sizes.orders, seconds)
    tally.expect({201: tally.answered})
    return settled(sale, before, tally, seconds == MOST_SECONDS)


def with_features(lab: Lab, server: Server, places: int) -> Sale:
    """Its item has generated codes, and twice as many units as its quota has places."""
    return Sale.opened(lab, server, 2 * places, "generated", quotas=[{"id": "hall", "size": places, "items": ["hot"]}])


def expect_code(sale: Sale) -> None:
    """Buys a unit, which must have a code once it is paid for and not before. The code must lead to its order."""
    api, path = sale.server.api, reservations_of(sale.activity)
    hold = api.expect(201, path, BASKET, sale.lab.buyers.token("ann"))
    order = api.expect(200, f"{path}/{hold['id']}/confirm", {"payment_ref": sale.activity}, api.shop_key)
    codes = order["lines"][0].get("codes", [])
    if "codes" in hold["lines"][0] or len(codes) != 1:
        raise BenchError(f"only a paid unit should have a code, but {hold['lines']} became {order['lines']}")
    found = api.expect(200, f"{sale.path}/codes/{codes[0]}")
    if (found["status"], found["order"]["id"]) != ("valid", hold["id"]):
        raise BenchError(f"the code of {hold['id']} was looked up as {found}")


def sell_with_features(lab: Lab, server: Server, tuning: Tuning, seconds: float) -> Figures:
    """As `sell`, from a quota and with codes. Its own trial shows that the quota stops a sale that still has stock."""
    trial(lab, server, tuning)
    buyers = lab.sizes.trial_buyers
    places = buyers // 2
    small = with_features(lab, server, places)
    lab.shoppers.rush(server.api.url, [small.line], tuning.connections, buyers).expect(
        {201: places, 409: buyers - places}
    )
    small.expect_quota(places, 0)
    small.await_orders()

    sale = with_features(lab, server, lab.sizes.orders * 11 // 10)
    figures = rush(sale, tuning, seconds)
    expect_code(sale)
    sale.expect_quota(int(figures["requests"]), 1)
    return figures


def batch_trial(lab: Lab, server: Server) -> None:
    """Shows that a batch keeps the rules for each element, in order, both within a batch and across two."""
    sale = Sale.opened(lab, server, 2)
    path = f"{sale.path}/batch"

    def send(*asks: tuple[str, str]) -> list[tuple[int, str]]:
        elements = [{**BASKET, "buyer": buyer, "idempotency_key": key} for buyer, key in asks]
        results = server.api.expect(200, path, {"reservations": elements}, server.api.shop_key)["results"]
        return [(each["status"], each["body"].get("code") or each["body"]["id"]) for each in results]

    server.api.expect(401, path, {"reservations": [{**BASKET, "buyer": "ann"}]}, "wrong")
    seen = send(("ann", "1"), ("ann", "2"), ("ann", "1")) + send(("bob", "1"), ("ann", "1")) + send(("cy", "1"))
    ann, bob = seen[0][1], seen[3][1]
    # Doorbuster has a code of its own for stock that is all held, and not yet sold.
    if seen[:5] != [(201, ann), (409, "limit_reached"), (200, ann), (201, bob), (200, ann)] or seen[5][0] != 409:
        raise BenchError(f"batches with a second order, two retries and a buyer too many were answered {seen}")
    sale.await_orders()
    sale.expect_taken(2)
    sale.expect_orders(2)


def sell_batches(lab: Lab, server: Server, tuning: Tuning, seconds: float) -> Figures:
    """As `sell`, from the shop's server. The figures are for each element."""
    trial(lab, server, tuning)
    batch_trial(lab, server)
    count = lab.sizes.batches
    sale = Sale.opened(lab, server, BATCH * count * 11 // 10)
    before = lab.cpu(server)
    tally = lab.batchers.rush(server.api.url, [f"POST {sale.path}/batch HTTP/1.1"], tuning.connections, count, seconds)
    batches = tally.statuses.get("200", 1)
    tally.expect({200: batches, 201: BATCH * batches})
    return settled(sale, before, tally, seconds == MOST_SECONDS)


def confirm_trial(lab: Lab, server: Server) -> None:
    """Shows that only the shop can confirm, that a retry is harmless, and that an order already stored is updated."""
    sale, api, payment = Sale.opened(lab, server, 1), server.api, {"payment_ref": "trial"}
    path = reservations_of(sale.activity)
    path += f"/{api.expect(201, path, BASKET, lab.buyers.token('ann'))['id']}/confirm"
    sale.await_orders()
    api.expect(401, path, payment, "wrong")
    for _ in range(2):
        api.expect(200, path, payment, api.shop_key)
    sale.expect_sold(1, 1)


def sell_paid(lab: Lab, server: Server, tuning: Tuning, seconds: float) -> Figures:
    """The shop confirms each hold as soon as it is made. The figures are for each paid order."""
    trial(lab, server, tuning)
    confirm_trial(lab, server)
    count = lab.sizes.orders
    sale = Sale.opened(lab, server, count + count // 10)
    before = lab.cpu(server)
    tally = lab.payers.rush(server.api.url, [sale.line], tuning.connections, count, seconds)
    paid = tally.statuses.get("200", 1)
    tally.expect({201: paid, 200: paid})
    figures = settled(sale, before, tally, False)
    sale.expect_sold(paid, paid)
    return figures


def sell_forwarded(lab: Lab, owner: Server, tuning: Tuning, seconds: float) -> Figures:
    """As `sell`, through a second node. Each owns two activities, so neither has cause to hand one to the other."""
    with lab.node_on(owner.database) as other:
        for node in owner, other:
            trial(lab, node, tuning)
        both, count = replace(owner, pids={**owner.pids, "proxy": other.api.pid}), lab.sizes.orders
        sale = Sale.opened(lab, both, count + count // 10)
        Sale.opened(lab, other, 1)
        owner.api.expect_owner(sale.activity, owner.database)
        before = lab.cpu(both)
        tally = lab.shoppers.rush(other.api.url, [sale.line], tuning.connections, count, seconds)
        tally.expect({201: tally.answered})
        figures = settled(sale, before, tally, False)
        owner.api.expect_owner(sale.activity, owner.database)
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
