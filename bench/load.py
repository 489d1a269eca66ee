"""The load generator: builds requests ahead of time and has wrk send them.

Every buyer's request has the same size, so wrk does the same work in every scenario.
"""

from __future__ import annotations

import base64
import hmac
import itertools
import json
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .stack import BenchError

REQUEST_BYTES = 400
CONNECTIONS = 256
SCRIPT = Path(__file__).with_name("replay.lua")


@dataclass(frozen=True)
class Load:
    """What wrk sent and saw. Requests in flight when the time ran out are sent but not answered."""

    sent: int
    answered: int
    refused: int
    wrong: int
    wrong_status: int
    socket_errors: int
    micros: int
    p50_micros: int
    p99_micros: int

    @property
    def per_second(self) -> float:
        return self.answered * 1e6 / self.micros

    @property
    def successes_per_second(self) -> float:
        return (self.answered - self.refused) * 1e6 / self.micros


def base64url(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()


class Buyers:
    """An endless supply of buyers, none of whom comes twice."""

    def __init__(self, secret: str) -> None:
        self._secret = secret.encode()
        self._numbers = itertools.count()
        self._header = base64url(b'{"alg":"HS256","typ":"JWT"}')
        self._expiry = int(time.time()) + 86_400

    def token(self, buyer: str) -> str:
        claims = f'{{"sub":"{buyer}","exp":{self._expiry}}}'
        signed = f"{self._header}.{base64url(claims.encode())}"
        return f"{signed}.{base64url(hmac.digest(self._secret, signed.encode(), 'sha256'))}"

    def request(self, method: str, path: str, body: str) -> bytes:
        """The next buyer's request, with a token and an idempotency key of their own."""
        number = next(self._numbers)
        return signed(method, path, body, self.token(f"buyer-{number:010}"), f"Idempotency-Key: key-{number:010}\r\n")

    def element(self, basket: Mapping[str, object]) -> dict[str, object]:
        """The next buyer's part of a batch."""
        number = next(self._numbers)
        return {**basket, "buyer": f"buyer-{number:010}", "idempotency_key": f"key-{number:010}"}


def head_of(method: str, path: str, body: str, token: str, headers: str = "") -> str:
    return (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n{headers}"
        f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\nUser-Agent: wrk"
    )


def from_shop(body: object, shop_key: str) -> bytes:
    """A request with no padding, whose first line a crowd replaces."""
    text = json.dumps(body, separators=(",", ":"))
    return f"{head_of('POST', '/', text, shop_key)}\r\n\r\n{text}".encode()


def signed(method: str, path: str, body: str, token: str, headers: str = "") -> bytes:
    head = head_of(method, path, body, token, headers)
    tail = f"\r\n\r\n{body}"
    request = (head.ljust(REQUEST_BYTES - len(tail), "-") + tail).encode()
    if len(request) != REQUEST_BYTES:
        raise BenchError(f"a request for {path} takes {len(request)} bytes, over {REQUEST_BYTES}")
    return request


@contextmanager
def prepared(requests: Iterator[bytes], count: int) -> Iterator[Path]:
    """A temporary file with the first `count` requests."""
    with tempfile.NamedTemporaryFile(prefix="doorbuster-requests-") as file:
        file.writelines(itertools.islice(requests, count))
        file.flush()
        yield Path(file.name)


def wrk(url: str, script: Path, seconds: int, connections: int, *arguments: object) -> str:
    options = ["--threads=1", f"--connections={connections}", f"--duration={seconds}s", "--timeout=30s"]
    command = ["wrk", *options, f"--script={script}", url, "--", *map(str, arguments)]
    ran = subprocess.run(command, capture_output=True, text=True, timeout=seconds + 120)
    if ran.returncode != 0 or ran.stderr:
        raise BenchError(f"wrk ended with status {ran.returncode}: {ran.stderr.strip() or ran.stdout.strip()}")
    return ran.stdout


def send(url: str, requests: Path, seconds: int, status: int, connections: int = CONNECTIONS, **options: int) -> Load:
    """Sends the file's requests for `seconds`, starting over if they run out. Every answer must have `status`.

    The options are those of replay.lua.
    """
    arguments = [requests, REQUEST_BYTES, status, *(f"{name}={value}" for name, value in options.items())]
    load = Load(**json.loads(wrk(url, SCRIPT, seconds, connections, *arguments).splitlines()[-1]))
    if load.wrong or load.socket_errors or not load.answered:
        raise BenchError(f"every request should be answered {status}, but wrk saw {load}")
    return load


def send_until(url: str, requests: Iterator[bytes], count: int, status: int) -> None:
    """Sends requests until `count` have been answered `status`. Up to one more on each connection takes effect."""
    with prepared(requests, count + 2 * CONNECTIONS) as file:
        output = wrk(url, SCRIPT, 120, CONNECTIONS, file, REQUEST_BYTES, status, f"until={count}")
        if '"answered"' in output:
            raise BenchError(f"wrk ran out of time before {count} answers: {output.splitlines()[-1]}")
