"""The console explains a sale afterwards: search, timelines, the report, the audit and the orders' files."""

import csv
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

from consoles import Sale, button, link, proxied, region, sign_in, unique, visit
from nodes import Node, child, serving
from playwright.sync_api import expect
from records import NewPage, fact, look_over, run_sql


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

    for text, found in {buyer: "of this buyer", reservation: "This order", ref: "with this ref"}.items():
        search(text)
        link(region(page, found), buyer).click()
        expect(region(page, f"Events of {buyer}").locator(".badge")).to_have_text(["reserved", "confirmed"])
    search(f" {buyer} ")
    expect(region(page, "of this buyer")).to_contain_text("As of")
    look_over(page, "search")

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


def test_why_not_me_answers_for_the_whole_second_and_a_pasted_id(node: Node, new_page: NewPage) -> None:
    sale = Sale(node, items=[{"id": "shoe", "price": 1999, "stock": 1}])
    reservation = sale.hold("ann")
    second = datetime.fromisoformat(sale.events()[1]["at"]).replace(microsecond=0)
    assert sale.try_to_buy("bob")["code"] == "all_held"
    page = sign_in(new_page(timezone_id="Asia/Shanghai"), node.url, node.auditor_key, f"{sale.page}/timeline")
    page.get_by_label("Buyer", exact=True).fill(" bob\t")
    typed = second.astimezone(ZoneInfo("Asia/Shanghai")).strftime("%Y-%m-%dT%H:%M:%S")
    page.get_by_label("When did they try?").fill(typed.removesuffix(":00"))
    page.get_by_label("Item wanted").select_option("shoe")
    button(page, "Show").click()

    query = urlencode({"buyer": "bob", "item": "shoe", "at": second.strftime("%Y-%m-%dT%H:%M:%SZ")})
    answer = node.ok(f"{sale.path}/timeline?{query}")["answer"]
    assert answer["code"] == "all_held"
    sentence = region(page, "The answer").get_by_role("heading")
    expect(sentence).to_have_text(answer["sentence"])
    expect(page.get_by_label("Buyer", exact=True)).to_have_value("bob")
    assert page.url.endswith(query)
    page.reload()
    expect(sentence).to_have_text(answer["sentence"])
    look_over(page, "timeline")

    visit(page, f"{sale.page}/timeline?buyer=ann")
    link(page, f"Order {reservation}").click()
    expect(fact(page, "Status")).to_have_text("held")


def test_the_report_sets_demand_against_stock_for_each_item(node: Node, new_page: NewPage) -> None:
    wanted = {"small": 2, "large": 7}
    sale = Sale(node, items=[{"id": size, "price": 1999, "stock": 3} for size in wanted])
    page = sign_in(new_page(), node.url, node.auditor_key, f"{sale.page}/report")
    expect(page.get_by_text("Nothing has been paid yet.")).to_be_visible()

    for size, people in wanted.items():
        for number in range(people):
            body = {"buyer": f"{size}-{number}", "lines": [{"item": size}]}
            status, hold = node.call(f"{sale.path}/reservations", body)
            if status == 201 and size == "large":
                sale.pay(hold["id"], f"pay-{number}")
    button(page, "Refresh").click()
    funnel = region(page, "Funnel")
    expect(funnel.get_by_role("listitem")).to_have_text(["Tried 9", "Held 5 (56%)", "Paid 3 (33%)"])
    expect(funnel).to_contain_text("an estimate, from a sketch")
    expect(region(page, "Demand against stock").locator("strong")).to_have_text(["2", "3", "0", "7", "3", "4"])
    expect(region(page, "Revenue in USD")).to_contain_text("Revenue $59.97")
    expect(region(page, "Revenue in USD").get_by_role("img")).to_be_visible()
    seconds = re.compile(r"^[\d.]+ s$")
    expect(region(page, "Time to sell out").locator("strong")).to_have_text([*["not reached"] * 4, seconds, seconds])
    look_over(page, "report")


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
    expect(row).to_contain_text("¥700 · yen rejected: wrong currency")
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


@contextmanager
def restarted(binary: str, node: Node) -> Iterator[Node]:
    node.stop()
    data_dir = f"--data-dir={node.settings['DOORBUSTER_DATA_DIR']}"
    with child(binary, "serve", "--listen=127.0.0.1:0", "--log=warn", data_dir) as process:
        url = process.stdout.readline().split()[2]
        yield Node(process, {**node.settings, "DOORBUSTER_URL": url})


def test_the_audit_and_the_orders_open_when_the_log_is_damaged(binary: str, new_page: NewPage) -> None:
    with ExitStack() as stack:
        node = stack.enter_context(serving(binary))
        sale = Sale(node)
        reservation = sale.hold("ann")
        sale.hold("bob")
        sale.wait_for_orders()
        damage = """SET session_replication_role = replica;
            UPDATE doorbuster.commits SET at = at - interval '1 microsecond' WHERE first_seq = 2"""
        run_sql(node, damage)
        node = stack.enter_context(restarted(binary, node))
        assert node.call(sale.path)[0] != 200

        page = sign_in(new_page(), node.url, node.admin_key, f"{sale.page}/audit")
        expect(page.get_by_text("present state cannot be shown")).to_be_visible()
        button(page, "Run the audit").click()
        expect(page.get_by_text("The audit found faults")).to_be_visible()
        expect(page.get_by_role("cell")).to_contain_text(["chain", "2"])
        look_over(page, "audit")

        link(page, "Orders").click()
        with page.expect_download() as saved:
            button(page, "Download CSV").click()
        assert reservation in saved.value.path().read_text("utf-8-sig")
        link(page, reservation).click()
        expect(fact(page, "Status")).to_have_text("held")
        expect(button(page, "Release")).to_have_count(0)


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
        page.reload()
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


def test_finance_gets_a_workbook_of_some_days_in_a_zone(node: Node, new_page: NewPage) -> None:
    sale = Sale(node)
    sale.pay(sale.hold("payer"), "pay-1")
    sale.hold("holder")
    sale.wait_for_orders()
    # These zones are 25 hours apart, so they never have the same date.
    here, there = "Pacific/Kiritimati", "Pacific/Pago_Pago"
    day = datetime.fromisoformat(sale.events()[2]["at"]).astimezone(ZoneInfo(here)).date()
    page = sign_in(new_page(timezone_id=here), node.url, node.auditor_key, f"{sale.page}/orders")
    page.get_by_label("First day").fill(str(day))
    page.get_by_label("Last day").fill(str(day - timedelta(days=1)))
    expect(page.get_by_text("The last day is before the first day.")).to_be_visible()
    page.get_by_label("Last day").fill(str(day))
    page.get_by_label("Status").select_option("confirmed")
    expect(page).to_have_url(re.compile("status=confirmed"))
    page.reload()
    expect(page.locator("tbody tr")).to_have_text([re.compile("^payer")])

    with page.expect_download() as saved:
        button(page, "Download .xlsx").click()
    assert saved.value.suggested_filename == f"{sale.id}-orders-confirmed-from-{day}-to-{day}.xlsx"
    with zipfile.ZipFile(saved.value.path()) as workbook:
        text = "".join(workbook.read(name).decode() for name in workbook.namelist() if name.endswith(".xml"))
    assert ("payer" in text, "holder" in text, here in text) == (True, False, True)

    page.get_by_label("Time zone").select_option(there)
    expect(page.get_by_text("Nothing matches this filter.")).to_be_visible()
