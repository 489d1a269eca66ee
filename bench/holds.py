"""One fill of an activity with holds, which shows their memory, their loading after a restart, and their expiry.

To make them fall due together on a node that is serving, a moment is chosen before the fill, and `hold_seconds` is
edited every second to the time left until then. If the fill and the restart overrun that moment, the turn is repeated.
"""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace

from .crowd import MOST_SECONDS, Figures
from .lab import Lab
from .scale import memory_mib
from .stack import BenchError
from .turns import Sale, Tuning, measured, per_request, trial

ATTEMPTS = 3
# The other activity's buyers start this long before the holds fall due.
HEAD_START_SECONDS = 0.5
BYSTANDER_CONNECTIONS = 64
POLL_SECONDS = 0.05


@contextmanager
def counting_down(sale: Sale, due: float, seconds: int, lateness: list[float]) -> Iterator[None]:
    """No edit is sent early, so no deadline is before `due`. `lateness` gets how far past it each edit's may be."""
    stop = threading.Event()

    def edit() -> None:
        for left in range(seconds, 0, -1):
            is_over = left == 1 or stop.wait(max(0, due - (left - 1) - time.time()))
            if not is_over:
                body = {"hold_seconds": left - 1, "reason": "benchmark"}
                status, answer = sale.server.api.call(sale.path, body, method="PATCH")
                if status != 200:
                    raise BenchError(f"an edit of {sale.activity} was answered {status}: {answer}")
            lateness.append(time.time() + left - due)
            if is_over:
                return

    with ThreadPoolExecutor(1) as pool:
        editing = pool.submit(edit)
        try:
            yield
        finally:
            stop.set()
        editing.result()


def await_status(sale: Sale) -> None:
    deadline = time.monotonic() + MOST_SECONDS
    while sale.server.api.call(sale.path)[0] != 200:
        if time.monotonic() > deadline:
            raise BenchError(f"{sale.activity} was not loaded in {MOST_SECONDS} s")
        time.sleep(POLL_SECONDS)


def expire(sale: Sale, other: Sale, due: float) -> Figures:
    """Times the return of every unit from the earliest deadline, while buyers come to `other` at a steady rate."""
    lab, server, holds = sale.lab, sale.server, sale.lab.sizes.holds
    time.sleep(max(0, due - HEAD_START_SECONDS - time.time()))
    sale.expect_taken(holds)
    before, rate = lab.cpu(server), lab.sizes.bystanders_per_second
    with lab.shoppers.paced(lab.peers, server.api.url, other.line, BYSTANDER_CONNECTIONS, holds, rate) as finish:
        while sale.taken() > 0:
            if time.time() > due + MOST_SECONDS:
                raise BenchError(f"the holds of {sale.activity} had not expired after {MOST_SECONDS} s")
            time.sleep(POLL_SECONDS)
        seconds = time.time() - due
        seen = finish(True)
    cpu = per_request(lab, server, before, holds, seen["cpu_seconds"])
    other.expect_taken(int(seen["created"]))
    bystanders = {f"bystanders_{name}": seen[name] for name in ("answered", "created", "p99_ms", "worst_ms")}
    return {"requests": holds, "seconds": seconds, "per_second": holds / seconds, **bystanders, **cpu}


@dataclass
class Holds:
    lab: Lab
    tuning: Tuning
    # Whether to wait for the expiry.
    to_the_end: bool
    # How long the fill and the restart are expected to take, at most.
    allowance: float

    def play(self) -> dict[str, Figures]:
        for _ in range(ATTEMPTS):
            turns = self.attempt()
            if "expiry" in turns or not self.to_the_end:
                return turns
            print("the holds fell due before the node was ready for them; trying again", file=sys.stderr)
        raise BenchError(f"in {ATTEMPTS} attempts, the holds were never made and loaded before they fell due")

    def attempt(self) -> dict[str, Figures]:
        lab, count, lateness = self.lab, self.lab.sizes.holds, list[float]()
        lead = math.ceil(self.allowance) + 1 if self.to_the_end else 86_400
        with lab.database() as database:
            with lab.node_on(database) as server:
                trial(lab, server, self.tuning)
                other = Sale.opened(lab, server, 2 * count)
                sale = Sale.opened(lab, server, count + count // 10, hold_seconds=lead)
                empty, start = memory_mib(server.api.pid, "VmRSS"), time.time()
                due = start + lead
                with counting_down(sale, due, lead, lateness) if self.to_the_end else nullcontext():
                    url, connections = server.api.url, self.tuning.connections
                    tally, fill = measured(lab, server, lambda: lab.shoppers.rush(url, [sale.line], connections, count))
                tally.expect({201: count})
                fill["bytes_each"] = (memory_mib(server.api.pid, "VmRSS") - empty) * 2**20 / count
                fill["first_per_second"] = count // 10 / tally.first_lap
                fill["last_per_second"] = count // 10 / tally.last_lap

            before, restart = lab.cpu(server), time.monotonic()
            with lab.node_on(database) as server:
                sale, other = replace(sale, server=server), replace(other, server=server)
                await_status(sale)
                seconds = time.monotonic() - restart
                loading = {"requests": count, "seconds": seconds, "per_second": count / seconds}
                loading |= per_request(lab, server, before, count, 0)
                loading["resident_bytes_each"] = memory_mib(server.api.pid, "VmRSS") * 2**20 / count
                turns = {"fill": fill, "loading": loading}
                self.allowance = 1.3 * (time.time() - start)
                if not self.to_the_end:
                    sale.expect_taken(count)
                elif time.time() < due - HEAD_START_SECONDS:
                    turns["expiry"] = expire(sale, other, due) | {"deadlines_within_seconds": max(lateness)}
                return turns
