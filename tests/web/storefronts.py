"""`demo --keep` as a child process, and a buyer at its storefront. Each test makes an activity of its own."""

import json
import tempfile
import uuid
from contextlib import contextmanager
from datetime import datetime, timedelta, timezone
from pathlib import Path

from nodes import Api, child
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


def in_seconds(seconds):
    return (datetime.now(timezone.utc) + timedelta(seconds=seconds)).isoformat()


def item(name="red", price=89_900, stock=1):
    return {"id": name, "title": name.title(), "price": price, "stock": stock}


class Demo(Api):
    def __init__(self, places, process=None, folder=None):
        super().__init__(places["url"], places["admin_key"])
        self.places, self.process, self.folder = places, process, folder
        self.shop = Api(places["storefront"], "no key")

    def sale(self, **settings):
        sale = {"id": uuid.uuid4().hex, "title": "Winter runner", "currency": "CNY", "items": [item()], **settings}
        self.ok("/v1/activities", sale)
        return Sale(self, sale["id"])


@contextmanager
def kept_demo(binary):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        # Under root, Postgres runs as another user, who must be able to pass through.
        Path(folder).chmod(0o711)
        with child("env", f"TMPDIR={folder}", binary, "demo", "--keep", "--json") as process:
            assert json.loads(process.stdout.readline())["ok"]
            yield Demo(json.loads(process.stdout.readline()), process, Path(folder))


class Sale:
    """An activity, as its admin sees it."""

    def __init__(self, demo, name):
        self.demo, self.id, self.path = demo, name, f"/v1/activities/{name}"
        self.address = f"{demo.shop.url}?activity={name}"

    def post(self, route, **body):
        return self.demo.ok(f"{self.path}/{route}", body, headers={"Idempotency-Key": uuid.uuid4().hex})

    def edit(self, **changes):
        self.demo.ok(self.path, {"reason": "a test", **changes}, method="PATCH")

    def take(self, buyer, name="red"):
        return self.post("reservations", buyer=buyer, lines=[{"item": name}])

    def enter(self, buyer, name="red", **line):
        return self.post("entries", buyer=buyer, lines=[{"item": name, **line}])

    def events(self, kind):
        return [event["data"] for event in self.demo.ok(f"{self.path}/events?type={kind}")["events"]]

    def visit(self, page, buyer="ann"):
        page.goto(self.address)
        page.fill("#name", buyer)
        page.press("#name", "Enter")
        expect(page.locator("#sign-in")).to_be_hidden()
        return page


def expect_notice(page, text):
    """The news at the top, or a refusal beside its button. Gives the one that has the text."""
    message = page.locator("#notice, .refusal").filter(has_text=text)
    expect(message).to_be_visible()
    return message


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def give_up(scope, name):
    """Presses a button that asks first, and says yes."""
    asking = button(scope, name)
    asking.click()
    asking.page.get_by_role("alertdialog").get_by_role("button", name="Yes").click()


def click_in_a_run(target, nth):
    """Clicks so soon after `nth - 1` other clicks that the browser counts on."""
    target.hover()
    target.page.mouse.down(click_count=nth)
    target.page.mouse.up(click_count=nth)


def buy_after(page, change):
    """Presses the button, and makes a change while the request is on its way, too late for the page to know."""

    on_reserve(page, lambda route, _: (change(), route.continue_()))
    page.click("#buy")


def on_reserve(page, handle, route_name="reservations"):
    """Gives `handle` each POST to the route, with its number from 1. Returns the list of their keys."""
    keys = []

    def intercept(route):
        if route.request.method != "POST":
            return route.fallback()
        keys.append(route.request.headers["idempotency-key"])
        return handle(route, len(keys))

    page.route(f"**/{route_name}", intercept)
    return keys


def refuse(route, status, code, retry_after=0):
    headers = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "*"}
    route.fulfill(status=status, json={"code": code}, headers={**headers, "Retry-After": str(retry_after)})
