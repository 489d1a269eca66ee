"""An admin edits a running sale and imports codes in the console, and anyone with a key sees what was changed."""

import re

from accessibility import assert_accessible
from consoles import Sale, button, expect_refusal, fill, link, region, sign_in
from playwright.sync_api import expect


def expect_preview(page, *rows):
    button(page, "Review").click()
    expect(page.get_by_role("dialog").get_by_role("cell")).to_have_text([cell for row in rows for cell in row])


def test_every_setting_of_the_api_has_a_field(node, new_page):
    schemas = node.ok("/openapi.json")["components"]["schemas"]
    page = sign_in(new_page(), node.url, node.admin_key, "#/new")
    button(page, "Add a phase").click()
    button(page, "Add a quota").click()

    def fields(schema, prefix=""):
        return {prefix + name for name in schemas[schema]["properties"]}

    wanted = fields("ActivitySettings") - {"items", "phases", "quotas", "rate_limits", "rehearsal"}
    for name in ("item", "phase", "quota"):
        wanted |= fields(f"{name.title()}Settings", f"{name}s[0].")
    for limit in fields("RateLimitSettings", "rate_limits."):
        wanted |= fields("RateSettings", f"{limit}.")
    assert set(page.locator("form [name]").evaluate_all("all => all.map(it => it.name)")) == wanted


def test_an_edit_is_previewed_changes_nothing_else_and_is_listed_with_what_changed(node, new_page):
    phases = [
        {"id": "early", "starts_at": "2020-01-01T00:00:00.123456Z", "prices": {"boot": 500}},
        {"id": "late", "starts_at": "2099-01-01T00:00:00.5Z"},
        {"id": "last", "starts_at": "2099-06-01T00:00:00Z"},
    ]
    items = [{"id": name, "price": 1999, "stock": 10} for name in ("shoe", "boot")]
    sale = Sale(node, items=items, phases=phases, quotas=[{"id": "pairs", "size": 5, "items": ["shoe", "boot"]}])
    sale.hold("ann"), sale.hold("bob")
    before = node.ok(f"{sale.path}/settings")
    page = sign_in(new_page(timezone_id="UTC"), node.url, node.admin_key, f"{sale.page}/settings")
    expect(region(page, "Phases")).to_contain_text("boot: $5.00")
    assert_accessible(page)
    link(page, "Edit settings").click()

    def row(name):
        return page.get_by_role("group", name=name, exact=True)

    expect(row("Phase 1").get_by_label("Starts")).to_be_disabled()
    expect(row("Item 1").get_by_label("Stock")).not_to_be_editable()
    button(page, "Review").click()
    expect(page.get_by_text("Nothing differs")).to_be_visible()
    fill(row("Item 1"), {"Price": "199.90"})
    button(page, "Add an item").click()
    fill(row("Item 3"), {"Item id": "sock", "Price": "3", "Stock": "4"})
    fill(row("Phase 2"), {"New prices": "sock=2.5\nhat = 1"})
    button(row("Phase 3"), "Remove").click()
    fill(row("Quota 1"), {"Size": "1"})
    page.get_by_text("Rate limits").click()
    fill(page, {"Calls a second for a buyer": "", "Calls a second for an address": "20"})
    expect_refusal(page, page.get_by_label("Reason"), "Say why")
    fill(page, {"Reason": "a zero was missing"})
    page.reload()
    for control, words, mended in [
        (row("Phase 2").get_by_label("New prices"), "no item hat", "sock=2.5"),
        (row("Quota 1").get_by_label("Size"), "must be at least 2", "6"),
    ]:
        button(page, "Review").click()
        button(page, "Save").click()
        expect(control).to_have_accessible_description(re.compile(words))
        control.fill(mended)
    assert_accessible(page)

    changes = [
        ("Calls a second for a buyer", "5", "No limit"),
        ("Burst for a buyer", "10", "One second's worth"),
        ("Calls a second for an address", "No limit", "20"),
        ("Burst for an address", "One second's worth", "20"),
        ("Item shoe: Price", "$19.99", "$199.90"),
        ("Item sock", "Not there", "Price: $3.00 · Stock: 4"),
        ("Phase late: New prices", "None", "sock: $2.50"),
        ("Phase last", "Starts: Jun 1, 2099, 00:00:00 UTC", "Not there"),
        ("Quota pairs: Size", "5", "6"),
    ]
    expect_preview(page, *changes)
    assert_accessible(page)
    # The first answer is lost, and the second try must neither fail nor act again.
    page.route(f"**{sale.path}", lambda route: (route.fetch(), route.abort()), times=1)
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("It may have been done")
    button(page, "Save").click()
    expect(region(page, "Items").get_by_role("table")).to_contain_text("$199.90")

    before["items"][0]["price"] = 19990
    before["items"].append({"id": "sock", "title": "sock", "price": 300, "stock": 4, "limit_per_buyer": None})
    before["phases"] = [before["phases"][0], {**before["phases"][1], "prices": {"sock": 250}}]
    before["quotas"][0]["size"] = 6
    before["rate_limits"] |= {"buyer": None, "ip": {"per_second": 20, "burst": 20}}
    assert node.ok(f"{sale.path}/settings") == before

    link(page, "Changes").click()
    rows = page.locator("tbody tr")
    expect(rows.locator(".badge")).to_have_text(["edited", "created"])
    expect(rows.first.get_by_role("paragraph")).to_have_text([f"{name}: {old} → {new}" for name, old, new in changes])
    expect(rows.first).to_contain_text(re.compile("admin.*a zero was missing"))
    node.ok(f"{sale.path}/pause", {"reason": "lunch"})
    button(page, "Refresh").click()
    expect(rows.locator(".badge")).to_have_text(["paused", "edited", "created"])
    page.get_by_label("Show").select_option("Pauses, halts and the close")
    expect(rows).to_have_count(1)
    page.reload()
    expect(rows).to_contain_text(["lunch"])
    expect(rows).to_have_count(1)
    assert_accessible(page)


