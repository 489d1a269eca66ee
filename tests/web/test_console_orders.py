"""An order's page and the refunds that are owed: every change is made once, whatever the mouse or the network does."""

import re
from datetime import UTC, datetime, timedelta

from consoles import Sale, button, link, region, sign_in, unique, visit
from nodes import Node
from playwright.sync_api import expect
from records import NewPage, fact, look_over, lose_next_reply


def test_an_order_is_refunded_in_part_once_and_never_looks_whole(node: Node, new_page: NewPage) -> None:
    sale = Sale(node, limit_per_buyer=3, items=[{"id": "shoe", "price": 1999, "stock": 9, "codes": "generated"}])
    reservation = node.ok(f"{sale.path}/reservations", {"buyer": "ann", "lines": [{"item": "shoe", "quantity": 3}]})[
        "id"
    ]
    path = f"{sale.path}/reservations/{reservation}"
    node.call(f"{path}/confirm", {"payment_ref": "deposit", "amount": 1000})
    codes = node.ok(f"{path}/confirm", {"payment_ref": "rest", "amount": 5497})["lines"][0]["codes"]
    sale.pay(reservation, "again")
    sale.hold("somebody-else")
    page = sign_in(new_page(), node.url, node.admin_key, f"{sale.page}/orders/{reservation}")
    expect(region(page, "Units").locator("code")).to_have_text(codes)
    payments = region(page, "Payments").locator("tbody tr")
    expect(payments).to_have_text([re.compile(text) for text in (r"deposit.*\$10.00", r"rest.*\$54.97", "again.*owed")])

    button(page, "Refund").dblclick()
    page.get_by_label("Units of shoe").fill("1")
    amount = page.get_by_label("Amount")
    expect(amount).to_have_accessible_description(re.compile(r"Empty: \$19.99"))
    amount.fill("65")
    page.get_by_label("Put the units on sale again").check()
    page.get_by_label("Reason").fill("too small")
    button(page, "Record the refund").click()
    expect(amount).to_have_accessible_description(re.compile(r"Only \$64.97 is left"))
    look_over(page, "refund")
    amount.fill("")
    lose_next_reply(page, "**/refund")
    button(page, "Record the refund").click()
    expect(page.get_by_text("did not answer in full")).to_be_visible()
    expect(page.get_by_label("Refund ref")).not_to_be_editable()
    button(page, "Record the refund").dblclick()
    expect(fact(page, "Kept")).to_have_text("$44.98")
    refunds = node.ok(path)["refunds"]
    assert [(it["amount"], it["restock"], it["lines"][0]["quantity"]) for it in refunds] == [(1999, True, 1)]
    expect(region(page, "Units").locator("del")).to_have_text(codes[-1:])
    look_over(page, "order")

    button(page, "Mark repaid").click()
    page.get_by_label("Refund ref").fill(refunds[0]["refund_ref"])
    button(page, "It is repaid").click()
    expect(page.get_by_text("An earlier refund of this order has this ref.")).to_be_visible()
    page.get_by_label("Refund ref").fill("re-2")
    button(page, "It is repaid").click()
    expect(fact(page, "Status")).to_have_text("partly refunded")
    expect(payments.last).to_contain_text("repaid")
    expect(fact(page, "Refunded")).to_have_text("$19.99")
    kinds = ["reserved", "part paid", "confirmed", "payment rejected", "refunded", "refunded"]
    expect(region(page, "Events").locator(".badge")).to_have_text(kinds)
    with page.expect_download() as saved:
        button(page, "Download the receipt").click()
    assert saved.value.path().read_text().startswith("c2sp.org/tlog-proof@v1\n")

    sale.wait_for_orders()
    link(page, "Orders").click()
    row = page.get_by_role("row").filter(has_text=reservation)
    expect(row.locator("[data-label=Status]")).to_have_text("partly refunded")
    expect(row.locator("[data-label=Refunded]")).to_have_text("$19.99")
    expect(row).to_contain_text("again (repaid)")
    look_over(page, "orders")

    # The last units take the rest of the money with them, shipping included.
    link(page, reservation).click()
    button(page, "Refund").click()
    page.get_by_label("Reason").fill("the rest")
    button(page, "Record the refund").click()
    expect(fact(page, "Kept")).to_have_text("$0.00")
    expect(fact(page, "Status")).to_have_text("refunded")
    expect(button(page, "Refund")).to_have_count(0)


