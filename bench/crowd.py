"""One file of requests that serves a whole run, and the two ways of sending it: a closed loop and an open one.

The file has every request but its first line, so the same buyers can come to any activity, where each is new.
"""

from __future__ import annotations

import json
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .load import prepared, wrk
from .stack import BenchError

SCRIPT = Path(__file__).with_name("crowd.lua")
MOST_SECONDS = 600

Figures = dict[str, float]


@dataclass(frozen=True)
class Tally:
    """Every request of a closed loop, answered. `started` is on the clock of `time.monotonic`."""

    statuses: dict[str, int]
    started: float
    seconds: float
    cpu_seconds: float
    # How long the first tenth of the answers took, and the last.
    first_lap: float
    last_lap: float

    @property
    def answered(self) -> int:
        return sum(self.statuses.values())

    def expect(self, statuses: dict[int, int]) -> None:
        if self.statuses != {str(status): times for status, times in statuses.items() if times}:
            raise BenchError(f"the answers should be {statuses} by status, but were {self.statuses}")


@dataclass(frozen=True)
class Crowd:
    file: Path
    bytes_each: int
    # For crowd.lua.
    options: tuple[str, ...] = ()

    def paying(self, confirms: Crowd) -> Crowd:
        return replace(self, options=(f"confirms={confirms.file}", f"confirm_bytes={confirms.bytes_each}"))

    def rush(
        self, url: str, lines: list[str], connections: int, count: int, seconds: float = MOST_SECONDS, pause: int = 0
    ) -> Tally:
        """Each connection sends its next request on getting an answer, until `count` are sent or `seconds` are up."""
        arguments: tuple[object, ...] = self.file, self.bytes_each, count, seconds, count // 10, *lines, *self.options
        arguments += (f"pause={pause}",) if pause else ()
        last_line = wrk(url, SCRIPT, min(MOST_SECONDS, int(seconds) + 60), connections, *arguments).splitlines()[-1]
        if not last_line.startswith("{"):
            raise BenchError(f"wrk ran out of time before {url} had answered every request")
        return Tally(**json.loads(last_line))

    @contextmanager
    def paced(
        self, peers: Path, url: str, line: str, connections: int, count: int, per_second: float
    ) -> Iterator[Callable[[bool], Figures]]:
        """Starts an open loop. The function that this gives waits for its figures, and if told to, stops it first."""
        options = {
            "port": url.rpartition(":")[2],
            "line": line,
            "requests": self.file,
            "bytes": self.bytes_each,
            "connections": connections,
            "count": count,
            "per-second": per_second,
        }
        command = [str(peers), "open-loop", *(f"--{name}={value}" for name, value in options.items())]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True) as generator:

            def finish(at_once: bool) -> Figures:
                assert generator.stdin is not None and generator.stdout is not None
                if at_once:
                    generator.stdin.close()
                output = generator.stdout.read()
                if generator.wait() != 0:
                    raise BenchError(f"the open loop failed: {output.strip()}")
                return dict(json.loads(output))

            try:
                yield finish
            finally:
                generator.terminate()


@contextmanager
def gathered(request: Callable[[], bytes], count: int, *options: str) -> Iterator[Crowd]:
    """`count` requests, which must all have first lines of one length."""
    with prepared((request().partition(b"\n")[2] for _ in range(count)), count) as file:
        yield Crowd(file, file.stat().st_size // count, options)
