"""An admin runs a sale from the console: watches it, changes it and replays it."""

import re
from datetime import datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

from accessibility import assert_accessible
from consoles import HURRY, Sale, button, expect_counts, fill, link, proxied, region, sign_in, unique, until, visit
from playwright.sync_api import expect


def test_a_resume_that_is_sent_again_does_not_undo_a_later_pause(node, new_page):
    sale = Sale(node)
    node.ok(f"{sale.path}/pause", {"reason": "a check"})
    page = sign_in(new_page(), node.url, node.admin_key, sale.page)
    dialog = page.get_by_role("dialog")

    def resume():
        button(page, "Resume").click()
        fill(dialog, {"Reason": "all is well"})
        page.keyboard.press("Enter")

    page.route("**/resume", lambda route: (route.fetch(), route.abort()), times=1)
    resume()
    expect(dialog).to_contain_text("It may have been done")
    assert sale.status()["state"] == "open"
    node.ok(f"{sale.path}/pause", {"reason": "another admin"})
    page.keyboard.press("Enter")
    expect(dialog).to_be_hidden()
    assert sale.status()["state"] == "paused"

    resume()
    expect(dialog).to_be_hidden()
    assert sale.status()["state"] == "open"


def test_the_live_page_follows_a_sale_with_few_and_cheap_calls(node, new_page):
    sale = Sale(node, items=[{"id": "shoe", "price": 1999, "stock": 3}], waiting_list=True)
    page, calls = new_page(), []
    page.add_init_script(HURRY)
    page.on("request", lambda request: "/v1/activities" in request.url and calls.append(urlsplit(request.url)))
    sign_in(page, node.url, node.admin_key, sale.page)
    expect(region(page, "Latest events")).to_contain_text("created")

    holds = [sale.hold(buyer) for buyer in ("ann", "bob", "cy")]
    sale.pay(holds[0], "pay-1")
    assert sale.try_to_buy("dee")["code"] == "all_held"
    node.ok(f"{sale.path}/entries", {"buyer": "dee", "lines": [{"item": "shoe"}]})

    expect_counts(page, available=0, held=2, sold=1)
    outcomes = region(page, "Outcomes a second").get_by_role("listitem")
    expect(outcomes).to_have_text(["In all:", "all_held 1", "entered 1", "reserved 3"])
    expect(region(page, "Latency")).to_contain_text(re.compile(r"median [\d.,]+ ms"))
    expect(page.locator("canvas")).to_have_count(2)
    expect(page.get_by_role("group", name="In line").locator("strong")).to_have_text("1")
    expect(region(page, "Latest events").locator("tbody tr").first).to_contain_text("entered")
    assert {call.path.removeprefix(sale.path) for call in calls} == {"", "/traffic", "/events"}
    assert_accessible(page)

    page.evaluate("""() => {
        window.changes = 0;
        const observer = new MutationObserver((records) => (window.changes += records.length));
        const options = { subtree: true, childList: true, attributes: true, characterData: true };
        document.querySelectorAll("table, .heading").forEach((part) => observer.observe(part, options));
    }""")
    calls.clear()
    for _ in range(2):
        page.wait_for_event("requestfinished", lambda request: request.url.endswith("/traffic"))
    assert not any(call.path.endswith("/events") for call in calls)
    assert page.evaluate("window.changes") == 0


def test_the_live_page_knows_phases_quotas_codes_and_changes(node, new_page):
    items = [{"id": name, "price": 1999, "stock": 10} for name in ("shoe", "boot")]
    items += [{"id": "sock", "price": 1, "stock": 7, "on_sale": False}]
    items += [{"id": "coupon", "price": 0, "stock": 0, "codes": "imported"}]
    early = {"id": "early", "starts_at": "2020-01-01T00:00:00Z", "add_stock": {"shoe": 2}, "prices": {"boot": 999}}
    late = {"id": "late", "starts_at": "2099-01-01T00:00:00Z", "tiers": ["member"]}
    quota = {"id": "pairs", "size": 5, "items": ["shoe", "boot"]}
    sale = Sale(node, items=items, phases=[early, late], quotas=[quota])
    node.ok(f"{sale.path}/reservations/{sale.hold('ann')}/change", {"lines": [{"item": "boot"}]})
    node.ok(f"{sale.path}/items/coupon/codes", {"codes": ["A-1", "A-2"]})
    node.ok(f"{sale.path}/access-codes", {"codes": ["FRIEND"], "uses": 3, "tier": "member"})
    page = sign_in(new_page(), node.url, node.admin_key, sale.page)

    expect(region(page, "Phases")).to_contain_text(re.compile("Now: early, from .*Next: late, from .*, for member"))
    expect_counts(page, available=6, held=1, sold=0)
    rows = region(page, "Items").get_by_role("row")
    expect(rows.filter(has_text="sock")).to_contain_text("off sale")
    expect(rows.filter(has_text="pairs").get_by_role("cell")).to_have_text(["pairs shoe, boot", "5", "4", "1", "0"])
    for words in (
        "phase early · +2 shoe · boot at $9.99",
        "1 \N{MULTIPLICATION SIGN} boot · was 1 \N{MULTIPLICATION SIGN} shoe",
        "codes for coupon: 2",
        "codes for the tier member: 1 · uses of each: 3",
    ):
        expect(region(page, "Latest events")).to_contain_text(words)


