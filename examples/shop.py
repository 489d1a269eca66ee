#!/usr/bin/env python3
"""A shop's backend, as much of it as has to do with Doorbuster. docs/guide/integrating.md explains it.

    POST /token     signs a token for the buyer who is signed in
    POST /payments  takes a payment provider's notice, and confirms the hold or gives the money back
    POST /events    takes Doorbuster's webhooks: ships what was confirmed, and repays what is owed back

Every step can be repeated, and nothing is answered 200 before it is done. So the shop needs no queue: after any
failure, the sender's next try finishes the work.

The login, the provider and the warehouse are stand-ins, to be replaced with your own. It listens on loopback only.
"""

from __future__ import annotations

import argparse
import base64
import hmac
import json
import os
import random
import sqlite3
import time
import urllib.error
import urllib.request
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import quote

from standardwebhooks import Webhook, WebhookVerificationError

Json = dict[str, Any]

TOKEN_SECONDS = 900
TIMEOUT_SECONDS = 5
TRIES = 4
MAX_BODY_BYTES = 1 << 20


class Problem(Exception):
    """A request that was not carried out, in the shop or in Doorbuster."""

    def __init__(self, status: int, code: str, detail: str) -> None:
        super().__init__(detail)
        self.status, self.code = status, code


@dataclass
class Doorbuster:
    url: str
    shop_key: str
    buyer_secret: str

    def token(self, buyer: str) -> str:
        """A JWT with which the buyer's browser calls Doorbuster itself, so that the crowd never reaches the shop."""

        def encode(data: bytes) -> bytes:
            return base64.urlsafe_b64encode(data).rstrip(b"=")

        parts = {"alg": "HS256", "typ": "JWT"}, {"sub": buyer, "exp": int(time.time()) + TOKEN_SECONDS}
        signed = b".".join(encode(json.dumps(part).encode()) for part in parts)
        return (signed + b"." + encode(hmac.digest(self.buyer_secret.encode(), signed, "sha256"))).decode()

    def call(self, activity: str, reservation: str, action: str = "", body: Json | None = None) -> Json:
        """Reads a reservation, or posts `body` to one of its routes. The ref in a body makes a retry safe."""
        path = f"/v1/activities/{quote(activity, safe='')}/reservations/{quote(reservation, safe='')}{action}"
        headers = {"Authorization": f"Bearer {self.shop_key}", "Content-Type": "application/json"}
        request = urllib.request.Request(self.url + path, json.dumps(body).encode() if body else None, headers)
        # A proxy named in the environment would see the key.
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        pause = 0.0
        for attempt in range(TRIES):
            time.sleep(pause)
            pause = 0.2 * 2**attempt * random.uniform(1, 2)
            try:
                with opener.open(request, timeout=TIMEOUT_SECONDS) as response:
                    answer: Json = json.load(response)
                    return answer
            except urllib.error.HTTPError as error:
                if error.code < 500 and error.code != 429:
                    refusal = json.load(error)
                    raise Problem(502, refusal["code"], f"Doorbuster refused: {refusal['detail']}") from error
                pause += int(error.headers.get("Retry-After", 0))
            except (OSError, HTTPException):
                continue  # It may have been done. Asking again is how to find out.
        raise Problem(503, "unavailable", "Doorbuster did not answer; send this again")


