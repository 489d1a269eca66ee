"""The console explains a sale afterwards: search, timelines, refunds, webhooks, the audit and the orders' file."""

import csv
import queue
import re

from consoles import Sale, button, link, proxied, region, sign_in, site, unique, visit
from playwright.sync_api import expect


def test_a_search_by_buyer_reservation_or_ref_leads_to_the_timeline(node, new_page):
    sale = Sale(node, items=[{"id": "shoe", "price": 1999, "stock": 1}])
    buyer, ref, loser = unique("ann & co/#?+"), unique("pay"), unique("bob")
    reservation = sale.hold(buyer)
    sale.pay(reservation, ref)
    sale.wait_for_orders()
    page = sign_in(new_page(), node.url, node.shop_key)

    def search(text):
        link(page, "Search").click()
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")

    for text, found in {buyer: "of this buyer", reservation: "This reservation", ref: "with this ref"}.items():
        search(text)
        link(region(page, found), buyer).click()
        expect(region(page, f"Events of {buyer}").locator(".badge")).to_have_text(["reserved", "confirmed"])

    search(loser)
    expect(page.get_by_text("No order matches")).to_be_visible()
    page.get_by_label("Activity id").fill(sale.id)
    button(page, "Open the timeline").click()
    expect(region(page, f"Events of {loser}")).to_contain_text("has no events")
    changes = region(page, "What changed").locator("tbody tr")
    expect(changes).to_contain_text(["open", "all held", "sold out", "The time asked about"])
    page.get_by_label("When did they try?").fill("2099-01-01T00:00")
    button(page, "Show").click()
    expect(page.get_by_label("When did they try?")).to_have_accessible_description(re.compile("in the future"))

    visit(page, f"{sale.page}/timeline?buyer={loser}&at={sale.events()[1]['at']}")
    expect(page.get_by_label("When did they try?")).not_to_have_value("2099-01-01T00:00")
    expect(changes).to_contain_text(["open", "all held", "The time asked about", "sold out"])


def test_a_second_payment_is_owed_until_it_is_repaid(node, new_page):
    sale, ref = Sale(node), unique("again")
    reservation = sale.hold("ann")
    sale.pay(reservation, "first")
    sale.pay(reservation, ref)
    sale.wait_for_orders()
    page = sign_in(new_page(), node.url, node.auditor_key, "#/refunds")
    row = page.get_by_role("row").filter(has_text=reservation)
    expect(row).to_contain_text(f"$19.99 · {ref} already paid")

    node.ok(f"{sale.path}/reservations/{reservation}/refund", {"refund_ref": "back", "payment_ref": ref})
    sale.wait_for_orders()
    page.reload()
    expect(page.locator(".table")).to_be_visible()
    expect(row).to_have_count(0)


def test_orders_show_what_was_received_and_a_rejected_payment_its_own_currency(node, new_page):
    sale = Sale(node, currency="PTS", currency_decimals=1)
    reservation = sale.hold("ann")
    confirm = f"{sale.path}/reservations/{reservation}/confirm"
    assert node.call(confirm, {"payment_ref": "yen", "amount": 700, "currency": "JPY"})[1]["code"] == "refund_required"
    assert node.call(confirm, {"payment_ref": "deposit", "amount": 500})[1]["code"] == "underpaid"
    node.ok(confirm, {"payment_ref": "rest", "amount": 1600})
    sale.wait_for_orders()
    page = sign_in(new_page(), node.url, node.auditor_key, f"{sale.page}/orders")
    row = page.get_by_role("row").filter(has_text=reservation)
    expect(row.locator("[data-label=Total]")).to_have_text("PTS 199.9")
    expect(row.locator("[data-label=Received]")).to_have_text("PTS 210.0")
    expect(row).to_contain_text("deposit (part: PTS 50.0)")

    visit(page, "#/refunds")
    expect(row).to_contain_text("¥700 · yen wrong currency")
    visit(page, f"{sale.page}/timeline?buyer=ann")
    events = region(page, "Events of ann").get_by_role("row")
    expect(events.filter(has_text="part paid")).to_contain_text("PTS 50.0 · deposit · PTS 50.0 of PTS 199.9 paid")
    expect(events.filter(has_text="payment rejected")).to_contain_text("¥700 · yen")


def test_a_release_of_holds_is_told_in_the_latest_events(node, new_page):
    sale = Sale(node)
    sale.hold("ann")
    node.ok(f"{sale.path}/release-holds", {"reason": "bots"}, headers={"Idempotency-Key": "once"})
    events = region(sign_in(new_page(), node.url, node.auditor_key, sale.page), "Latest events").get_by_role("row")
    expect(events.filter(has_text="change requested")).to_contain_text("release holds · “bots”")
    expect(events.filter(has_text="holds released")).to_contain_text("holds: 1")


