"""What the tests of the console's pages about orders, people and deliveries share."""

import os
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

from accessibility import assert_accessible
from nodes import Node
from playwright.sync_api import Locator, Page, Route

NewPage = Callable[..., Page]
PHONE_WIDTH = 390


def fact(scope: Page | Locator, name: str) -> Locator:
    return scope.locator("dt", has_text=re.compile(f"^{name}$")).locator("+ dd")


def run_sql(node: Node, statements: str) -> None:
    subprocess.run(["psql", "-Xq", node.settings["DOORBUSTER_DATABASE_URL"], "-c", statements], check=True)


def lose_next_reply(page: Page, pattern: str) -> None:
    """The node gets the next such request and acts on it, and the page never hears."""

    def lose(route: Route) -> None:
        route.fetch()
        route.abort()

    page.route(pattern, lose, times=1)


def look_over(page: Page, name: str) -> None:
    """Checks that the page is accessible and fits a phone. With SCREENSHOTS set, it leaves pictures in that folder."""
    assert_accessible(page)
    desktop = page.viewport_size
    assert desktop
    folder = os.environ.get("SCREENSHOTS")
    for width in (PHONE_WIDTH, desktop["width"]):
        page.set_viewport_size({"width": width, "height": desktop["height"]})
        if folder:
            page.screenshot(path=Path(folder) / f"{name}-{width}.png", full_page=True)
        assert page.evaluate("document.documentElement.scrollWidth") == width
