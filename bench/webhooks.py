"""Measures a rush with a webhook whose endpoint takes connections and never answers, against one with no webhook."""

from __future__ import annotations

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

from .door import rush, warmed_up
from .load import Load
from .report import Findings
from .scenarios import Run
from .stack import BenchError, Stack, running


def requests_waiting(listener: socket.socket) -> int:
    listener.setblocking(False)
    count = 0
    with suppress(BlockingIOError):
        while True:
            with listener.accept()[0] as connection:
                connection.settimeout(1)
                count += connection.recv(5) == b"POST "
    return count


@contextmanager
def hanging_endpoint(stack: Stack) -> Iterator[None]:
    """The kernel completes the connections, and nobody reads them until the rush is over."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        webhook = stack.expect(201, "/v1/webhooks", {"url": url})["id"]
        yield
        if stack.call(f"/v1/webhooks/{webhook}", method="DELETE")[0] != 200:
            raise BenchError("the webhook could not be deleted")
        if not requests_waiting(listener):
            raise BenchError("the node sent nothing to the hanging endpoint")


def hooked(run: Run) -> Load:
    with hanging_endpoint(run.stack):
        return rush(run)


def play(binary: Path, rounds: int) -> Findings:
    pairs: list[dict[str, Load]] = []
    with running(binary, "--webhook-allow-private") as stack:
        run = warmed_up(stack)
        for number in range(1, rounds + 1):
            # They take turns to go first, since the log grows from one rush to the next.
            names = ("normal", "hanging") if number % 2 else ("hanging", "normal")
            turns = {name: replace(run, activity=f"{name}-{number}") for name in names}
            pairs.append({name: rush(turn) if name == "normal" else hooked(turn) for name, turn in turns.items()})
    kept = median(pair["hanging"].successes_per_second / pair["normal"].successes_per_second for pair in pairs)
    usual = median(pair["normal"].successes_per_second for pair in pairs)
    findings = Findings(figures={"hanging_webhook": pairs})
    findings.add_share("hanging hook", kept, 0.90, f"of the normal {usual:,.0f} holds a second")
    return findings
