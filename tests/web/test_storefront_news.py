"""A page that stays open on a phone tells its buyer the truth, where they are looking. axe-core sees each state."""

import re
import time
from collections.abc import Callable
from typing import Any

import pytest
from accessibility import assert_accessible
from consoles import HURRY
from playwright.sync_api import Locator, Page, Route, expect
from storefronts import PHONE, Demo, Sale, button, buy_after, expect_notice, in_seconds, item, on_reserve

Phone = Callable[..., Page]
# What a browser does when its user has blocked cookies.
BLOCK_STORAGE = """for (const name of ["localStorage", "sessionStorage"]) {
  Object.defineProperty(window, name, { get() { throw new DOMException("denied", "SecurityError"); } });
}"""
# Runs the monotonic clock ahead, as if the page had been left open.
SKIP = "(ms) => { const now = performance.now.bind(performance); performance.now = () => now() + ms; }"


@pytest.fixture
def phone(new_page: Phone) -> Phone:
    def open_page(**options: Any) -> Page:
        page = new_page(**PHONE, **options)
        page.add_init_script(HURRY)
        return page

    return open_page


def expect_news(page: Page, english: str | re.Pattern[str], chinese: str) -> None:
    """The buyer can see the message without scrolling, in either language."""
    expect(expect_notice(page, english)).to_be_in_viewport(ratio=0.99)
    assert_accessible(page)
    # A real press would scroll to the top of the page.
    page.locator("#language").dispatch_event("click")
    expect_notice(page, chinese)
    page.locator("#language").dispatch_event("click")


def pay(sale: Sale, hold: str, ref: str = "paid") -> int:
    status: int = sale.demo.call(f"{sale.path}/reservations/{hold}/confirm", {"payment_ref": f"{ref}-{hold}"})[0]
    return status


def top_of(target: Locator) -> float:
    box = target.bounding_box()
    assert box
    return box["y"]


def test_a_draw_tells_who_won_who_did_not_and_when_it_has_sold_out(demo: Demo, phone: Phone) -> None:
    sale = demo.sale(admission="draw", opens_at=in_seconds(3600), items=[item(), item("blue")])
    for buyer in ("ann", "bob", "cat"):
        sale.enter(buyer)
    for buyer in ("dan", "eve", "fay"):
        sale.enter(buyer, "blue")
    page = sale.visit(phone(), "ann")
    expect_news(page, "Your entry is in", "登记成功")
    sale.edit(opens_at=in_seconds(0))
    expect_notice(page, re.compile("You won the draw|You were not drawn"))

    def become(buyer: str) -> None:
        button(page, "Sign out").click()
        sale.visit(page, buyer)

    entries = [demo.ok(f"{sale.path}/entries?buyer={buyer}")["entries"][0] for buyer in ("ann", "bob", "cat")]
    winner, _, last = sorted(entries, key=lambda entry: entry["rank"])
    become(winner["buyer"])
    expect_news(page, "You won the draw!", "恭喜中签")
    become(last["buyer"])
    expect_news(page, "You were not drawn. If a winner does not pay", "本次未中签")
    expect(page.locator(".place")).to_contain_text("1 ahead of you for this item")
    expect(page.locator(".rank")).to_have_text("No. 2")

    assert pay(sale, winner["reservation"]) == 200
    expect_news(page, "You were not drawn. It sold out", "已售罄")
    expect(page.locator(".place")).to_contain_text("no need to wait")
    expect(page.locator(".rank")).to_be_hidden()


def test_a_winner_who_waits_for_room_in_the_checkout_is_not_told_that_they_lost(demo: Demo, phone: Phone) -> None:
    sale = demo.sale(admission="draw", opens_at=in_seconds(3600), items=[item(stock=2)], max_open_holds=1)
    entries = [f"{sale.path}/entries/{sale.enter(buyer)['id']}" for buyer in ("ann", "bob")]
    sale.edit(opens_at=in_seconds(0))
    page = phone()
    page.goto(sale.address)
    expect(page.locator(".item small")).to_have_text("1 left")
    first, second = sorted(map(demo.ok, entries), key=lambda entry: entry["rank"])
    sale.visit(page, second["buyer"])
    expect(page.locator(".place")).to_contain_text("You are next")
    expect(page.locator("#counter")).not_to_contain_text("not drawn", ignore_case=True, use_inner_text=True)
    assert pay(sale, first["reservation"]) == 200
    expect_notice(page, "You won the draw!")


