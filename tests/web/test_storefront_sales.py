"""Phases, access codes, quantities, changes of a hold and unit codes, on a phone."""

import re

import pytest
from consoles import HURRY
from playwright.sync_api import expect
from storefronts import PHONE, button, buy_after, click_in_a_run, expect_notice, in_seconds, item, on_reserve

HOUR = 3600


@pytest.fixture
def page(new_page):
    page = new_page(**PHONE)
    page.add_init_script(HURRY)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def phase(name, starts_in, **settings):
    return {"id": name, "starts_at": in_seconds(starts_in), **settings}


def expect_countdown(page, label, hours):
    """The time is a little under `hours` away."""
    expect(page.get_by_role("timer", name=label)).to_have_text(re.compile(rf"^0{hours - 1}:5\d:\d\d$"))


def change_to(page, name):
    button(page, "Change item or quantity").click()
    page.get_by_role("radio", name=name).check()


def lose_the_first_reply(route, nth):
    if nth > 1:
        return route.continue_()
    assert route.fetch().status == 200
    return route.abort()


def test_the_page_counts_down_between_phases_and_a_phase_has_its_own_limit(demo, page):
    phases = [
        phase("morning", -2 * HOUR, ends_at=in_seconds(-HOUR)),
        phase("noon", 2 * HOUR - 1, add_stock={"red": 5}, limit_per_buyer=1),
        phase("evening", 4 * HOUR - 1),
    ]
    sale = demo.sale(items=[item(stock=0)], phases=phases, checkout="instant", limit_per_buyer=2)
    sale.visit(page)
    expect_countdown(page, "Next round in", hours=2)
    expect(page.locator("#next-phase")).to_have_text(re.compile("Next round: noon.*1 per person"))
    expect(page.locator(".item small")).to_have_text("None right now")
    expect(button(page, "Not open yet")).to_be_disabled()

    sale.edit(phases=[phase("noon", 1)])
    button(page, "Claim now").click()
    expect(button(page, "You have reached the limit")).to_be_disabled()
    expect(page.locator("#this-phase")).to_contain_text("This round: noon")
    expect_countdown(page, "Next round in", hours=4)
    button(page, "中文").click()
    expect_countdown(page, "距下一场", hours=4)


def test_a_sale_whose_last_phase_is_over_has_ended(demo, page):
    demo.sale(phases=[phase("only", -2 * HOUR, ends_at=in_seconds(-HOUR))]).visit(page)
    expect(button(page, "Sale ended")).to_be_disabled()
    expect(page.get_by_role("timer")).to_have_count(0)


def test_a_refused_buyer_sees_their_next_chance_and_gets_in_with_an_access_code(demo, page):
    phases = [phase("early", -60, tiers=["<b>vip"]), phase("members", 2 * HOUR - 1, tiers=["member"])]
    sale = demo.sale(items=[item(stock=5)], phases=[*phases, phase("public", 3 * HOUR - 1)])
    sale.post("access-codes", codes=["FRIEND", "TAKEN"], tier="<b>vip")
    sale.post("reservations", buyer="bob", lines=[{"item": "red"}], access_code="TAKEN")
    sale.visit(page)
    expect(page.locator("#this-phase")).to_contain_text("Only for: <b>vip")
    button(page, "Buy now").click()
    expect_notice(page, "This round is not open to you")
    expect_countdown(page, "Your next chance in", hours=3)

    for code, news in [("WRONG", "is not valid"), ("TAKEN", "has been used up"), (" friend ", "reserved for you")]:
        page.get_by_label("Access code").fill(code)
        page.keyboard.press("Enter")
        expect_notice(page, news)
    expect(page.locator("#access-code")).to_have_value("")


def test_a_buyer_who_has_guessed_too_often_is_told_so_and_can_go_on_without_a_code(demo, page):
    demo.sale().visit(page)
    button(page, "I have an access code").click()
    expect(page.get_by_label("Access code")).to_be_focused()
    limited = {"status": 429, "json": {"code": "rate_limited", "limit": "access_code"}}
    keys = on_reserve(page, lambda route, nth: route.fulfill(**limited) if nth == 1 else route.continue_())
    for code, news in [("GUESS", "Too many wrong access codes"), ("", "reserved for you")]:
        page.get_by_label("Access code").fill(code)
        page.keyboard.press("Enter")
        expect_notice(page, news)
    assert len(set(keys)) == len(keys) == 2


