"""Measures a rush whose live page is open in a real Chromium, against one that nobody watches.

The browser shares the node's cores here, which it would not in a real sale, and its cost counts.
"""

from __future__ import annotations

import os
import shutil
import time
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, Page, sync_playwright

from .door import STOCK, checked, warmed_up
from .load import prepared, send
from .report import Findings
from .scenarios import Run
from .stack import BenchError, processes, running

SECONDS = 3
# When the page has asked for the traffic since this last ran, in Unix milliseconds.
POLLS = """() => {
    const polls = performance.getEntriesByType("resource").filter(({ name }) => name.endsWith("/traffic"));
    performance.clearResourceTimings();
    return polls.map(({ startTime }) => performance.timeOrigin + startTime);
}"""


@dataclass(frozen=True)
class Turn:
    per_second: float
    server_cpu_us: float
    browser_cores: float


def browser_seconds() -> float:
    table, family = processes(), [os.getpid()]
    for pid in family:
        family.extend(child for child, process in table.items() if process.parent == pid)
    return sum(table[pid].own_seconds for pid in family if table[pid].name.startswith("chrom"))


def turn(run: Run, page: Page, is_watched: bool) -> Turn:
    run.open_sale(STOCK)
    if is_watched:
        with page.expect_response("**/traffic"):
            page.goto(f"{run.stack.url}/console#/activities/{run.activity}")
    with prepared(run.reservations(), run.supply) as file:
        cpu, browser, began = run.stack.cpu(), browser_seconds(), time.time()
        load = send(run.stack.url, file, run.seconds, 201)
        cpu, browser, ended = run.stack.cpu().since(cpu), browser_seconds() - browser, time.time()
    if is_watched:
        # A page that had stopped polling would be free.
        if not any(began < poll / 1000 < ended for poll in page.evaluate(POLLS)):
            raise BenchError("the console did not ask for the traffic during the rush")
        page.goto(f"{run.stack.url}/console#/search")
    checked(run, load)
    return Turn(load.per_second, (cpu.server + cpu.postgres) * 1e6 / load.answered, browser * 1e6 / load.micros)


def pair(binary: Path, browser: Browser, order: tuple[str, str]) -> dict[str, Turn]:
    """On a new stack, so that no audit, vacuum or expiry of an earlier sale falls into a turn."""
    with running(binary) as stack, browser.new_context(locale="en-US") as profile:
        run = warmed_up(stack)
        run = replace(run, seconds=SECONDS, supply=run.supply * SECONDS // run.seconds)
        page = profile.new_page()
        page.goto(f"{stack.url}/console#/search")
        page.get_by_label("Key").fill(stack.admin_key)
        page.keyboard.press("Enter")
        page.get_by_role("heading", name="Search").wait_for()
        return {name: turn(replace(run, activity=name), page, name == "watched") for name in order}


def play(binary: Path, rounds: int) -> Findings:
    if not (program := shutil.which(os.environ.get("CHROMIUM", "chromium")) or shutil.which("google-chrome")):
        raise BenchError("Chromium is missing: install it, or name it in CHROMIUM")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--no-proxy-server"])
        orders = ("alone", "watched"), ("watched", "alone")
        pairs = [pair(binary, browser, orders[number % 2]) for number in range(rounds)]

    def ratio(figure: str) -> float:
        return float(median(getattr(each["watched"], figure) / getattr(each["alone"], figure) for each in pairs))

    usual = median(each["alone"].per_second for each in pairs)
    findings = Findings(figures={"console": pairs})
    findings.add_share("open console", ratio("per_second"), 0.95, f"of the normal {usual:,.0f} holds a second")
    findings.note(f"{ratio('server_cpu_us'):6.1%} of the node's and Postgres's normal CPU time for a hold")
    findings.note(f"{median(each['watched'].browser_cores for each in pairs):6.1%} of a core went to the browser")
    return findings