def test_an_edit_does_not_overwrite_what_another_admin_has_changed_meanwhile(node, new_page):
    sale = Sale(node, opens_at="2099-01-01T00:00:00Z")
    page = sign_in(new_page(), node.url, node.admin_key, f"{sale.page}/settings/edit")
    dialog = page.get_by_role("dialog")

    def another_admin_sets(price, **rules):
        node.ok(sale.path, {"items": [{"id": "shoe", "price": price}], **rules}, method="PATCH")

    fill(page, {"Price": "25", "Reason": "costs rose"})
    another_admin_sets(2200, title="Runner")
    button(page, "Review").click()
    expect(page.get_by_text("Item shoe: Price went from “$19.99” to “$22.00”")).to_be_visible()
    expect(page.get_by_label("Title", exact=True)).to_have_value("Runner")
    expect_preview(page, ("Item shoe: Price", "$22.00", "$25.00"))

    another_admin_sets(2300)
    button(dialog, "Save").click()
    expect(page.get_by_text("went from “$22.00” to “$23.00”")).to_be_visible()
    assert sale.status()["items"][0]["price"] == 2300

    fill(page, {"Opens": "2020-01-01T00:00"})
    button(page, "Review").click()
    expect(dialog).to_contain_text("the sale is open at once")
    another_admin_sets(2300, hold_seconds=60)
    button(dialog, "Save").click()
    expect(page.locator("#state")).to_have_text("open")
    status = sale.status()
    assert (status["items"][0]["price"], status["title"], status["hold_seconds"]) == (2500, "Runner", 60)


def test_codes_are_imported_from_a_file_as_people_save_it_or_from_a_paste(node, new_page):
    sale = Sale(node, items=[{"id": "shoe", "price": 0, "stock": 0, "codes": "imported"}], tiers=["friend"])
    page = sign_in(new_page(), node.url, node.admin_key, f"{sale.page}/settings")
    units, access, dialog = region(page, "Unit codes"), region(page, "Access codes"), page.get_by_role("dialog")
    file = units.get_by_label("Or a file")

    def pick(content):
        file.set_input_files({"name": "codes.csv", "mimeType": "text/csv", "buffer": content})
        button(units, "Review the import").click()

    def confirm():
        fill(dialog, {"Reason": "the first batch"})
        button(dialog, "Import").click()

    for content, words in {
        b"code;owner\nA-1;ann": "Line 1 has several columns",
        b"Our coupons\n\ncode\nA-1": "Line 3 looks like a header",
        b"1.2E+11": "a spreadsheet has shortened",
        b"PK\x03\x04": "a workbook",
        "caf\xe9".encode("cp1252"): "not text in UTF-8",
        b"\r\n": "no codes",
    }.items():
        pick(content)
        expect(file).to_have_accessible_description(re.compile(words))

    codes = [f"{number:05}" for number in range(5001)]
    pick(("Coupon code\r\n" + "".join(f'"{code}";\r\n\r\n' for code in codes)).encode("utf-16"))
    expect(dialog.get_by_role("definition")).to_have_text(["5,001", "00000", "05000"])
    confirm()
    expect(units).to_contain_text("Added: 5,001. Already there: 0.")
    pick("00000\nnew".encode("utf-8-sig"))
    confirm()
    expect(units).to_contain_text("Added: 1. Already there: 1.")
    expect(region(page, "Items")).to_contain_text("5,002")

    fill(access, {"Tier": "friend", "Codes": " OPEN-SESAME \n"})
    button(access, "Review the import").click()
    confirm()
    expect(access).to_contain_text("Added: 1.")
    assert "SESAME" not in page.evaluate("JSON.stringify(sessionStorage)")
    node.ok(f"{sale.path}/reservations", {"buyer": "ann", "access_code": "open-sesame", "lines": [{"item": "shoe"}]})