def test_the_limits_bound_the_quantity_and_an_order_shows_its_codes(demo, page):
    sale = demo.sale(items=[item(price=1000, stock=0) | {"codes": "imported"}], max_per_order=3, limit_per_buyer=5)
    codes = ["<img src=x>", "W" * 60, "C-3", "C-4", "C-5", "C-6"]
    sale.post("items/red/codes", codes=codes)
    sale.visit(page)
    for _ in range(2):
        button(page, "One more").click()
    expect(button(page, "One more")).to_be_disabled()
    expect(page.locator("#choice-total")).to_have_text("CN¥30.00")
    button(page, "Buy now").click()
    expect(page.locator("#hold")).to_contain_text("Red \N{MULTIPLICATION SIGN} 3")
    expect(page.locator(".code")).to_have_count(0)
    button(page, "Pay now").click()
    expect(page.locator(".code")).to_have_text(codes[:3])
    expect(page.locator("#quantity")).to_have_text("2")

    refund = f"reservations/{sale.events('confirmed')[0]['reservation']}/refund"
    for void, units in [(codes[2:3], {"lines": [{"item": "red"}]}), (codes[:3], {})]:
        sale.post(refund, refund_ref=f"refund-{len(void)}", restock=False, **units)
        page.reload()
        expect(page.locator(".code").filter(has_text="Void").locator("code")).to_have_text(void)
        expect(page.locator(".code")).to_have_count(3)


def test_a_refused_change_keeps_the_hold_and_a_lost_reply_changes_it_once(demo, page):
    items = [item(), item("blue"), item("green", price=99_900)]
    sale = demo.sale(items=items, quotas=[{"id": "pairs", "size": 2, "items": ["red", "blue", "green"]}])
    held = sale.take("ann")
    sale.visit(page)
    change_to(page, "Blue")
    page.route("**/change", lambda route: (sale.take("bob", "blue"), route.continue_()), times=1)
    button(page, "Change to this").click()
    expect_notice(page, re.compile("Others have reserved the last ones.*You still have your reservation"))
    expect(page.locator("#hold-goods")).to_have_text("Red \N{MULTIPLICATION SIGN} 1")

    # The quota is full now, and the swap fits only because the hold gives its own place back.
    page.get_by_role("radio", name="Green").check()
    keys = on_reserve(page, lose_the_first_reply, "change")
    button(page, "Change to this").dblclick()
    expect(page.locator("#hold-total")).to_have_text("CN¥999.00")
    assert keys == keys[:1] * 2
    assert len(sale.events("changed")) == 1

    expect(button(page, "Pay now")).to_be_enabled()
    click_in_a_run(button(page, "Pay now"), nth=3)
    expect(button(page, "Pay now")).to_be_enabled()
    assert sale.events("confirmed") == []
    button(page, "Pay now").click()
    expect_notice(page, "Paid.")
    (paid,) = sale.events("confirmed")
    assert (paid["reservation"], paid["amount"]) == (held["id"], 99_900)


def test_an_unanswered_change_is_sent_again_after_a_reload(demo, page):
    sale = demo.sale(items=[item(), item("blue")])
    sale.take("ann")
    sale.visit(page)
    keys = on_reserve(page, lambda route, nth: route.abort() if nth <= 4 else route.continue_(), "change")
    change_to(page, "Blue")
    button(page, "Change to this").click()
    expect_notice(page, "safe to try again")
    expect(page.get_by_role("radio", name="Red")).to_be_disabled()
    page.reload()
    expect(page.locator("#hold-goods")).to_have_text("Blue \N{MULTIPLICATION SIGN} 1")
    expect(button(page, "Pay now")).to_be_visible()
    assert keys == keys[:1] * 5


def test_the_page_pays_only_the_amount_that_it_showed(demo, page):
    sale = demo.sale(items=[item(), item("blue", price=50_000)])
    held = f"reservations/{sale.take('ann')['id']}"
    sale.visit(page)

    def change_in_another_tab(route):
        sale.post(f"{held}/change", lines=[{"item": "blue"}])
        route.continue_()

    page.route("**/shop/pay/**", change_in_another_tab, times=1)
    button(page, "Pay now").click()
    expect_notice(page, "you were not charged")
    expect(page.locator("#hold-total")).to_have_text("CN¥500.00")

    assert demo.call(f"{sale.path}/{held}/confirm", {"payment_ref": "gift card", "amount": 20_000})[0] == 409
    expect(page.locator("#hold-total")).to_have_text("CN¥300.00")
    expect(button(page, "Change item or quantity")).to_be_hidden()
    button(page, "Pay now").click()
    expect_notice(page, "Paid.")
    assert [(paid["amount"], paid["received"]) for paid in sale.events("confirmed")] == [(30_000, 50_000)]


def test_an_item_that_is_taken_off_sale_says_so(demo, page):
    sale = demo.sale()
    sale.visit(page)
    buy_after(page, lambda: sale.edit(items=[{"id": "red", "on_sale": False}]))
    expect_notice(page, "taken off sale")
    expect(button(page, "Not on sale")).to_be_disabled()