def test_changes_reach_the_log_with_their_reasons_and_a_retry_adjusts_once(node, new_page):
    sale = Sale(node)
    with proxied(node) as proxy:
        page = sign_in(new_page(), proxy.url, node.admin_key, sale.page)
        dialog = page.get_by_role("dialog")

        def change(name, values):
            button(page, name).click()
            fill(dialog, values)
            page.keyboard.press("Enter")

        change("Pause", {"Reason": " "})
        expect(dialog.locator("input:invalid")).to_have_count(1)
        fill(dialog, {"Reason": "checkout is down"})
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_have_text("paused")
        change("Resume", {"Reason": "it is back"})
        expect(page.locator("#state")).to_have_text("open")

        proxy.spoil = lambda request, reply: None if request.command == "POST" else reply
        change("Adjust stock", {"Change": "5", "Reason": "found a box"})
        expect(dialog).to_contain_text("It may have been done")
        proxy.spoil = None
        page.keyboard.press("Enter")
        expect(dialog).to_have_count(0)
        change("Adjust stock", {"Change": "-2", "Reason": "damaged"})
        expect_counts(page, available=13, held=0, sold=0)

        sale.hold("ann")
        change("Release holds", {"Reason": "wrong price"})
        expect(region(page, "Latest events")).to_contain_text("holds: 1")
        expect_counts(page, available=13, held=0, sold=0)

        button(page, "Close").click()
        assert_accessible(page)
        expect(dialog).to_contain_text("final")
        fill(dialog, {"Reason": "enough"})
        button(dialog, "Close for good").click()
        expect(page.locator("#state")).to_have_text("closed")
        expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
        expect(page.get_by_role("heading", level=1)).to_be_focused()

    assert [(event["type"], event["data"]["reason"]) for event in sale.events() if event["data"].get("reason")] == [
        ("paused", "checkout is down"),
        ("resumed", "it is back"),
        ("stock_adjusted", "found a box"),
        ("stock_adjusted", "damaged"),
        ("change_requested", "wrong price"),
        ("released", "wrong price"),
        ("closed", "enough"),
    ]


def test_a_dialog_stays_until_its_change_is_answered(node, new_page):
    sale, held_back = Sale(node), []
    page = sign_in(new_page(), node.url, node.admin_key, sale.page)
    dialog = page.get_by_role("dialog")
    page.route("**/stock-adjustments", lambda route: held_back.append(route))
    button(page, "Adjust stock").dblclick()
    expect(dialog.get_by_label("Item")).to_be_focused()
    fill(dialog, {"Change": "5", "Reason": "found a box"})
    with page.expect_request("**/stock-adjustments"):
        page.keyboard.press("Enter")
    page.keyboard.press("Escape")
    button(dialog, "Cancel").click()
    expect(dialog).to_be_visible()
    assert held_back[0].fetch().ok
    held_back[0].abort()
    page.unroute_all()
    expect(dialog).to_contain_text("It may have been done")

    fill(dialog, {"Change": "6"})
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("An earlier try went through")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(0)
    assert sale.status()["items"][0]["stock"] == 15


def test_a_purged_sale_leaves_the_page(node, new_page):
    sale, page = Sale(node), new_page()
    page.add_init_script(HURRY)
    expect_counts(sign_in(page, node.url, node.admin_key, sale.page), available=10, held=0, sold=0)
    node.ok(f"{sale.path}/close", {"reason": "over"})
    node.ok(sale.path, method="DELETE")
    expect(page.get_by_role("main").get_by_role("button")).to_have_text(["Try again"])
    expect(page.get_by_role("main")).to_contain_text("has been purged")


