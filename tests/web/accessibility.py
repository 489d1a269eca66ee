"""Runs axe-core on a page as it stands."""

from functools import cache
from pathlib import Path

from playwright.sync_api import Page

AXE = Path(__file__).parents[2] / "node_modules/axe-core/axe.min.js"
# Without `preload`, axe fetches nothing, which a page's policy might forbid.
RUN = "axe.run({ resultTypes: ['violations'], preload: false }).then((found) => found.violations)"


@cache
def axe_source() -> str:
    assert AXE.is_file(), "axe-core is missing: run `npm ci`"
    return AXE.read_text(encoding="utf-8")


def assert_accessible(page: Page) -> None:
    """Fails if axe-core finds a serious or critical fault in what the page shows now."""
    # A page's policy would refuse a script tag, but does not bind what the debugger evaluates.
    if not page.evaluate("'axe' in window"):
        page.evaluate(f"() => {{ {axe_source()} }}")
    faults = [
        f"{rule['id']} at {node['target']}: {node['failureSummary']}"
        for rule in page.evaluate(RUN)
        for node in rule["nodes"]
        if node["impact"] in ("serious", "critical")
    ]
    assert not faults, "\n".join(faults)
