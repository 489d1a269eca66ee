"""One wish makes one call, whatever a finger or a key does meanwhile. Presses come through Chromium's own input."""

import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from storefronts import button, expect_notice, give_up, in_seconds, item, on_reserve, refuse

TOUCH = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True}
INSTANT = {"items": [item(price=500, stock=9)], "checkout": "instant"}
ENTER = {"key": "Enter", "code": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"}
SPACE = {"key": " ", "code": "Space", "windowsVirtualKeyCode": 32, "text": " "}


class Hand:
    """Presses at a steady pace. Each press is stamped with the time when it was due, so a slow machine keeps it."""

    def __init__(self, page, gap):
        self.page, self.gap, self.due = page, gap, None
        self.input = page.context.new_cdp_session(page)

    def next_time(self):
        self.due = time.time() if self.due is None else self.due + self.gap
        self.page.wait_for_timeout(max(1000 * (self.due - time.time()), 0))
        return self.due

    def tap(self, spot, times=1):
        for _ in range(times):
            at = self.next_time()
            for kind, points in [("touchStart", [spot]), ("touchEnd", [])]:
                self.input.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points, "timestamp": at})

    def key(self, key, *kinds, repeat=False):
        at = self.next_time()
        for kind in kinds:
            self.input.send("Input.dispatchKeyEvent", {**key, "type": kind, "autoRepeat": repeat, "timestamp": at})

    def press(self, key, times=1):
        for _ in range(times):
            self.key(key, "keyDown", "keyUp")

    def hold_down(self, key, repeats):
        for nth in range(repeats + 1):
            self.key(key, "keyDown", repeat=nth > 0)
        self.key(key, "keyUp")

    def tap_until(self, spot, target):
        for _ in range(150):
            self.tap(spot)
            if target.is_visible():
                return
        pytest.fail(f"{target} did not appear")


def middle(target):
    box = target.bounding_box()
    return {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}


def ready(page, name):
    expect(button(page, name)).to_be_enabled()
    return button(page, name)


def note_changes(page):
    """Gives a list that gets the last word of each route by which the page changes something."""
    routes = []

    def note(request):
        if request.method in ("POST", "DELETE"):
            path = urlsplit(request.url).path
            routes.append("pay" if "/pay/" in path else "withdraw" if "/entries/" in path else path.split("/")[-1])

    page.on("request", note)
    return routes


@pytest.mark.parametrize("focus", ["#buy", ".item input"])
def test_enter_twice_makes_one_order_and_a_later_enter_another(demo, new_page, focus):
    sale = demo.sale(**INSTANT, limit_per_buyer=2)
    page = sale.visit(new_page())
    ready(page, "Claim now")
    page.focus(focus)
    Hand(page, gap=0.3).press(ENTER, times=2)
    expect_notice(page, "nothing more to do")
    ready(page, "Claim now")
    assert len(sale.events("confirmed")) == 1

    page.keyboard.press("Enter")
    expect(page.locator("#order-list li")).to_have_count(2)


# A system may wait longer than the page's quiet moment before it repeats a key.
@pytest.mark.parametrize(("key", "gap", "repeats"), [(ENTER, 0.05, 40), (ENTER, 1.3, 2), (SPACE, 0.05, 25)])
def test_a_held_key_makes_one_order(demo, new_page, key, gap, repeats):
    sale = demo.sale(**INSTANT, limit_per_buyer=5)
    page = sale.visit(new_page())
    calls = note_changes(page)
    ready(page, "Claim now").focus()
    Hand(page, gap).hold_down(key, repeats)
    expect(page.locator("#orders")).to_be_visible()
    ready(page, "Claim now")
    assert calls == ["reservations"]


def test_five_taps_make_one_hold_and_press_nothing_that_takes_the_buttons_place(demo, new_page):
    sale = demo.sale(items=[item(price=500, stock=9)], limit_per_buyer=None)
    page = sale.visit(new_page(**TOUCH))
    calls, hand = note_changes(page), Hand(page, gap=0.2)
    hand.tap(middle(ready(page, "Buy now")), times=5)
    ready(page, "Pay now")
    assert calls == ["reservations"]
    give_up(page, "Cancel")

    # Which button lands under the finger depends on the screen, so this run tries each.
    hand = Hand(page, gap=0.2)
    hand.tap_until(middle(ready(page, "Buy now")), page.locator("#hold"))
    for name in ("Pay now", "Cancel", "Sign out"):
        hand.tap(middle(button(page, name)), times=3)
    hand = Hand(page, gap=0.2)
    hand.tap_until(middle(ready(page, "Pay now")), page.locator("#orders"))
    hand.tap(middle(button(page, "Buy now")), times=3)
    ready(page, "Buy now")
    assert calls == ["reservations", "release", "reservations", "pay"]