def test_the_charts_keep_a_rush_that_is_minutes_old(node, new_page):
    sale, page, periods = Sale(node), new_page(), []
    page.add_init_script(HURRY)
    for buyer in ("ann", "bob", "cy"):
        sale.hold(buyer)
    until(lambda: node.ok(f"{sale.path}/traffic")["totals"] == {"reserved": 3})
    until(lambda: sum(row["outcomes"]["reserved"] for row in node.ok(f"{sale.path}/traffic")["seconds"]) == 3)
    peak = max(row["outcomes"]["reserved"] for row in node.ok(f"{sale.path}/traffic")["seconds"])

    def five_minutes_later(route):
        answer = route.fetch().json()
        later = datetime.fromisoformat(answer["now"]) + timedelta(minutes=5)
        route.fulfill(json={**answer, "now": later.isoformat(), "seconds": []})

    sign_in(page, node.url, node.auditor_key, sale.page)
    outcomes, rate = region(page, "Outcomes a second"), page.get_by_role("group", name="Calls a second", exact=True)
    expect(rate).to_contain_text(f"peak {peak}")
    page.on("request", lambda request: "/traffic?" in request.url and periods.append(request.url))
    page.route("**/traffic", five_minutes_later)
    for arrive in (lambda: None, page.reload):
        with page.expect_response("**/traffic?from=*"):
            arrive()
        for _ in range(2):
            page.wait_for_event("requestfinished", lambda request: request.url.endswith("/traffic"))
        expect(outcomes.get_by_role("listitem")).to_have_text(["In all:", "reserved 3"])
        expect(rate).to_contain_text(f"peak {peak}")
    assert len(periods) == 2
    page.get_by_label("Period of the charts").select_option("recent")
    expect(page).to_have_url(re.compile("period=recent"))
    expect(outcomes.get_by_role("listitem")).to_have_text(["In all:", "reserved 3"])
    page.unroute_all(behavior="ignoreErrors")


def test_the_replay_jumps_to_the_sell_out_of_the_sale_or_of_an_item(node, new_page):
    sale = Sale(node, items=[{"id": name, "price": 1999, "stock": 1} for name in ("shoe", "boot")])
    sale.pay(sale.hold("ann"), "pay-1")
    page = sign_in(new_page(), node.url, node.auditor_key, f"{sale.page}/replay")
    jump, moment = button(page, "Jump to the sell-out"), page.locator("#moment")
    jump.click()
    expect(page.get_by_text("It has not sold out")).to_be_visible()

    boot = node.ok(f"{sale.path}/reservations", {"buyer": "bob", "lines": [{"item": "boot"}]})["id"]
    jump.click()
    expect(page.get_by_text("its last unit was taken")).to_be_visible()
    sale.pay(boot, "pay-2")
    node.ok(f"{sale.path}/close", {"reason": "over"})
    jump.click()
    expect(moment).to_contain_text("event 5 of 6")
    expect_counts(page, available=0, held=0, sold=2)
    page.get_by_label("Sell-out of").select_option("shoe")
    jump.click()
    expect(moment).to_contain_text("event 3 of 6")
    page.reload()
    expect(moment).to_contain_text("event 3 of 6")
    assert_accessible(page)


def test_the_list_of_activities_keeps_its_page_and_says_how_old_it_is(node, new_page):
    page = new_page()
    page.clock.install()
    status = Sale(node).status()
    pages = {None: ([{**status, "title": "On page one"}], "a"), "a": ([{**status, "title": "On page two"}], None)}

    def answer(route):
        activities, cursor = pages[dict(parse_qsl(urlsplit(route.request.url).query)).get("cursor")]
        route.fulfill(json={"activities": activities, "next_cursor": cursor})

    page.route("**/v1/activities?*", answer)
    button(sign_in(page, node.url, node.admin_key), "Next").click()
    expect(link(page, "On page two")).to_be_visible()
    page.reload()
    expect(link(page, "On page two")).to_be_visible()
    assert_accessible(page)
    page.clock.fast_forward("05:30")
    expect(page.get_by_text("5 minutes ago")).to_be_visible()

    pages["a"] = ([], None)
    button(page, "Refresh").click()
    expect(page.get_by_text("This page of the list is empty")).to_be_visible()
    expect(page.get_by_text("under a minute ago")).to_be_visible()
    expect(page.get_by_text("No activities yet")).to_have_count(0)
    button(page, "Previous").click()
    expect(link(page, "On page one")).to_be_visible()


