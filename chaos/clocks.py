"""Wall clocks that can be made to jump, with libfaketime, and the check that no jump reached the log."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

from .history import Call, Finding, Json, moment
from .host import ChaosError

JUMP_SECONDS = 3_600
# libfaketime reads its file again once a second, and the rest is time in which the wrong clock is sure to be in force.
READ_SECONDS = 1.0
WRONG_SECONDS = 0.8
# A node learns the database's time over a link that may be slow.
SLACK = timedelta(seconds=2)


def library(name: str) -> Path:
    folders = ("/usr/lib", "/usr/lib64", "/usr/local/lib", *map(str, Path("/usr/lib").glob("*-linux-*")))
    for path in (Path(folder, "faketime", name) for folder in folders):
        if path.exists():
            return path
    raise ChaosError("libfaketime is not installed")


class Clock:
    """The wall clock of the processes that are started through `wrapper`. Their monotonic clock is left alone."""

    def __init__(self, file: Path, *, is_threaded: bool) -> None:
        self._file = file
        self._library = library("libfaketimeMT.so.1" if is_threaded else "libfaketime.so.1")
        self._set(0)

    @property
    def wrapper(self) -> list[str]:
        return [
            "env",
            f"LD_PRELOAD={self._library}",
            f"FAKETIME_TIMESTAMP_FILE={self._file}",
            "FAKETIME_CACHE_DURATION=0",
            "FAKETIME_DONT_FAKE_MONOTONIC=1",
            "NO_FAKE_STAT=1",
        ]

    @staticmethod
    def tidy(pid: int) -> None:
        """Unlinks the library's shared memory, which a process that has started would leave behind if killed."""
        for name in f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}":
            Path("/dev/shm", name).unlink(missing_ok=True)

    def governs(self, pid: int) -> bool:
        """A statically linked program loads no library."""
        return self._library.name in Path(f"/proc/{pid}/maps").read_text()

    async def jump(self, *, is_forwards_first: bool) -> None:
        """An hour one way, an hour the other way, and back to the right time."""
        try:
            for sign in (1, -1) if is_forwards_first else (-1, 1):
                self._set(sign * JUMP_SECONDS)
                await asyncio.sleep(READ_SECONDS + WRONG_SECONDS)
        finally:
            self._set(0)
        await asyncio.sleep(READ_SECONDS)

    def _set(self, offset_seconds: int) -> None:
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{offset_seconds:+}\n")
        draft.chmod(0o644)
        draft.replace(self._file)


def mistimed(calls: list[Call], events: list[Json], began: datetime) -> Iterator[Finding]:
    """Compares the log's times with the harness's own clock, on which the calls' times count from `began`."""
    times = [moment(event["at"]) for event in events]
    for seq, (before, at) in enumerate(zip(times, times[1:]), start=2):
        if at < before:
            yield Finding("clock", f"{events[0]['activity']}: seq {seq}: `at` goes back from {before} to {at}")
    for call in calls:
        if call.outcome != "ok" or call.seq > len(times):
            continue
        earliest = began + timedelta(seconds=call.started) - SLACK
        latest = began + timedelta(seconds=call.ended) + SLACK
        if times[call.seq - 1] > latest:
            yield Finding("clock", f"{call} by {latest}, and its seq {call.seq} is dated {times[call.seq - 1]}")
        elif (call.request.kind, call.status) == ("reserve", 201):
            created = moment(call.shown["created_at"])
            if not earliest <= created <= latest:
                yield Finding("clock", f"{call} between {earliest} and {latest}, and its hold is dated {created}")
