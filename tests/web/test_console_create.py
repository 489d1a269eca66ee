"""An admin creates a sale in the console, from nothing or as a copy, and never by accident."""

import re

from accessibility import assert_accessible
from consoles import Sale, button, expect_refusal, fill, link, region, sign_in, unique
from playwright.sync_api import expect


def create(page, action="Create activity"):
    button(page, "Review").click()
    button(page.get_by_role("dialog"), action).click()


def test_a_sale_is_created_in_the_users_zone_and_each_mistake_is_shown_by_its_field(node, new_page):
    page, name = sign_in(new_page(timezone_id="America/New_York"), node.url, node.admin_key), unique("drop")
    link(page, "New activity").click()
    opens, closes, taken = page.get_by_label("Opens"), page.get_by_label("Closes"), Sale(node).id
    expect(opens).to_have_accessible_description(re.compile("America/New_York"))
    fill(page, {"Id": taken, "Title": "Runner", "Opens": "2099-03-08T02:30", "Closes": "2099-01-01T00:00"})
    # Intl gives the rupiah no decimals, and ISO 4217 two.
    fill(page, {"Limit per buyer": "", "Seconds to pay": "120", "Currency": "IDR"})
    page.get_by_label("Waiting list").check()
    page.get_by_label("Listed").check()
    for _ in range(3):
        button(page, "Add an item").click()
    first, second = (page.get_by_role("group", name=f"Item {number}") for number in (1, 2))
    button(first, "Remove").dblclick()
    expect(page.get_by_label("Item id")).to_have_count(3)
    button(first, "Remove").click()
    fill(first, {"Item id": "a", "Price": "19.999", "Stock": "5"})
    fill(second, {"Item id": "a", "Price": "1,299", "Stock": "7"})

    expect_refusal(page, opens, "no such time in America/New_York")
    opens.fill("2099-07-01T10:00")
    expect_refusal(page, first.get_by_label("Price"), "IDR has 2 decimals")
    fill(first, {"Price": "19.99"})
    expect_refusal(page, second.get_by_label("Price"), "plain number")
    fill(second, {"Price": "1299"})
    expect_refusal(page, second.get_by_label("Item id"), "given twice")
    fill(second, {"Item id": "b b"})
    expect_refusal(page, second.get_by_label("Item id"), "letter or digit")
    fill(second, {"Item id": "b"})
    expect_refusal(page, page.get_by_label("Id", exact=True), f"{taken} is taken")
    assert_accessible(page)
    fill(page, {"Id": name})
    closes.press("Backspace")
    expect_refusal(page, closes, "both the date and the time")
    closes.fill("2099-01-01T00:00")
    create(page)
    expect(closes).to_have_accessible_description(re.compile(r"must be after “Opens” \(Jul 1, 2099, 10:00:00 EDT\)"))
    expect(closes).to_be_focused()
    closes.fill("2099-12-01T10:00")
    button(page, "Review").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("opens on Jul 1, 2099, 10:00:00 EDT.*IDR.1,299.00"))
    assert_accessible(page)
    button(page, "Create activity").click()

    expect(page).to_have_title("Live · Runner · Doorbuster")
    expect(page.locator(".heading")).to_contain_text("Jul 1, 2099, 10:00:00 EDT until Dec 1, 2099, 10:00:00 EST")
    expect(region(page, "Items")).to_contain_text("IDR 1,299.00")
    stored = node.ok(f"/v1/activities/{name}/settings")
    assert (stored["opens_at"][:19], stored["closes_at"][:19]) == ("2099-07-01T14:00:00", "2099-12-01T15:00:00")
    assert [(item["price"], item["stock"]) for item in stored["items"]] == [(1999, 5), (129900, 7)]
    rules = [stored[rule] for rule in ("limit_per_buyer", "hold_seconds", "waiting_list", "listed", "challenge")]
    assert rules == [None, 120, True, True, False]


