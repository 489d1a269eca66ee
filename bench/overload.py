"""A node with few permits, as with a slow database: first at its peak, and then asked for twice as much.

It answers the excess 503 at once, so wrk gets to send all of it. A node that is short of CPU slows wrk down instead,
which `--door` measures.
"""

from __future__ import annotations

from .crowd import Figures, Tally
from .door import meanwhile, pause_for, payers
from .lab import Lab, Server
from .turns import Sale, Tuning, measured, trial

FEW_PERMITS = 8
# Twice as many connections as permits fit too, since a request may wait for one.
FITTING = (FEW_PERMITS // 2, FEW_PERMITS, 2 * FEW_PERMITS)


def warmed_sale(lab: Lab, server: Server) -> Sale:
    trial(lab, server, Tuning(min(FITTING), 0))
    return Sale.opened(lab, server, 2 * lab.sizes.orders)


def holds_of(tally: Tally, figures: Figures) -> Figures:
    """The rate is that of holds, and the CPU times are for each request, served or shed."""
    holds = tally.statuses.get("201", 0)
    tally.expect({201: holds, 503: tally.answered - holds})
    rates = {"per_second": holds / tally.seconds, "offered_per_second": figures["per_second"]}
    return figures | rates | {"holds": holds, "shed": 1 - holds / tally.answered}


def peak(lab: Lab, server: Server, tuning: Tuning, seconds: float) -> Figures:
    sale, url, count = warmed_sale(lab, server), server.api.url, lab.sizes.orders
    figures = holds_of(
        *measured(lab, server, lambda: lab.shoppers.rush(url, [sale.line], tuning.connections, count, seconds))
    )
    sale.expect_taken(int(figures["holds"]))
    return figures


def shed(lab: Lab, server: Server, peak_per_second: float) -> Figures:
    """Meanwhile the shop confirms holds that were made before, each at the first try."""
    sale, sizes = warmed_sale(lab, server), lab.sizes
    confirm = payers(server.api, lab.buyers, sale.path, sizes.confirms)
    connections, seconds = max(sizes.connections), sizes.short_seconds
    pause = pause_for(connections, peak_per_second)

    def rush() -> Tally:
        return lab.shoppers.rush(server.api.url, [sale.line], connections, sizes.orders, seconds, pause)

    (tally, figures), outcomes = meanwhile(
        server.api,
        sale.path,
        # The load ends early if it runs out of buyers.
        min(seconds, sizes.orders * pause / connections / 1000),
        lambda: measured(lab, server, rush),
        sizes.confirms,
        confirm,
    )
    figures = holds_of(tally, figures)
    sale.expect_taken(int(figures["holds"]) + sizes.confirms)
    sale.expect_sold(outcomes["200"], sizes.confirms)
    return figures | {"confirmed": outcomes["200"]}
