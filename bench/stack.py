"""The system under test: one node with its private Postgres and Redis, in a folder that is gone afterwards."""

from __future__ import annotations

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

# A proxy named in the environment must not come between us and loopback.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
CATCH_UP_SECONDS = 300


class BenchError(Exception):
    """The run says nothing about speed: it could not start, or an answer was wrong."""


@dataclass(frozen=True)
class Cpu:
    """Seconds of CPU time, user and system together."""

    server: float
    postgres: float

    def since(self, earlier: Cpu) -> Cpu:
        return Cpu(self.server - earlier.server, self.postgres - earlier.postgres)


@dataclass(frozen=True)
class Process:
    name: str
    parent: int
    own_seconds: float
    reaped_seconds: float


def process_of(pid: int) -> Process | None:
    """From the fields that proc(5) gives for /proc/PID/stat, or none if the process has ended.

    Times there are in ticks of 10 ms. So the process's own is read from its CPU clock, which has nanoseconds.
    """
    try:
        head, _, rest = Path(f"/proc/{pid}/stat").read_text().rpartition(")")
        # The id that clock_getcpuclockid(3) gives, which Python does not wrap.
        own_seconds = time.clock_gettime(~pid << 3 | 2)
    except OSError:
        return None
    fields = rest.split()
    reaped_seconds = (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    return Process(head.partition("(")[2], int(fields[1]), own_seconds, reaped_seconds)


def processes() -> dict[int, Process]:
    pids = (int(name) for name in os.listdir("/proc") if name.isdecimal())
    return {pid: process for pid in pids if (process := process_of(pid))}


def output_of(command: list[str]) -> str:
    ran = subprocess.run(command, env=clean_env(), capture_output=True, text=True)
    if ran.returncode != 0:
        raise BenchError(f"{Path(command[0]).name} ended with status {ran.returncode}: {ran.stderr.strip()}")
    return ran.stdout.strip()


@dataclass(frozen=True)
class Stack:
    url: str
    pid: int
    admin_key: str
    shop_key: str
    buyer_secret: str
    binary: Path
    data_dir: Path

    @property
    def client_env(self) -> dict[str, str]:
        """All that a command needs to find this node, and nothing that could point it at another."""
        return {"DOORBUSTER_DATA_DIR": str(self.data_dir)}

    @cached_property
    def settings(self) -> dict[str, str]:
        """What `doorbuster env` says of the private stack."""
        return dict(json.loads(output_of([str(self.binary), "env", "--json", f"--data-dir={self.data_dir}"])))

    def sql(self, statement: str, database: str = "doorbuster") -> str:
        return output_of([*self.psql(), "--tuples-only", "--no-align", f"--command={statement}", database])

    def psql(self) -> list[str]:
        """The server's own psql, and not the wrapper on Debian's PATH, whose start-up would count as its time."""
        cluster = self.data_dir / "postgres"
        pid = (cluster / "postmaster.pid").read_text().split()[0]
        server = Path(Path(f"/proc/{pid}/cmdline").read_text().split("\0")[0]).resolve()
        return [str(server.with_name("psql")), "--no-psqlrc", f"--host={cluster}", "--port=5432", "-U", "doorbuster"]

    def call(
        self,
        path: str,
        body: object = None,
        key: str | None = None,
        method: str | None = None,
        idempotency_key: str = "",
    ) -> tuple[int, Any]:
        """By default a GET, or with a body a POST, as the admin unless another credential is given."""
        headers = {"Authorization": f"Bearer {key or self.admin_key}", "Content-Type": "application/json"}
        if idempotency_key:
            headers["Idempotency-Key"] = idempotency_key
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.url + path, data, headers, method=method)
        try:
            with DIRECT.open(request, timeout=60) as reply:
                return reply.status, json.load(reply)
        except urllib.error.HTTPError as problem:
            return problem.code, json.load(problem)

    def expect(self, status: int, path: str, body: object = None, key: str | None = None) -> Any:  # noqa: ANN401
        got, answer = self.call(path, body, key)
        if got != status:
            raise BenchError(f"{path} answered {got}, not {status}: {answer}")
        return answer

    def cpu(self) -> Cpu:
        """A backend's time passes to the postmaster when it ends. If one ends during the reading, that is repeated."""
        while True:
            table, family = processes(), [self.pid]
            for pid in family:
                family.extend(child for child, process in table.items() if process.parent == pid)
            postgres = {pid: table[pid] for pid in family if table[pid].name == "postgres"}
            if all(
                (now := process_of(pid)) and now.reaped_seconds == then.reaped_seconds for pid, then in postgres.items()
            ):
                seconds = sum(each.own_seconds + each.reaped_seconds for each in postgres.values())
                return Cpu(table[self.pid].own_seconds, seconds)

    def expect_owner(self, activity: str, database: str = "doorbuster") -> None:
        if self.sql(f"SELECT owner_url FROM doorbuster.streams WHERE activity = '{activity}'", database) != self.url:
            raise BenchError(f"{activity} is not with the node that created it")

    def redis_pid(self) -> int:
        for pid, process in processes().items():
            if process.parent == self.pid and process.name.startswith(("redis", "valkey")):
                return pid
        raise BenchError("the node has no Redis of its own")

    @contextmanager
    def redis_frozen(self) -> Iterator[None]:
        """Stops the node's own Redis, whose connections stay open and get no answer."""
        pid = self.redis_pid()
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
            if self.redis_pid() != pid:
                raise BenchError("Redis was replaced while it should have been frozen")
        finally:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)

    def catch_up(self, activity: str) -> None:
        """Waits until the orders have every event and the stack is idle, so that no run pays for the one before."""
        deadline = time.monotonic() + CATCH_UP_SECONDS
        while time.monotonic() < deadline:
            seq = self.expect(200, f"/v1/activities/{activity}")["seq"]
            status, _ = self.call(f"/v1/orders?activity={activity}&min_seq={seq}&limit=1")
            before = self.cpu()
            time.sleep(0.25)
            used = self.cpu().since(before)
            if status == 200 and used.server + used.postgres < 0.03:
                return
        raise BenchError(f"the projections of {activity} did not catch up in {CATCH_UP_SECONDS} s")


