"""Who gets into the console, what stays text in it, and what another site can do with it: nothing."""

import subprocess
from urllib.parse import quote

from accessibility import assert_accessible
from consoles import Sale, button, expect_counts, link, region, sign_in, site, unique, visit
from nodes import CLEAN_ENV
from playwright.sync_api import expect


def test_only_a_key_signs_in_and_it_is_kept_in_the_tab_alone(node, binary, new_page):
    token = subprocess.check_output([binary, "token", "ann"], env={**CLEAN_ENV, **node.settings}, text=True).strip()
    page, urls = new_page(), []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(f"{node.url}/console")
    for given, words in {token: "a buyer's token", "x" * 40: "does not know this key", "钥匙": "only ASCII"}.items():
        page.get_by_label("Key").fill(given)
        page.keyboard.press("Enter")
        expect(page.get_by_text(words)).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0
    assert_accessible(page)

    sign_in(page, node.url, node.admin_key)
    assert page.context.storage_state() == {"cookies": [], "origins": []}
    assert not any(node.admin_key in url for url in urls)
    assert all(url.startswith((f"{node.url}/", "data:")) for url in urls)
    button(page, "Sign out").click()
    assert page.evaluate("sessionStorage.length") == 0

    sign_in(page, node.url, node.admin_key)
    page.evaluate("sessionStorage.setItem(sessionStorage.key(0), 'a-key-that-has-been-withdrawn')")
    link(page, "Refunds owed").click()
    expect(page.get_by_text("no longer accepts your key")).to_be_visible()
    expect(page).to_have_title("Sign in · Doorbuster")


def test_an_auditor_and_a_shop_see_no_controls(node, new_page):
    sale, page = Sale(node), new_page()
    for key, webhook_links in ((node.auditor_key, 1), (node.shop_key, 0)):
        sign_in(page, node.url, key, sale.page)
        expect_counts(page, available=10, held=0, sold=0)
        expect(page.get_by_role("button")).to_have_text(["Sign out"])
        expect(link(page, "Webhooks")).to_have_count(webhook_links)
        link(page, "Activities").click()
        expect(page.get_by_role("table")).to_be_visible()
        expect(link(page, "New activity")).to_have_count(0)
        visit(page, "#/new")
        expect(page.get_by_text("Only an admin creates")).to_be_visible()
        visit(page, f"{sale.page}/settings")
        expect(page.get_by_role("button")).to_have_text(["Sign out", "Refresh"])
        expect(link(page, "Edit settings")).to_have_count(0)
        visit(page, f"{sale.page}/settings/edit")
        expect(page.get_by_text("Only an admin edits")).to_be_visible()
        button(page, "Sign out").click()


def test_users_text_stays_text_and_fits_a_phone_on_every_page(node, new_page):
    title, buyer, image = "<script>", "=1+1", "<img src=x onerror=alert(1)>" + "W" * 100
    sale = Sale(node, id=unique("0"), title=title, items=[{"id": "shoe", "title": image, "price": 1999, "stock": 9}])
    reservation = sale.hold(buyer)
    sale.pay(reservation, "first")
    sale.pay(reservation, image)
    sale.hold(image)
    node.ok(f"{sale.path}/pause", {"reason": image})
    sale.wait_for_orders()
    page = sign_in(new_page(viewport={"width": 390, "height": 800}), node.url, node.admin_key, "#/new")
    pages = {
        "#/": [title],
        f"{sale.page}/replay": [title, image],
        "#/refunds": [buyer, image],
        f"{sale.page}/orders": [title, buyer, image],
        f"#/search?q={quote(image)}": [buyer, image],
        f"{sale.page}/timeline?buyer={quote(buyer)}": [title, f"Events of {buyer}", image],
        f"#/search?q={quote(title)}": [f"No order matches “{title}”"],
        f"{sale.page}/audit": [title],
        f"{sale.page}/settings": [title, image],
        f"{sale.page}/settings/edit": [title, "Reason"],
        f"{sale.page}/changes": [title, image],
        f"#/new?from={sale.id}": ["Move all times"],
        sale.page: [title, buyer, image],
    }
    for to, texts in pages.items():
        before = page.locator(".page").element_handle()
        visit(page, to)
        before.wait_for_element_state("hidden")
        for text in texts:
            expect(page.get_by_role("main")).to_contain_text(text)
        assert page.locator("main script, main img").count() == 0, to
        assert page.evaluate("document.documentElement.scrollWidth") == 390, to
    expect(page).to_have_title(f"Live · {title} · Doorbuster")
    expect(region(page, "Latest events")).to_contain_text(f"“{image}”")
    button(page, "Adjust stock").click()
    expect(page.get_by_role("dialog").get_by_role("option")).to_have_text([f"{image} (shoe)"])


def test_the_policy_allows_nothing_inline_or_foreign(node, new_page):
    policy = new_page().goto(f"{node.url}/console").headers["content-security-policy"]
    assert dict(directive.split(" ", 1) for directive in policy.split("; ")) == {
        **dict.fromkeys(["default-src", "base-uri", "form-action", "frame-ancestors"], "'none'"),
        **dict.fromkeys(["script-src", "style-src", "connect-src"], "'self'"),
        "img-src": "'self' data:",
        "require-trusted-types-for": "'script'",
    }


def test_another_site_can_neither_frame_the_console_nor_act_as_its_admin(node, new_page):
    sale = Sale(node)
    console, close = sign_in(new_page(), node.url, node.admin_key, sale.page), f"{node.url}{sale.path}/close"
    html = f'<iframe src="{node.url}/console"></iframe><form method="post" action="{close}"><button>Win</button></form>'
    with site(lambda *_: (200, {"content-type": "text/html"}, html.encode())) as other:
        # In the very tab that holds the key.
        console.goto(other)
        expect(console.frame_locator("iframe").locator("#top")).to_have_count(0)
        assert console.frames[1].url.startswith("chrome-error:")
        with console.expect_response(close) as fetched:
            console.evaluate("url => fetch(url, {method: 'POST', mode: 'no-cors', credentials: 'include'})", close)
        with console.expect_response(close) as posted:
            button(console, "Win").click()
        assert (fetched.value.status, posted.value.status) == (401, 401)
        console.wait_for_url(close)

    console.goto(f"{node.url}/console{sale.page}")
    expect(button(console, "Close")).to_be_visible()
    assert (sale.status()["state"], console.context.cookies()) == ("open", [])
    assert all("frame-ancestors" in fault for fault in new_page.faults)
    new_page.faults.clear()