def test_a_tap_that_comes_just_after_a_slow_reply_is_no_new_wish(demo, new_page):
    sale, held_back = demo.sale(**INSTANT, limit_per_buyer=None), []
    page = sale.visit(new_page(**TOUCH))
    keys = on_reserve(page, lambda route, nth: held_back.append(route) if nth == 1 else route.continue_())
    # These taps are too far apart to be one run.
    Hand(page, gap=1.2).tap(middle(ready(page, "Claim now")), times=3)
    page.wait_for_timeout(1200)
    hand = Hand(page, gap=0)
    hand.next_time()
    held_back[0].continue_()
    expect(page.locator("#orders")).to_be_visible()
    hand.tap(middle(button(page, "Claim now")))
    ready(page, "Claim now")
    # A slow machine may let the reply take so long that the same request is sent again.
    assert len(set(keys)) == 1


def test_taps_from_signing_in_until_after_the_opening_buy_once(demo, new_page):
    sale, page = demo.sale(**INSTANT, limit_per_buyer=None, opens_at=in_seconds(3600)), new_page(**TOUCH)
    page.goto(sale.address)
    page.fill("#name", "ann")
    calls, hand = note_changes(page), Hand(page, gap=0.2)
    hand.tap_until(middle(button(page, "Sign in")), button(page, "Not open yet"))
    hand.tap(middle(page.locator("#buy")), times=2)
    sale.edit(opens_at=in_seconds(1))
    for _ in range(150):
        hand.tap(middle(page.locator("#buy")))
        if page.locator("#orders").is_visible():
            break
    hand.tap(middle(page.locator("#buy")), times=8)
    ready(page, "Claim now")
    assert calls == ["sign-in", "reservations"]


@pytest.mark.parametrize(("code", "tries"), [("not_open", 2), ("price_changed", 1)])
def test_a_run_goes_on_after_a_refusal_only_if_it_came_too_early(demo, new_page, code, tries):
    page = demo.sale(**INSTANT, limit_per_buyer=None).visit(new_page())
    keys = on_reserve(page, lambda route, nth: refuse(route, 409, code) if nth == 1 else route.continue_())
    ready(page, "Claim now").focus()
    hand = Hand(page, gap=0.2)
    for _ in range(150):
        hand.press(ENTER)
        if page.locator("#buy-refusal").inner_text() or page.locator("#orders").is_visible():
            break
    hand.press(ENTER, times=8)
    ready(page, "Claim now")
    assert len(keys) == tries


def test_cancelling_asks_first_and_no_repeated_press_answers(demo, new_page):
    sale = demo.sale()
    sale.take("ann")
    page = sale.visit(new_page(**TOUCH))
    calls, question = note_changes(page), page.get_by_role("alertdialog", name="Cancel your reservation?")
    ready(page, "Cancel").focus()
    Hand(page, gap=0.05).hold_down(ENTER, repeats=25)
    expect(ready(page, "Keep it")).to_be_focused()
    page.keyboard.press("Escape")
    expect(ready(page, "Cancel")).to_be_focused()

    hand = Hand(page, gap=0.2)
    hand.tap_until(middle(button(page, "Cancel")), question)
    hand.tap(middle(button(page, "Yes, cancel it")), times=3)
    ready(page, "Keep it").tap()
    expect(question).to_be_hidden()
    assert calls == []

    ready(page, "Cancel").tap()
    spot, hand = middle(ready(page, "Yes, cancel it")), Hand(page, gap=0.2)
    hand.tap_until(spot, page.locator("#buy"))
    hand.tap(middle(page.locator("#buy")), times=3)
    ready(page, "Buy now")
    assert calls == ["release"]


def test_a_turn_that_comes_ends_the_question_and_taps_meant_for_it_do_not_pay(demo, new_page):
    sale = demo.sale(waiting_list=True)
    first = sale.take("bob")
    page = sale.visit(new_page(**TOUCH))
    calls = note_changes(page)
    button(page, "Join the waiting list").tap()
    button(page, "Give up my place").tap()
    ready(page, "Yes, give it up")
    hand = Hand(page, gap=0)
    hand.next_time()
    sale.post(f"reservations/{first['id']}/release")
    expect(page.get_by_role("alertdialog")).to_be_hidden()
    expect(page.locator("#counter")).to_be_focused()
    hand.tap(middle(button(page, "Pay now")))
    ready(page, "Pay now")
    assert calls == ["entries"]