def test_a_waiting_list_counts_for_the_item_and_invites_nobody_to_wait_in_vain(demo: Demo, phone: Phone) -> None:
    items = [item(), item("blue"), item("green", stock=0)]
    sale = demo.sale(items=items, waiting_list=True, limit_per_buyer=None)
    red, blue = sale.take("bob"), sale.take("bob", "blue")
    for buyer in ("cat", "dan"):
        sale.enter(buyer, "blue")
    page = sale.visit(phone())
    page.get_by_role("radio", name="Green").check()
    expect(button(page, "Sold out")).to_be_disabled()
    page.get_by_role("radio", name="Red").check()
    button(page, "One more").click()
    expect(button(page, "Not that many left")).to_be_disabled()
    button(page, "One fewer").click()
    button(page, "Join the waiting list").click()
    expect(page.locator(".rank")).to_have_text("No. 1")
    expect_news(page, "Your entry is in", "登记成功")

    assert pay(sale, red["id"]) == pay(sale, blue["id"]) == 200
    expect_news(page, "It sold out before your turn came", "在轮到你之前已售罄")
    expect(button(page, "Sold out")).to_be_disabled()
    button(page, "Give up my place").click()
    expect(button(page, "Keep my place")).to_be_enabled()
    assert_accessible(page)
    sale.post("stock-adjustments", item="red", change=1, reason="a test")
    expect_news(page, "Your turn has come.", "轮到你了")


def test_a_dropped_entry_says_why_at_once_when_the_stock_is_hidden(demo: Demo, phone: Phone) -> None:
    sale = demo.sale(waiting_list=True, show_stock=False)
    first = sale.take("bob")
    for buyer in [*(f"other-{number}" for number in range(40)), "ann"]:
        sale.enter(buyer, price=89_900)
    page = sale.visit(phone())
    expect(page.locator(".place")).to_contain_text("40 ahead of you")
    sale.edit(items=[{"id": "red", "price": 99_900}])
    sale.post(f"reservations/{first['id']}/release")
    expect_news(page, "has ended, because the price went up", "商品价格上调")


def test_in_a_grace_period_nobody_is_told_to_pay(demo: Demo, phone: Phone) -> None:
    sale = demo.sale(hold_seconds=1, grace_seconds=300)
    sale.take("ann")
    page = sale.visit(phone())
    expect_news(page, "The time to pay is up", "支付时间已到")
    expect(button(page, "Pay now")).to_be_disabled()


def test_the_end_of_a_grace_period_a_late_payment_and_refunds_show_without_a_reload(demo: Demo, phone: Phone) -> None:
    sale = demo.sale(items=[item(stock=2)], limit_per_buyer=2, hold_seconds=1, grace_seconds=1)
    held = sale.post("reservations", buyer="ann", lines=[{"item": "red", "quantity": 2}])
    page = phone()
    # However slow the machine, the page shows time to pay until Pay is pressed.
    in_time = {"reservations": [{**held, "expires_at": in_seconds(600)}]}
    page.route("**/reservations", lambda route: route.fulfill(json=in_time))
    # The provider takes the money, and its notice is slow.
    page.route("**/shop/pay/**", lambda route: route.fulfill(json={}))
    button(sale.visit(page), "Pay now").click()
    page.unroute("**/reservations")
    expect_news(page, "If you paid, don\N{RIGHT SINGLE QUOTATION MARK}t pay again", "请勿重复支付")
    expect(page.locator("#buy")).to_have_text("I have not paid: buy again")

    hold = held["id"]
    assert pay(sale, hold) == 200
    expect_news(page, "Paid.", "支付成功")
    expect(page.locator("#buy")).to_be_hidden()
    assert pay(sale, hold, "twice") == 409
    expect_news(page, "We could not use one of your payments", "一笔付款未能使用")
    sale.post(f"reservations/{hold}/refund", refund_ref="twice", payment_ref=f"twice-{hold}")
    sale.post(f"reservations/{hold}/refund", refund_ref="one", restock=True, lines=[{"item": "red"}])
    expect_news(page, "Part of your order has been refunded", "部分退款")
    expect(page.locator(".refund")).to_have_text("Refunded: Red \N{MULTIPLICATION SIGN} 1 · CN¥899.00")
    sale.post(f"reservations/{hold}/refund", refund_ref="rest", restock=True)
    expect_news(page, re.compile("^Your order has been refunded"), "订单已退款")


def test_a_payment_that_bought_nothing_shows_as_owed_and_then_as_returned(demo: Demo, phone: Phone) -> None:
    sale = demo.sale(show_stock=False)
    hold = sale.take("ann")["id"]
    page = sale.visit(phone())
    expect_notice(page, "reserved for you")
    sale.post("release-holds", reason="a test")
    expect_notice(page, "cancelled")
    assert pay(sale, hold) == 409
    expect_news(page, "You will get it back in full", "将全额退回")
    sale.post(f"reservations/{hold}/refund", refund_ref="back", payment_ref=f"paid-{hold}")
    expect_news(page, "have returned it in full", "已全额退回")


def test_a_buyer_with_an_order_reads_it_only_when_the_log_has_grown_and_ever_more_rarely(
    demo: Demo, phone: Phone
) -> None:
    sale = demo.sale(items=[item(stock=9)], checkout="instant")
    sale.take("ann")
    page = sale.visit(phone())
    expect_notice(page, "nothing more to do")
    reads: list[str] = []
    page.on("request", lambda request: reads.append(request.url) if "authorization" in request.headers else None)
    page.evaluate(SKIP, 40_000)
    for _ in range(3):
        page.wait_for_event("request")
    assert reads == []
    for left, buyer in [(7, "bob"), (6, "cat"), (5, "dan")]:
        sale.take(buyer)
        expect(page.locator(".item small")).to_have_text(f"{left} left")
    assert len(reads) == 1


