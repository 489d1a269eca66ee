"""Each server that is measured, with its load."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from .crowd import Figures
from .lab import Lab, Server, Sizes
from .overload import FEW_PERMITS, FITTING, peak
from .turns import Tuning, ping, refuse, sell, sell_batches, sell_forwarded, sell_many, sell_paid, sell_with_features


def fourfold(sizes: Sizes) -> tuple[int, ...]:
    return tuple(4 * each for each in sizes.connections)


def for_batches(sizes: Sizes) -> tuple[int, ...]:
    return sizes.batch_connections


@dataclass(frozen=True)
class Contender:
    """A server under one kind of load, for which the sweep finds the best tuning."""

    start: Callable[[Lab, int], AbstractContextManager[Server]]
    load: Callable[[Lab, Server, Tuning, float], Figures]
    pools: tuple[int, ...] = (0,)
    # The numbers of connections that the sweep tries.
    connections: Callable[[Sizes], tuple[int, ...]] = lambda sizes: sizes.connections

    def play(self, lab: Lab, tuning: Tuning, seconds: float) -> Figures:
        with self.start(lab, tuning.pool) as server:
            return self.load(lab, server, tuning, seconds)


CONTENDERS = {
    "row lock": Contender(lambda lab, pool: lab.peer("row-lock", pool), sell, (2, 1, 4, 16)),
    "unit rows": Contender(lambda lab, pool: lab.peer("unit-rows", pool), sell, (8, 4, 16, 48)),
    "Redis script": Contender(lambda lab, pool: lab.redis_script(pool, "everysec"), sell, (2, 1, 4)),
    "durable Redis script": Contender(lambda lab, pool: lab.redis_script(pool, "always"), sell, (2, 1, 4)),
    "Doorbuster": Contender(lambda lab, _: lab.node(), sell),
    "features": Contender(lambda lab, _: lab.node(), sell_with_features),
    "many activities": Contender(lambda lab, _: lab.node(), sell_many, connections=fourfold),
    "distant Postgres": Contender(lambda lab, _: lab.distant_node(), sell, connections=fourfold),
    "batches": Contender(lambda lab, _: lab.node(), sell_batches, connections=for_batches),
    "Redis batches": Contender(lambda lab, pool: lab.redis_script(pool, "everysec"), sell_batches, (1,), for_batches),
    "paid": Contender(lambda lab, _: lab.node(), sell_paid),
    "Redis paid": Contender(lambda lab, pool: lab.redis_script(pool, "everysec"), sell_paid, (2, 1, 4)),
    "forwarded": Contender(lambda lab, _: lab.node(), sell_forwarded),
    "few permits": Contender(
        lambda lab, _: lab.node(f"--max-in-flight={FEW_PERMITS}"), peak, connections=lambda _: FITTING
    ),
    "refusals": Contender(lambda lab, _: lab.node(), refuse),
    "constant": Contender(lambda lab, _: lab.node(), ping),
    "nginx": Contender(lambda lab, _: lab.nginx(), ping),
}