def test_a_hold_shows_its_deadlines_and_an_auditor_cannot_release_it(node: Node, new_page: NewPage) -> None:
    sale = Sale(node, hold_seconds=600, grace_seconds=60)
    reservation = sale.hold("ann")
    later = datetime.now(UTC) + timedelta(hours=1)
    node.ok(f"{sale.path}/reservations/{reservation}/extend", {"expires_at": later.isoformat()})
    address = f"{sale.page}/orders/{reservation}"
    page = sign_in(new_page(timezone_id="Asia/Shanghai"), node.url, node.auditor_key, address)
    deadlines = region(page, "Deadlines")
    expect(deadlines.locator("dt")).to_have_text(["Held from", "Extended from", "Pay by", "Grace until"])
    expect(fact(deadlines, "Pay by")).to_contain_text("GMT+8")
    expect(button(page, "Release")).to_have_count(0)

    button(page, "Sign out").click()
    button(sign_in(page, node.url, node.shop_key, address), "Release").click()
    page.get_by_label("Reason").fill("asked by phone")
    lose_next_reply(page, "**/release")
    button(page, "Release the hold").click()
    expect(page.get_by_text("did not answer in full")).to_be_visible()
    button(page, "Cancel").click()
    expect(fact(page, "Status")).to_have_text("released")
    expect(region(page, "Events")).to_contain_text("“asked by phone”")

    visit(page, f"{sale.page}/orders/{sale.hold('bob')[:-12]}{'0' * 12}")
    expect(button(page, "Try again")).to_be_visible()


def test_a_double_click_marks_one_payment_and_an_empty_later_page_is_not_all_clear(
    node: Node, new_page: NewPage
) -> None:
    sale = Sale(node)
    refs = {sale.hold(buyer): unique("again") for buyer in ("ann", "bob")}
    for reservation, ref in refs.items():
        sale.pay(reservation, unique("first"))
        sale.pay(reservation, ref)
    sale.wait_for_orders()
    first, second = refs
    page = sign_in(new_page(), node.url, node.auditor_key, "#/refunds")
    rows = page.get_by_role("row").filter(has_text=sale.id)
    expect(rows).to_contain_text([f"$19.99 · {ref} rejected: already paid" for ref in refs.values()])
    expect(button(page, "Mark repaid")).to_have_count(0)

    button(page, "Sign out").click()
    sign_in(page, node.url, node.admin_key, "#/refunds")
    expect(rows).to_have_count(2)
    look_over(page, "refunds")
    button(rows.first, "Mark repaid").dblclick()
    button(page, "It is repaid").dblclick()
    expect(rows).to_contain_text([second])
    expect(rows).to_have_count(1)
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert [len(node.ok(f"{sale.path}/reservations/{it}")["refunds"]) for it in (first, second)] == [1, 0]

    # The shop repays the only payment on a later page, while an earlier page has a new one.
    sale.pay(first, unique("third"))
    node.ok(f"{sale.path}/reservations/{second}/refund", {"refund_ref": "back", "payment_ref": refs[second]})
    sale.wait_for_orders()
    cursor = node.ok(f"/v1/orders?activity={sale.id}&limit=1")["next_cursor"]
    visit(page, f"#/refunds?page={cursor}")
    expect(page.get_by_text("This page of the list is empty.")).to_be_visible()
    expect(page.get_by_text("No refunds are owed")).to_have_count(0)
    button(page, "Previous").click()
    expect(rows).to_contain_text([first])