@dataclass
class Shop:
    doorbuster: Doorbuster
    provider: Webhook
    webhook_secret_file: Path
    database: Path

    def take_payment(self, notice: Json) -> Json:
        """The checkout gave the provider the activity and the reservation, and its notice brings them back."""
        hold = notice["activity"], notice["reservation"]
        fields = "payment_ref", "amount", "currency", "discount", "shared"
        try:
            self.doorbuster.call(*hold, "/confirm", {field: notice[field] for field in fields if field in notice})
        except Problem as problem:
            if problem.code == "underpaid":
                return {"outcome": "underpaid"}
            if problem.code != "refund_required":
                raise
            self.repay_what_is_owed(*hold)
            return {"outcome": "repaid"}
        return {"outcome": "confirmed"}

    def take_event(self, event: Json) -> Json:
        """Events come more than once and in any order, so one is only a cue to look at the reservation."""
        if event["type"] == "confirmed":
            order = self.doorbuster.call(event["activity"], event["data"]["reservation"])
            if order["status"] == "confirmed":
                self.once(order["id"], {"shipped": order["id"], "buyer": order["buyer"]})
        elif event["type"] == "payment_rejected":
            # No notice comes from the provider when a hold ends with only a part paid.
            self.repay_what_is_owed(event["activity"], event["data"]["reservation"])
        return {}

    def repay_what_is_owed(self, activity: str, reservation: str) -> None:
        for payment in self.doorbuster.call(activity, reservation)["rejected_payments"]:
            # An earlier notice, or a person, may have seen to it.
            if not payment["repaid"]:
                # The money goes first. A crash between the two steps then leaves the payment listed as owed.
                refund_ref = self.repay(reservation, payment["payment_ref"], payment["amount"])
                refund = {"refund_ref": refund_ref, "payment_ref": payment["payment_ref"]}
                self.doorbuster.call(activity, reservation, "/refund", refund)

    def repay(self, reservation: str, payment_ref: str, amount: int | None) -> str:
        """Stands in for the provider's refund call.

        Its idempotency key names the reservation too, since several shares of one payment may each go back.
        """
        self.once(f"{reservation}:{payment_ref}", {"repaid": payment_ref, "amount": amount})
        return f"re-{payment_ref}"

    def once(self, idempotency_key: str, deed: Json) -> None:
        """Records and prints a deed, unless one with this key has been done before."""
        with closing(sqlite3.connect(self.database)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS deeds (idempotency_key PRIMARY KEY, deed)")
            row = idempotency_key, json.dumps(deed)
            if database.execute("INSERT OR IGNORE INTO deeds VALUES (?, ?)", row).rowcount:
                print(json.dumps(deed), flush=True)


class Handler(BaseHTTPRequestHandler):
    shop: Shop
    timeout = TIMEOUT_SECONDS

    def do_POST(self) -> None:
        try:
            status, answer = 200, self.route()
        except Problem as problem:
            status, answer = problem.status, {"code": problem.code, "detail": str(problem)}
        except WebhookVerificationError as error:
            status, answer = 401, {"code": "unauthenticated", "detail": str(error)}
        except (KeyError, TypeError, ValueError) as error:
            status, answer = 400, {"code": "malformed", "detail": repr(error)}
        body = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        self.wfile.write(body)

    def route(self) -> Json:
        length = int(self.headers.get("Content-Length", 0))
        if not 0 <= length <= MAX_BODY_BYTES:
            raise Problem(413, "too_large", f"a body may have {MAX_BODY_BYTES} bytes")
        # A signature covers the bytes as they were sent, so they are verified before they are parsed.
        body, headers = self.rfile.read(length), dict(self.headers.items())
        if self.path == "/token":
            # Stands in for your session. Never believe a header that the browser can set.
            if not (buyer := self.headers.get("X-Signed-In-As")):
                raise Problem(401, "unauthenticated", "nobody is signed in")
            return {"token": self.shop.doorbuster.token(buyer)}
        if self.path == "/payments":
            return self.shop.take_payment(self.shop.provider.verify(body, headers))
        if self.path == "/events":
            # Read each time, since the secret exists only once this address is registered.
            secret = self.shop.webhook_secret_file.read_text().strip()
            return self.shop.take_event(Webhook(secret).verify(body, headers))
        raise Problem(404, "not_found", "no such route")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=8081, help="0 picks a free one")
    parser.add_argument("--database", type=Path, default=Path("shop.sqlite"))
    parser.add_argument("--webhook-secret-file", type=Path, default=Path("webhook.secret"))
    arguments = parser.parse_args()

    def setting(name: str) -> str:
        if not os.environ.get(name):
            parser.error(f"set {name}")
        return os.environ[name].split(",")[0]  # Of a list of keys, the first is the one to use.

    url, key, secret = (setting(f"DOORBUSTER_{name}") for name in ("URL", "SHOP_KEY", "BUYER_SECRET"))
    provider = Webhook(setting("SHOP_PROVIDER_SECRET"))
    doorbuster = Doorbuster(url.rstrip("/"), key, secret)
    Handler.shop = Shop(doorbuster, provider, arguments.webhook_secret_file, arguments.database)
    with ThreadingHTTPServer(("127.0.0.1", arguments.port), Handler) as server:
        print(f"listening on http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
