"""Starts whatever is measured. Each turn gets a new process and a new database, so none pays for the one before.

All of those databases are in the private Postgres of a node that otherwise sits idle, so the peers get the settings
and the Unix socket that Doorbuster ships with.
"""

from __future__ import annotations

import itertools
import json
import resource
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from .crowd import Crowd, gathered
from .load import Buyers, from_shop
from .scenarios import BASKET
from .stack import BenchError, Stack, joined, listening, processes, running

BATCH = 100
DELAY_MILLIS = 2
START_SECONDS = 10
NGINX = """
daemon off; worker_processes auto; pid nginx.pid; error_log stderr;
events { worker_connections 8192; }
http {
    access_log off; keepalive_requests 1000000000;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    default_type application/json;
    server { listen 127.0.0.1:PORT reuseport backlog=65535; return 200 '{"status":"ok"}'; }
}
"""


@dataclass(frozen=True)
class Sizes:
    rounds: int
    seconds: float
    # For turns that need no more than a steady rate.
    short_seconds: float
    sweep_seconds: float
    connections: tuple[int, ...]
    # How many of a peer's pool sizes the sweep tries, or all.
    pools: int | None
    trial_buyers: int
    orders: int
    crowd: int
    activities: int
    holds: int
    bystanders_per_second: int
    batches: int
    batch_connections: tuple[int, ...]
    # How many holds are confirmed during an overload.
    confirms: int


FULL = Sizes(
    5, 3, 2, 1, (64, 256, 1_024), None, 2_000, 100_000, 1_000_000, 500, 1_000_000, 1_000, 4_000, (4, 16, 64), 100
)
QUICK = Sizes(1, 0.2, 0.2, 0.1, (16,), 1, 40, 400, 1_000, 10, 1_000, 50, 4, (2,), 2)


@dataclass(frozen=True)
class Server:
    """Something that answers HTTP, and the processes behind it apart from Postgres."""

    api: Stack
    database: str
    pids: dict[str, int]
    is_peer: bool = False


def reservations_of(activity: str) -> str:
    return f"/v1/activities/{activity}/reservations"


@contextmanager
def accepting(command: list[str], family: socket.AddressFamily, address: str | tuple[str, int]) -> Iterator[int]:
    """Runs a server that does not say when it is ready, and gives its process id once it is."""
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            deadline = time.monotonic() + START_SECONDS
            while True:
                with socket.socket(family) as probe:
                    if probe.connect_ex(address) == 0:
                        break
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise BenchError(f"{command[0]} did not start: {log.read().strip()}")
                time.sleep(0.02)
            yield server.pid
        finally:
            server.terminate()