def clean_env() -> dict[str, str]:
    """The environment, less anything that would change a node's settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith("DOORBUSTER_")}


@contextmanager
def listening(command: list[str], env: dict[str, str]) -> Iterator[tuple[str, int]]:
    """Runs a server that prints where it listens, and gives that address and its process id."""
    with (
        tempfile.TemporaryFile("a+") as log,
        subprocess.Popen(command, env={**clean_env(), **env}, stdout=subprocess.PIPE, stderr=log, text=True) as server,
    ):
        try:
            ready = next((line for line in server.stdout or () if line.startswith("listening on ")), None)
            if ready is None:
                log.seek(0)
                raise BenchError(f"{Path(command[0]).name} {command[1]} did not start: {log.read().strip()}")
            yield ready.split()[-1], server.pid
        except (BenchError, OSError):
            log.seek(0)
            sys.stderr.writelines([line for line in log if "INFO" not in line][-5:])
            raise
        finally:
            server.terminate()


@contextmanager
def running(binary: Path, *flags: str) -> Iterator[Stack]:
    """Starts a node with default settings but for `flags`, whatever the environment says."""
    if not Path("/proc/self/stat").exists():
        raise BenchError("the benchmark reads CPU time from /proc, so it needs Linux")
    admin_key, shop_key, buyer_secret = (secrets.token_hex(32) for _ in range(3))
    env = {"DOORBUSTER_ADMIN_KEY": admin_key, "DOORBUSTER_SHOP_KEY": shop_key, "DOORBUSTER_BUYER_SECRET": buyer_secret}

    # /tmp is often held in memory, where fsync is free; /var/tmp is on a disk.
    with tempfile.TemporaryDirectory(prefix="doorbuster-bench-", dir="/var/tmp") as folder:
        # Under root, Postgres runs as another user, who must be able to pass through.
        Path(folder).chmod(0o711)
        command = [str(binary), "serve", "--listen", "127.0.0.1:0", "--data-dir", f"{folder}/data", *flags]
        with listening(command, env) as (url, pid):
            yield Stack(url, pid, admin_key, shop_key, buyer_secret, binary, Path(folder, "data"))


@contextmanager
def joined(first: Stack, database_url: str | None = None, *flags: str) -> Iterator[Stack]:
    """Starts another node with the first one's keys and Redis, and by default its database."""
    shared = ("DATABASE_URL", "REDIS_URL", "ADMIN_KEY", "SHOP_KEY", "BUYER_SECRET")
    env = {f"DOORBUSTER_{name}": first.settings[f"DOORBUSTER_{name}"] for name in shared}
    env["DOORBUSTER_SIGNING_KEY_FILE"] = str(first.data_dir / "signing.key")
    if database_url:
        env["DOORBUSTER_DATABASE_URL"] = database_url
    unused = first.data_dir.with_name("unused")
    command = [str(first.binary), "serve", "--listen", "127.0.0.1:0", f"--data-dir={unused}", *flags]
    with listening(command, env) as (url, pid):
        yield replace(first, url=url, pid=pid)
