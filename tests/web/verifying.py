"""A reader at `/verify`."""

from accessibility import assert_accessible
from consoles import button
from playwright.sync_api import expect

PASSED, PARTLY, FAILED, UNCHECKED = "Every check passed", "Only partly proved", "A check failed", "Nothing was checked"


# Each kind of report is checked by axe-core once.
checked_reports = set()


def choose(page, label, content):
    data = content if isinstance(content, bytes) else content.encode()
    page.get_by_label(label).set_input_files({"name": "saved.txt", "mimeType": "text/plain", "buffer": data})


def expect_verdict(page, headline, receipt=None, **sections):
    """Presses Check, and expects a text in each of the sections that is named."""
    if receipt:
        choose(page, "Your receipt", receipt)
    button(page, "Check").click()
    expect(page.get_by_role("status")).to_contain_text(headline)
    for section, text in sections.items():
        expect(page.locator(f"#{section}")).to_be_visible()
        expect(page.locator(f"#{section}")).to_contain_text(text)
    if (kind := (headline, *sorted(sections))) not in checked_reports:
        checked_reports.add(kind)
        assert_accessible(page)


def saved(page, name, folder):
    with page.expect_download() as started:
        button(page, name).first.click()
    path = folder / started.value.suggested_filename
    started.value.save_as(path)
    return path
