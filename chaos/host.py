"""A run's folder, ports and child processes. No child outlives the harness, even if that is killed."""

from __future__ import annotations

import asyncio
import os
import pwd
import signal
import socket
import time
from asyncio.subprocess import DEVNULL, PIPE, Process
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

LOOPBACK = "127.0.0.1"
PATIENCE_SECONDS = 60


class ChaosError(Exception):
    """The run says nothing about the engine: the harness could not do its part."""


async def within(seconds: float, holds: Callable[[], Awaitable[bool]]) -> bool:
    deadline = time.monotonic() + seconds
    while not await holds():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(0.05)
    return True


async def until(what: str, holds: Callable[[], Awaitable[bool]]) -> None:
    if not await within(PATIENCE_SECONDS, holds):
        raise ChaosError(f"waited {PATIENCE_SECONDS} s until {what}")


async def end(process: Process, how: signal.Signals = signal.SIGKILL) -> int:
    with suppress(ProcessLookupError):
        process.send_signal(how)
    return await process.wait()


class Host:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._ports: list[socket.socket] = []
        self._children: list[tuple[Process, signal.Signals]] = []
        self._postgres_user = pwd.getpwnam("nobody") if os.geteuid() == 0 else None

    def port(self) -> int:
        """A port that stays ours while its server is down, so that no retry can reach some other program."""
        # Linux lets a server with SO_REUSEADDR share the port of a socket that is bound and not listening.
        holder = socket.socket()
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        self._ports.append(holder)
        return int(holder.getsockname()[1])

    def give_to_postgres(self, path: Path) -> None:
        if self._postgres_user:
            self.folder.chmod(0o711)
            os.chown(path, self._postgres_user.pw_uid, self._postgres_user.pw_gid)

    async def spawn(
        self, name: str, *command: object, env: dict[str, str], is_postgres: bool = False, stdout: int | None = None
    ) -> Process:
        """Starts a child with no settings but `env`. What it says goes to NAME.log."""
        # Postgres frees its shared memory on SIGQUIT, and would leave it behind on SIGKILL.
        last_signal = signal.SIGQUIT if is_postgres else signal.SIGKILL
        wrapper = ["setpriv", f"--pdeathsig={last_signal.name[3:]}"]
        if is_postgres and (user := self._postgres_user):
            wrapper += [f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
        with (self.folder / f"{name}.log").open("a") as log:
            child = await asyncio.create_subprocess_exec(
                *wrapper,
                *map(str, command),
                env={"PATH": os.environ["PATH"], "LC_ALL": "C", **env},
                cwd="/",
                stdin=DEVNULL,
                stdout=stdout or log,
                stderr=log,
                start_new_session=True,
            )
        self._children.append((child, last_signal))
        return child

    async def output(self, name: str, *command: object, env: dict[str, str], is_postgres: bool = False) -> str | None:
        """Runs a command to its end. `None` if it failed."""
        child = await self.spawn(name, *command, env=env, is_postgres=is_postgres, stdout=PIPE)
        try:
            printed, _ = await asyncio.wait_for(child.communicate(), PATIENCE_SECONDS)
        except asyncio.TimeoutError:
            raise ChaosError(f"{command[0]} did not end in {PATIENCE_SECONDS} s") from None
        return printed.decode().strip() if child.returncode == 0 else None

    def said(self, name: str) -> list[str]:
        return (self.folder / f"{name}.log").read_text(errors="replace").splitlines()

    def failure(self, name: str, what: str) -> ChaosError:
        return ChaosError("\n".join([f"{what}:", *self.said(name)[-5:]]))

    async def close(self) -> None:
        for child, last_signal in reversed(self._children):
            await end(child, last_signal)
        for holder in self._ports:
            holder.close()