def test_enter_creates_nothing_and_the_typed_form_survives_a_reload_and_a_new_sign_in(node, new_page):
    page, name = sign_in(new_page(timezone_id="UTC"), node.url, node.admin_key, "#/new"), unique("quick")
    dialog, path = page.get_by_role("dialog"), f"/v1/activities/{name}"
    fill(page, {"Id": name, "Currency": "usd", "Item id": "shoe", "Price": "19.99", "Stock": "10"})
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("goes on sale at once. It has no opening time")
    page.keyboard.press("Enter")
    expect(dialog).to_have_count(0)
    for times, words in [
        ({"Opens": "2020-07-01T10:00"}, "at once. Its opening, Jul 1, 2020, 10:00:00 UTC, has passed"),
        ({"Closes": "2020-07-02T10:00"}, "already over: it ended on Jul 2, 2020"),
    ]:
        fill(page, times)
        page.keyboard.press("Enter")
        expect(dialog).to_contain_text(words)
        page.keyboard.press("Escape")
        expect(dialog).to_have_count(0)
    assert node.call(path)[0] == 404

    fill(page, {"Opens": "", "Closes": ""})
    page.reload()
    expect(page.get_by_label("Price")).to_have_value("19.99")
    page.evaluate("sessionStorage.setItem('doorbuster-key', 'a-key-that-has-been-withdrawn')")
    button(page, "Review").click()
    page.get_by_label("Key", exact=True).fill(node.admin_key)
    page.keyboard.press("Enter")
    expect(page.get_by_text("This is what you typed earlier")).to_be_visible()
    create(page, "Create and open now")
    expect(page.locator("#state")).to_have_text("open")
    # The form's defaults are the node's.
    plain = node.ok(f"{Sale(node).path}/settings")
    assert {rule for rule, value in node.ok(f"{path}/settings").items() if value != plain[rule]} == {
        "id",
        "title",
        "opens_at",
    }
    page.go_back()
    expect(page.get_by_label("Id", exact=True)).to_have_value("")


def test_a_currency_outside_the_standard_is_created_and_shown_with_its_decimals(node, new_page):
    page, name = sign_in(new_page(), node.url, node.admin_key, "#/new"), unique("points")
    decimals = page.get_by_label("Decimals")
    fill(page, {"Id": name, "Currency": "pts", "Item id": "a", "Price": "1.2345", "Stock": "5"})
    expect_refusal(page, decimals, "PTS is not in ISO 4217")
    fill(page, {"Currency": "usd", "Decimals": "3"})
    expect_refusal(page, page.get_by_label("Price"), "USD has 3 decimals")
    fill(page, {"Price": "1.234"})
    create(page, "Create and open now")
    expect(decimals).to_have_accessible_description(re.compile("must be 2 for USD"))
    fill(page, {"Currency": "pts"})
    create(page, "Create and open now")

    expect(page.locator("#state")).to_have_text("open")
    expect(region(page, "Items")).to_contain_text("PTS 1.234")
    stored = node.ok(f"/v1/activities/{name}/settings")
    assert (stored["currency"], stored["currency_decimals"], stored["items"][0]["price"]) == ("PTS", 3, 1234)


def test_a_copy_has_every_rule_of_its_original_as_that_began_and_its_times_move_together(node, new_page):
    def settings(year, month):
        # New York is an hour nearer to UTC in July.
        hour = 15 if month == 1 else 14
        day = f"{year}-{month:02}"
        return {
            "items": [
                {"id": "shoe", "price": 1999, "stock": 10, "limit_per_buyer": 2, "metadata": {"a = b": "c"}},
                {"id": "coupon", "price": 0, "stock": 0, "codes": "imported", "on_sale": False},
            ],
            "phases": [
                {"id": "a", "starts_at": f"{day}-01T{hour}:00:00Z", "add_stock": {"shoe": 5}, "prices": {"shoe": 999}},
                {"id": "b", "starts_at": f"{day}-02T{hour}:00:00Z", "tiers": ["gold, or more"], "limit_per_buyer": 1},
            ],
            "quotas": [{"id": "all", "size": 12, "items": ["shoe", "coupon"]}],
            "rate_limits": {"buyer": None, "ip": {"per_second": 0.5, "burst": 3}},
            "limit_per_identity": {"phone": 1},
            **{"title": "Runner", "limit_per_buyer": None, "grace_seconds": 5, "max_per_order": 3, "segments": 1},
            **{"show_stock": False, "challenge": True, "waiting_list": True, "max_open_holds": 4},
        }

    original, wanted, name = Sale(node, **settings(2020, 1)), Sale(node, **settings(2099, 7)), unique("copy")
    node.ok(f"{original.path}/items/coupon/codes", {"codes": ["A-1"]})
    assert original.status()["items"][0]["price"] == 999
    page = sign_in(new_page(timezone_id="America/New_York"), node.url, node.admin_key, f"{original.page}/settings")
    link(page, "Copy this sale").click()
    expect_refusal(page, page.get_by_label("Id", exact=True), "Fill this in")
    fill(page, {"Id": name, "Move the sale to": "2099-07-01T10:00"})
    button(page, "Move all times").click()
    assert_accessible(page)
    create(page)
    expect(page.locator("#state")).to_have_text("scheduled")
    assert node.ok(f"/v1/activities/{name}/settings") == {**node.ok(f"{wanted.path}/settings"), "id": name}
