"""The page that `rehearse --html` writes."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from accessibility import assert_accessible
from nodes import CLEAN_ENV, Node
from playwright.sync_api import Page, expect
from storefronts import PHONE, item


def test_the_report_is_accessible_in_light_and_dark(
    binary: str, node: Node, new_page: Callable[..., Page], tmp_path: Path
) -> None:
    sale, report = tmp_path / "sale.json", tmp_path / "report.html"
    sale.write_text(json.dumps({"id": "drop", "title": "Winter runner", "currency": "CNY", "items": [item(stock=5)]}))
    crowd = ["--buyers=20", "--arrival-seconds=0", "--pay-percent=100"]
    command = [binary, "rehearse", str(sale), f"--url={node.url}", *crowd, f"--html={report}"]
    subprocess.run(command, env={**CLEAN_ENV, **node.settings}, check=True, capture_output=True, timeout=120)
    for scheme, screen in [("light", PHONE), ("dark", {})]:
        page = new_page(color_scheme=scheme, **screen)
        page.goto(report.as_uri())
        expect(page.get_by_role("heading", level=1)).to_have_text("Winter runner")
        assert_accessible(page)
