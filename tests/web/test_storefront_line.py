"""What the storefront tells a buyer who waits, and what else they may do meanwhile."""

from consoles import sign_in
from playwright.sync_api import expect
from storefronts import button, expect_notice, give_up, in_seconds, item
from verifying import PARTLY, expect_verdict, saved


def test_a_buyer_waits_for_two_items_buys_a_third_and_gives_up_one_place(demo, new_page):
    sale = demo.sale(items=[item(), item("blue"), item("green", stock=5)], waiting_list=True, limit_per_buyer=None)
    red = sale.take("bob")
    sale.take("bob", "blue")
    sale.enter("cat")
    page = sale.visit(new_page())
    places = page.locator(".place")
    for name in ("Red", "Blue"):
        page.get_by_role("radio", name=name).check()
        button(page, "Join the waiting list").click()
        expect(button(page, "You are in line for this item")).to_be_disabled()
    expect(places).to_contain_text(["1 ahead of you", "You are next"])

    page.get_by_role("radio", name="Green").check()
    button(page, "Buy now").click()
    button(page, "Pay now").click()
    expect_notice(page, "Paid.")
    sale.post(f"reservations/{red['id']}/release")
    expect(places).to_contain_text(["You are next", "You are next"])

    give_up(places.filter(has_text="Blue"), "Give up my place")
    expect(places).to_have_count(1)
    expect(places).to_contain_text("Red")
    expect(page.locator("#counter")).to_be_focused()


def test_a_buyer_who_is_served_twice_pays_for_each_hold(demo, new_page):
    sale = demo.sale(items=[item(), item("blue")], waiting_list=True, limit_per_buyer=None)
    holds = [sale.take("bob", name) for name in ("red", "blue")]
    for name in ("red", "blue"):
        sale.enter("ann", name)
    page = sale.visit(new_page())
    expect(page.locator(".place")).to_have_count(2)
    for hold in holds:
        sale.post(f"reservations/{hold['id']}/release")
    expect(page.locator("#hold")).to_contain_text("1 more reserved for you")
    for paid in (1, 2):
        button(page, "Pay now").click()
        expect(page.locator("#order-list li")).to_have_count(paid)
    expect_notice(page, "Paid.")


def test_a_dropped_entry_says_why_until_the_buyer_enters_again(demo, new_page):
    sale = demo.sale(waiting_list=True, currency="PTS", currency_decimals=3)
    first = sale.take("bob")
    page = sale.visit(new_page())
    button(page, "Join the waiting list").click()
    expect(page.locator(".place")).to_contain_text("PTS 89.900")
    sale.edit(items=[{"id": "red", "price": 99_900}])
    sale.post(f"reservations/{first['id']}/release")
    expect_notice(page, "has ended, because the price went up")
    button(page, "中文").click()
    expect_notice(page, "商品价格上调")

    button(page, "立即抢购").click()
    expect_notice(page, "抢到了")
    expect(page.get_by_role("status")).not_to_contain_text("价格")


def test_a_buyer_saves_a_receipt_and_is_told_everywhere_that_the_draw_has_no_beacon(demo, new_page, tmp_path):
    sale = demo.sale(admission="draw", opens_at=in_seconds(3600))
    store = sale.visit(new_page())
    button(store, "Enter the draw").click()
    receipt = saved(store, "Save receipt", tmp_path)
    with store.expect_popup() as opened:
        store.get_by_role("link", name="Check this draw").click()
    page = opened.value
    expect_verdict(page, PARTLY, receipt.read_text(), caution="The draw has not been made", yours="Entered: red")

    sale.edit(opens_at=in_seconds(0))
    expect(store.locator("#hold")).to_be_visible()
    expect(store.locator("#no-beacon")).to_contain_text("no verified public randomness")
    expect_verdict(page, PARTLY, yours="you won", randomness="Only a secret")
    expect(page.locator("#caution li")).to_contain_text(
        ["no verified beacon", "After 1 entry, the shop moved the draw"]
    )
    button(store, "中文").click()
    expect(store.locator("#no-beacon")).to_contain_text("没有使用经过验证的公开随机数")
    expect(button(store, "保存凭证")).to_have_count(2)

    console = sign_in(new_page(), demo.url, demo.admin_key, f"#/activities/{sale.id}")
    expect(console.get_by_text("This draw has no verified beacon")).to_be_visible()
    expect(console.get_by_role("row").filter(has_text="drawn")).to_contain_text("no verified beacon")


def test_a_sale_that_hides_its_stock_says_when_its_receipts_can_be_had(demo, new_page):
    sale = demo.sale(show_stock=False)
    store = sale.visit(new_page())
    button(store, "Buy now").click()
    button(store, "Save receipt").click()
    expect(store.locator("#proof")).to_contain_text("can be saved once it has ended")
    expect(store.locator("#no-beacon")).to_be_hidden()