@pytest.mark.parametrize("width", [360, 1100])
def test_buy_stays_under_the_thumb_as_the_sale_opens(demo: Demo, phone: Phone, width: int) -> None:
    sale, page = demo.sale(opens_at=in_seconds(3600)), phone()
    page.set_viewport_size({"width": width, "height": 740})
    sale.visit(page)
    expect(button(page, "Not open yet")).to_be_in_viewport(ratio=1)
    assert_accessible(page)
    before = [top_of(page.locator(target)) for target in ("#buy", ".item")]
    sale.edit(opens_at=in_seconds(0))
    expect(button(page, "Buy now")).to_be_enabled()
    assert [top_of(page.locator(target)) for target in ("#buy", ".item")] == before

    buy_after(page, lambda: sale.post("pause", reason="a test"))
    expect_news(page, "The sale is paused", "活动已暂停")
    assert top_of(page.locator("#buy")) == before[0]


def test_a_refusal_is_beside_its_button_and_goes_when_it_stops_being_true(demo: Demo, phone: Phone) -> None:
    sale = demo.sale(items=[item(f"size-{size}") for size in range(36, 48)])
    page = phone()
    page.goto(sale.address)
    page.fill("#name", " ")
    button(page, "Sign in").click()
    expect_news(page, "That name", "该昵称")
    page.fill("#name", "ann")
    expect(page.locator("#sign-in-refusal")).to_be_empty()
    button(page, "Sign in").click()

    page.get_by_role("radio", name="Size-47").check()
    buy_after(page, lambda: sale.take("bob", "size-47"))
    expect_news(page, "Others have reserved the last ones", "暂时被抢完了")
    assert 0 < top_of(page.locator("#buy")) - top_of(page.locator("#buy-refusal")) < 130
    sale.post("release-holds", reason="a test")
    expect(page.locator("#buy-refusal")).to_be_empty()

    page.unroute("**/reservations")
    button(page, "Buy now").click()
    expect_news(page, "reserved for you", "抢到了")
    page.route("**/shop/pay/**", lambda route: route.fulfill(status=409, json={"code": "forbidden"}))
    button(page, "Pay now").click()
    expect_news(page, "not allowed to do that", "无权进行此操作")
    assert 0 < top_of(page.locator("#pay-refusal")) - top_of(page.locator("#pay")) < 130
    button(page, "Change item or quantity").click()
    expect(button(page, "This is what you have")).to_be_disabled()
    assert_accessible(page)


def test_a_press_made_offline_is_taken_back_and_never_sent(demo: Demo, new_page: Phone) -> None:
    sale = demo.sale(items=[item(), item("blue")])
    page = sale.visit(new_page(**PHONE))
    expect(button(page, "Buy now")).to_be_enabled()
    page.context.set_offline(True)
    button(page, "Buy now").click()
    # The page is still trying, and would get through with its next try.
    button(page, "Cancel this request").click()
    expect_news(page, "It will not be sent again", "已撤回")
    page.context.set_offline(False)
    page.get_by_role("radio", name="Blue").check()
    button(page, "Buy now").click()
    expect_notice(page, "reserved for you")
    assert [event["lines"][0]["item"] for event in sale.events("reserved")] == ["blue"]


def test_a_press_that_had_arrived_shows_after_it_is_taken_back(demo: Demo, phone: Phone) -> None:
    sale = demo.sale(items=[item(stock=5)], limit_per_buyer=None)
    page = sale.visit(phone())
    keys = on_reserve(page, lambda route, _: route.abort())
    button(page, "Buy now").click()
    expect_news(page, "safe to try again", "请放心重试")
    button(page, "Cancel this request").click()
    expect(button(page, "Buy now")).to_be_enabled()
    # A proxy delivers one of the tries at last.
    sale.post("reservations", buyer="ann", lines=[{"item": "red"}])
    expect_notice(page, "reserved for you")
    assert len(keys) == 4


def test_with_storage_blocked_a_hanging_reply_is_retried_within_seconds(demo: Demo, phone: Phone) -> None:
    sale, page = demo.sale(items=[item(stock=5)], limit_per_buyer=None), phone()
    page.add_init_script(BLOCK_STORAGE)
    page.goto(f"{demo.shop.url}?activity=missing")
    expect(page.get_by_role("heading", level=1)).to_have_text("There is no such sale")
    assert_accessible(page)
    sale.visit(page)
    sent_at: list[float] = []

    def hang_once(route: Route, nth: int) -> None:
        sent_at.append(time.monotonic())
        if nth == 1:
            assert route.fetch().status == 201
        else:
            route.continue_()

    keys = on_reserve(page, hang_once)
    button(page, "Buy now").click()
    button(page, "Pay now").click()
    expect_news(page, "Paid.", "支付成功")
    assert keys == keys[:1] * 2
    assert sent_at[1] - sent_at[0] < 9
    assert len(sale.events("reserved")) == 1
