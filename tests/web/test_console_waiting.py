"""A sale that waits for an admin gets going again from the console: after a halt, and before a draw."""

import json
import socket
from datetime import datetime, timedelta

from accessibility import assert_accessible
from consoles import HURRY, Sale, button, expect_counts, fill, link, region, sign_in, until
from playwright.sync_api import expect


def redis(node, command):
    """Gives the last line of the reply."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(node.settings["DOORBUSTER_REDIS_URL"].removeprefix("unix://"))
        connection.sendall(f"{command}\r\n".encode())
        return connection.recv(4096).decode().splitlines()[-1]


def halt(sale):
    """Redis remembers more events than the log has, as after a restore, when the node next loads the sale."""
    node, keys = sale.node, f"KEYS *{sale.id}*:mark:*"
    until(lambda: redis(node, f"GET {redis(node, keys)}") == "0 2")
    redis(node, f'SET {redis(node, keys)} "0 9"')
    # Carrying limits over is a change that has the sale loaded again.
    earlier = Sale(node)
    node.ok(f"{earlier.path}/close", {})
    node.ok(sale.path, {"carry_over": [earlier.id]}, method="PATCH")
    until(lambda: sale.status()["state"] == "halted")


def test_a_halted_sale_says_what_was_lost_and_is_resumed_once_that_is_made_up_for(node, new_page):
    sale = Sale(node)
    sale.hold("ann")
    halt(sale)
    page = sign_in(new_page(), node.url, node.admin_key, sale.page)
    card, dialog = region(page, "This sale is halted"), page.get_by_role("dialog")
    expect(card).to_contain_text("end at event 3. Events lost after that: at least 6.")
    expect(button(page, "Pause")).to_have_count(0)
    assert_accessible(page)

    button(card, "Withdraw units").click()
    fill(dialog, {"Change": "-6", "Reason": "sold after the backup"})
    page.keyboard.press("Enter")
    expect_counts(page, available=3, held=1, sold=0)
    button(card, "Resume the halted sale").click()
    expect(dialog).to_contain_text("or they are sold again")
    fill(dialog, {"Reason": "reconciled"})
    page.keyboard.press("Enter")
    expect(dialog.locator("input:invalid")).to_have_count(1)
    dialog.get_by_label("I have made up").check()
    button(dialog, "Resume the halted sale").click()
    expect(page.locator("#state")).to_have_text("open")
    expect(card).to_be_hidden()
    assert sale.try_to_buy("bob")["status"] == "held"
    link(page, "Changes").click()
    expect(page.locator("tbody tr")).to_contain_text(["ends the halt", "-6 shoe", "found to end at event 3"])


def test_a_draw_is_given_its_randomness_and_takes_no_false_round(node, new_page):
    page = new_page()
    page.add_init_script(HURRY)
    sign_in(page, node.url, node.admin_key)
    named = Sale(node, admission="draw", opens_at="2099-01-01T00:00:00Z", randomness_source="Friday's lottery")
    verified = Sale(node, admission="draw", opens_at="2099-01-01T00:00:00Z", beacon=True)
    node.ok(f"{named.path}/entries", {"buyer": "ann", "lines": [{"item": "shoe"}]})
    for sale in (named, verified):
        soon = datetime.fromisoformat(node.ok("/v1/time")["now"]) + timedelta(seconds=1.5)
        node.ok(sale.path, {"opens_at": soon.isoformat()}, method="PATCH")
    card, dialog = region(page, "The draw is waiting"), page.get_by_role("dialog")

    page.goto(f"{node.url}/console{named.page}")
    expect(card).to_contain_text("Entries sealed: 1.It is made when an admin posts the value of “Friday's lottery”")
    button(card, "Post the randomness").click()
    fill(dialog, {"Value": "4 8 15 16"})
    button(dialog, "Make the draw").click()
    expect_counts(page, available=9, held=1, sold=0)
    expect(card).to_be_hidden()
    assert node.ok(f"{named.path}/draw")["randomness"] == "4 8 15 16"

    page.goto(f"{node.url}/console{verified.page}")
    beacon = node.ok(f"{verified.path}/draw")["beacon"]
    address = f"https://api.drand.sh/{beacon['chain_hash']}/public/{beacon['round']}"
    expect(link(card, "open the round")).to_have_attribute("href", address)
    assert_accessible(page)
    button(card, "Post the round").click()
    dialog.get_by_role("textbox").fill(json.dumps({"round": 1, "randomness": "1" * 64, "signature": "a" * 96}))
    with page.expect_response("**/draw") as posted:
        button(dialog, "Make the draw").click()
    assert (posted.value.request.post_data_json, posted.value.status) == ({"signature": "a" * 96}, 422)
    expect(dialog.get_by_role("textbox")).to_have_attribute("aria-invalid", "true")