def test_the_replay_goes_to_any_event_or_time_and_skips_what_the_slider_has_passed(node, new_page):
    sale = Sale(node)
    sale.pay(sale.hold("ann"), "pay-1")
    sale.hold("bob")
    node.ok(f"{sale.path}/pause", {"reason": "lunch"})
    page = sign_in(new_page(timezone_id="Asia/Shanghai"), node.url, node.auditor_key, f"{sale.page}/replay")
    moment, slider = page.locator("#moment"), page.get_by_role("slider")
    expect(moment).to_contain_text("paused event 5 of 5")

    held_back = []
    page.route("**/replay?*", lambda route: held_back.append(route))
    with page.expect_request("**/replay?at_seq=4"):
        slider.press("ArrowLeft")
    for key in ("ArrowLeft", "Home", "ArrowRight"):
        slider.press(key)
    assert len(held_back) == 1
    with page.expect_request("**/replay?*") as following:
        held_back[0].continue_()
    assert following.value.url.endswith("at_seq=2")
    page.unroute_all()

    expect(moment).to_contain_text("open event 2 of 5")
    expect_counts(page, available=9, held=1, sold=0)
    expect(region(page, "Last event")).to_contain_text(re.compile("reserved.*ann"))
    times = [datetime.fromisoformat(event["at"][:19]) + timedelta(hours=8) for event in sale.events()]
    expect(moment).to_contain_text(f"{times[1]:%H:%M:%S}")

    later = times[-1] + timedelta(seconds=1)
    page.wait_for_function("time => Date.now() > new Date(time)", arg=later.isoformat())
    page.get_by_label("Jump to a time").fill(later.isoformat().removesuffix(":00"))
    button(page, "Go").click()
    expect(slider).to_have_value("5")
    expect_counts(page, available=8, held=1, sold=1)
    page.get_by_label("Jump to a time").fill("2001-01-01T00:00")
    button(page, "Go").click()
    expect(page.get_by_text("before the activity was created")).to_be_visible()


def test_a_sale_is_paused_by_keyboard_alone(node, new_page):
    sale, page = Sale(node, id=(name := unique("0")), title=name), new_page()

    def press(target):
        expect(target).to_be_visible()
        for _ in range(20):
            page.keyboard.press("Tab")
            if target.evaluate("it => it.matches(':focus') && getComputedStyle(it).outlineStyle === 'solid'"):
                return page.keyboard.press("Enter")
        raise AssertionError("Tab does not reach it, or does not show it")

    page.goto(f"{node.url}/console")
    expect(page.get_by_label("Key")).to_be_focused()
    page.keyboard.type(f"{node.admin_key}\n")
    press(link(page, name))
    expect(page.get_by_role("heading", name=name)).to_be_focused()
    press(button(page, "Pause"))
    page.keyboard.press("Escape")
    expect(button(page, "Pause")).to_be_focused()
    page.keyboard.press("Enter")
    page.keyboard.type("no mouse\n")
    expect(button(page, "Resume")).to_be_focused()
    assert sale.events()[-1]["data"]["reason"] == "no mouse"
    press(link(page, "Audit"))
    press(button(page, "Run the audit"))
    expect(page.get_by_text("The audit passed")).to_be_visible()


def test_an_outage_is_shown_and_the_console_recovers_by_itself(node, new_page):
    sale, page = Sale(node), new_page()
    page.add_init_script(HURRY)
    with proxied(node) as proxy:
        sign_in(page, proxy.url, node.admin_key, sale.page)
        banner, stale = page.get_by_text("The server is not answering"), page.get_by_text("Stale: these figures")
        expect(region(page, "Latest events")).to_contain_text("created")

        proxy.spoil = lambda *_: None
        expect(banner).to_be_visible()
        expect(stale).to_be_visible()
        sale.hold("ann")
        expect_counts(page, available=10, held=0, sold=0)
        proxy.spoil = None
        expect_counts(page, available=9, held=1, sold=0)
        expect(banner).to_be_hidden()
        expect(stale).to_be_hidden()

        proxy.spoil = lambda *_: (502, {}, b"<h1>Bad Gateway</h1>")
        visit(page, f"{sale.page}/audit")
        expect(page.get_by_text("This page could not be shown")).to_be_visible()
        expect(banner).to_be_visible()
        proxy.spoil = None
        expect(button(page, "Run the audit")).to_be_visible()