@dataclass(frozen=True)
class Lab:
    host: Stack
    peers: Path
    sizes: Sizes
    buyers: Buyers
    shoppers: Crowd
    # The same headers with no body, for a constant reply.
    pingers: Crowd
    batchers: Crowd
    # The shoppers, each of whose holds is then confirmed.
    payers: Crowd
    numbers: Iterator[int] = field(default_factory=itertools.count)

    def new_name(self) -> str:
        return f"sale{next(self.numbers):06}"

    def cpu(self, server: Server) -> dict[str, float]:
        """Seconds so far, by process. Children count, as nginx does its work in them."""
        table = processes()
        seconds = {
            name: sum(process.own_seconds for pid, process in table.items() if head in (pid, process.parent))
            for name, head in server.pids.items()
        }
        return {**seconds, "postgres": self.host.cpu().postgres}

    @contextmanager
    def folder(self) -> Iterator[Path]:
        """On the disk that Postgres writes to, and closed to other users, since its sockets ask for no password."""
        with tempfile.TemporaryDirectory(dir=self.host.data_dir.parent) as folder:
            yield Path(folder)

    @contextmanager
    def database(self) -> Iterator[str]:
        name = self.new_name()
        self.host.sql(f"CREATE DATABASE {name}")
        yield name
        # This forces a checkpoint too, so the next turn has none of this one's writing to do.
        self.host.sql(f"DROP DATABASE {name} WITH (FORCE)")

    def url_of(self, database: str, sockets: Path | None = None) -> str:
        host = sockets or self.host.data_dir / "postgres"
        return f"postgres:///{database}?host={host}&port=5432&user=doorbuster&sslmode=disable"

    @contextmanager
    def node_on(self, database: str, *flags: str, sockets: Path | None = None) -> Iterator[Server]:
        with joined(self.host, self.url_of(database, sockets), *flags) as node:
            yield Server(node, database, {"server": node.pid, "redis": self.host.redis_pid()})

    @contextmanager
    def node(self, *flags: str) -> Iterator[Server]:
        with self.database() as database, self.node_on(database, *flags) as server:
            yield server

    @contextmanager
    def distant_node(self) -> Iterator[Server]:
        with self.database() as database, self.folder() as folder:
            near, far = (each / ".s.PGSQL.5432" for each in (folder, self.host.data_dir / "postgres"))
            command = [str(self.peers), "delay", f"--listen={near}", f"--server={far}", f"--millis={DELAY_MILLIS}"]
            with listening(command, {}) as (_, proxy), self.node_on(database, sockets=folder) as server:
                yield replace(server, pids={**server.pids, "proxy": proxy})

    @contextmanager
    def peer(self, name: str, pool: int, *flags: str) -> Iterator[Server]:
        with self.database() as database:
            command = [str(self.peers), name, f"--database-url={self.url_of(database)}", f"--pool={pool}", *flags]
            keys = {"BUYER_SECRET": self.host.buyer_secret, "SHOP_KEY": self.host.shop_key}
            with listening(command, keys) as (url, pid):
                yield Server(replace(self.host, url=url, pid=pid), database, {"server": pid}, is_peer=True)

    @contextmanager
    def redis_script(self, pool: int, fsync: str) -> Iterator[Server]:
        """Its Redis is spared snapshots and rewrites of its log."""
        with self.folder() as folder:
            address = str(folder / "redis.sock")
            command = [shutil.which("redis-server") or "valkey-server", "--port", "0", "--unixsocket", address]
            command += ["--dir", str(folder), "--save", "", "--auto-aof-rewrite-percentage", "0"]
            command += ["--appendonly", "yes", "--appendfsync", fsync]
            with (
                accepting(command, socket.AF_UNIX, address) as redis,
                self.peer("redis-script", pool, f"--redis-url=unix://{address}") as server,
            ):
                yield replace(server, pids={**server.pids, "redis": redis})

    @contextmanager
    def nginx(self) -> Iterator[Server]:
        with socket.create_server(("127.0.0.1", 0)) as vacant:
            port = vacant.getsockname()[1]
        with self.folder() as folder:
            (folder / "nginx.conf").write_text(NGINX.replace("PORT", str(port)))
            command = [shutil.which("nginx") or "/usr/sbin/nginx", "-p", str(folder), "-c", "nginx.conf"]
            with accepting(command, socket.AF_INET, ("127.0.0.1", port)) as pid:
                yield Server(replace(self.host, url=f"http://127.0.0.1:{port}", pid=pid), "", {"server": pid})


@contextmanager
def opened(binary: Path, peers: Path, sizes: Sizes, buyers_needed: int) -> Iterator[Lab]:
    if not peers.is_file():
        raise BenchError(f"{peers} is missing: build it with `cargo build --example peers`, or name it with --peers")
    # The generators and the peers inherit the limit on open files, which is often 1,024.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, max(soft, 16_384)), hard))
    with ExitStack() as stack:
        host = stack.enter_context(running(binary))
        buyers, path, body = Buyers(host.buyer_secret), reservations_of("sale000000"), json.dumps(BASKET)
        shoppers = stack.enter_context(gathered(lambda: buyers.request("POST", path, body), buyers_needed))
        pingers = stack.enter_context(gathered(lambda: buyers.request("GET", "/healthz", ""), sizes.orders // 10))
        numbers = itertools.count()

        def batch() -> bytes:
            return from_shop({"reservations": [buyers.element(BASKET) for _ in range(BATCH)]}, host.shop_key)

        def confirm() -> bytes:
            return from_shop({"payment_ref": f"payment-{next(numbers):010}"}, host.shop_key)

        batchers = stack.enter_context(gathered(batch, sizes.batches, "batches=yes"))
        payers = shoppers.paying(stack.enter_context(gathered(confirm, sizes.orders)))
        yield Lab(host, peers, sizes, buyers, shoppers, pingers, batchers, payers)
