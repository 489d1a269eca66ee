"""The API reference shows the node's own document, within its policy and with no call to any other host."""

from accessibility import assert_accessible
from consoles import button, proxied
from playwright.sync_api import expect


def test_the_reference_shows_and_tries_a_route_under_a_prefix_with_no_other_host(node, new_page):
    page, urls = new_page(), []
    page.on("request", lambda request: urls.append(request.url))
    with proxied(node) as proxy:
        policy = page.goto(f"{proxy.url}/docs").headers["content-security-policy"]
        page.locator('[data-path="/v1/time"]').click()
        button(page, "Try it out").click()
        button(page, "Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"now"')
        assert page.url.endswith("get_time")
        page.locator('[data-path$="/stock-adjustments"]').click()
        button(page, "Try it out").click()
        assert_accessible(page)

    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert [url for url in urls if not url.startswith((f"{proxy.url}/", "data:"))] == []


def test_the_reference_says_so_when_it_cannot_get_the_document(node, new_page):
    page = new_page()
    page.route("**/openapi.json", lambda route: route.abort())
    page.goto(f"{node.url}/docs")
    expect(page.get_by_text("The API reference could not be loaded")).to_be_visible()
    assert_accessible(page)