def test_a_failed_delivery_is_listed_and_only_an_admin_sends_it_again(node, new_page):
    statuses, deliveries = [500], queue.Queue()

    def receive(*_):
        deliveries.put(status := statuses[-1])
        # With no redelivery, the next attempt would be an hour away.
        return status, {"retry-after": "3600"}, b""

    with site(receive) as url:
        hook = "/v1/webhooks/" + node.ok("/v1/webhooks", {"url": f"{url}/?t=secret", "types": ["blocked"]})["id"]
        try:
            sale = Sale(node)
            node.ok(f"{sale.path}/blocks", {"buyers": ["bot"]})
            assert deliveries.get(timeout=30) == 500
            assert any(node.ok(f"{hook}/failures")["failures"] for _ in range(10_000))

            page = sign_in(new_page(), node.url, node.auditor_key, "#/webhooks")
            expect(page.get_by_role("row").filter(has_text=sale.id)).to_contain_text("answered 500")
            expect(button(page, "Redeliver all")).to_have_count(0)
            expect(page.get_by_role("main")).not_to_contain_text("secret")

            statuses.append(200)
            button(page, "Sign out").click()
            redeliver, keys = button(sign_in(page, node.url, node.admin_key, "#/webhooks"), "Redeliver all"), []
            page.on("request", lambda sent: sent.method == "POST" and keys.append(sent.headers["idempotency-key"]))
            page.route("**/redeliver", lambda route: route.abort(), times=1)
            redeliver.click()
            expect(page.get_by_text("did not answer in full")).to_be_visible()
            redeliver.click()
            expect(page.get_by_text("Deliveries due now: 1")).to_be_visible()
            assert keys == keys[:1] * 2
            assert deliveries.get(timeout=30) == 200
        finally:
            node.ok(hook, method="DELETE")


def test_a_suspended_webhook_says_so_and_only_an_admin_enables_it(node, new_page):
    with site(lambda *_: (200, {}, b"")) as url:
        hook = "/v1/webhooks/" + node.ok("/v1/webhooks", {"url": url, "types": ["blocked"]})["id"]
        try:
            node.ok(hook, {"enabled": False}, method="PATCH")
            page = sign_in(new_page(), node.url, node.auditor_key, "#/webhooks")
            expect(page.get_by_text("Suspended:")).to_be_visible()
            expect(button(page, "Enable")).to_have_count(0)

            button(page, "Sign out").click()
            button(sign_in(page, node.url, node.admin_key, "#/webhooks"), "Enable").click()
            expect(page.get_by_text("Enabled.")).to_be_visible()
            assert not any(webhook["suspended"] for webhook in node.ok("/v1/webhooks")["webhooks"])
        finally:
            node.ok(hook, method="DELETE")


def test_the_audit_shows_its_hash_or_its_findings(node, new_page):
    sale = Sale(node)
    sale.hold("ann")
    page = sign_in(new_page(), node.url, node.auditor_key, f"{sale.page}/audit")
    button(page, "Run the audit").click()
    expect(page.get_by_text("The audit passed")).to_be_visible()
    expect(page.get_by_text(sale.events()[-1]["hash"])).to_be_visible()

    finding = {"place": "mirror", "seq": 2, "difference": "held is 7, and the log says 1"}
    faulty = {**node.ok(f"{sale.path}/audit"), "ok": False, "findings": [finding]}
    page.route("**/audit", lambda route: route.fulfill(json=faulty))
    button(page, "Run the audit").click()
    expect(page.get_by_text("The audit found faults")).to_be_visible()
    expect(page.get_by_role("cell")).to_have_text(["mirror", "2", finding["difference"]])


def test_orders_are_paged_and_their_file_is_saved_whole_or_not_at_all(node, new_page):
    sale, buyers = Sale(node, items=[{"id": "shoe", "price": 1999, "stock": 30}]), [f"u-{n}" for n in range(26)]
    for buyer in buyers:
        sale.hold(buyer)
    sale.wait_for_orders()
    with proxied(node) as proxy:
        page, downloads = sign_in(new_page(), proxy.url, node.auditor_key, f"{sale.page}/orders"), []
        page.on("download", lambda download: downloads.append(download))
        rows = page.locator("tbody tr")
        button(page, "Next").click()
        expect(rows).to_contain_text(["u-25"])
        button(page, "Previous").click()
        expect(rows).to_have_count(25)

        def cut_short(request, reply):
            status, headers, body = reply
            is_file = request.headers["Accept"] == "text/csv"
            return (status, {**headers, "content-length": len(body)}, body[:-100]) if is_file else reply

        proxy.spoil = cut_short
        button(page, "Download CSV").click()
        expect(page.get_by_text("did not answer in full")).to_be_visible()
        proxy.spoil = None
        with page.expect_download():
            button(page, "Download CSV").click()

    assert [download.suggested_filename for download in downloads] == [f"{sale.id}-orders.csv"]
    lines = downloads[0].path().read_text("utf-8-sig").splitlines()
    assert [row["buyer"] for row in csv.DictReader(lines)] == buyers
