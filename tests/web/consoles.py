"""What the console's tests share: a sale of their own, a signed-in page, and small loopback servers."""

import http.client
import re
import threading
import time
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

# Makes a page poll and retry sooner, and notes in `waits` how long it meant to wait.
HURRY = """{
  const wait = setTimeout;
  window.waits = [];
  window.setTimeout = (then, ms) => (waits.push(ms), wait(then, ms / 8));
}"""


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


class Sale:
    def __init__(self, node, **settings):
        self.node, self.id = node, settings.get("id") or unique("sale")
        self.path, self.page = f"/v1/activities/{self.id}", f"#/activities/{self.id}"
        items = [{"id": "shoe", "price": 1999, "stock": 10}]
        node.ok("/v1/activities", {"id": self.id, "currency": "USD", "items": items, **settings})

    def try_to_buy(self, buyer):
        return self.node.call(f"{self.path}/reservations", {"buyer": buyer, "lines": [{"item": "shoe"}]})[1]

    def hold(self, buyer):
        return self.try_to_buy(buyer)["id"]

    def pay(self, reservation, ref):
        self.node.call(f"{self.path}/reservations/{reservation}/confirm", {"payment_ref": ref, "amount": 1999})

    def status(self):
        return self.node.ok(self.path)

    def events(self):
        return self.node.ok(f"{self.path}/events")["events"]

    def wait_for_orders(self):
        self.node.ok(f"/v1/orders?activity={self.id}&min_seq={self.status()['seq']}")


def sign_in(page, url, key, to=""):
    page.goto(f"{url}/console{to}")
    page.get_by_label("Key").fill(key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("navigation", name="Sections")).to_be_visible()
    return page


def visit(page, to):
    page.evaluate("to => location.hash = to", to)


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


def region(page, name):
    return page.get_by_role("region", name=name)


def fill(scope, values):
    for label, value in values.items():
        scope.get_by_label(label, exact=True).fill(value)


def expect_refusal(page, control, words):
    """Of the form for a sale's settings, before anything is sent."""
    button(page, "Review").click()
    expect(control).to_have_accessible_description(re.compile(words))
    expect(control).to_be_focused()


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it did not come true"
        time.sleep(0.05)


def expect_counts(page, available, held, sold):
    for name, count in {"Available": available, "Held": held, "Sold": sold}.items():
        expect(page.get_by_role("group", name=name).locator("strong")).to_have_text(str(count))


@contextmanager
def site(answer):
    """Serves on loopback. `answer(request, body)` gives a status, headers and a body, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            if reply:
                status, headers, body = reply
                self.send_response(status)
                for name, value in {"content-length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Proxy:
    """Puts a node under a prefix. A test may set `spoil`, which is given each request and the node's reply."""

    def __init__(self, node):
        self.address, self.spoil = node.url.removeprefix("http://"), None

    def __call__(self, request, body):
        if not request.path.startswith("/tickets/"):
            return 404, {}, b""
        connection = http.client.HTTPConnection(self.address)
        connection.request(request.command, request.path.removeprefix("/tickets"), body or None, dict(request.headers))
        got, spoil = connection.getresponse(), self.spoil
        reply = got.status, {name: value for name, value in got.getheaders() if name != "transfer-encoding"}, got.read()
        connection.close()
        return spoil(request, reply) if spoil else reply


@contextmanager
def proxied(node):
    proxy = Proxy(node)
    with site(proxy) as url:
        proxy.url = f"{url}/tickets"
        yield proxy
