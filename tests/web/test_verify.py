"""`/verify` passes an honest receipt and draw, wherever it is opened, and says in plain words what a shop has faked."""

import json
import subprocess
import time
from datetime import datetime, timezone
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import Request

import pytest
from consoles import Sale, button, proxied, site
from forgeries import WEB, Signer, base64, consistency, inclusion, redrawn, root, with_extra
from nodes import CLEAN_ENV, DIRECT, serving
from playwright.sync_api import expect
from storefronts import in_seconds
from verifying import FAILED, PARTLY, PASSED, UNCHECKED, choose, expect_verdict, saved

# The values that drand publishes for quicknet, and the signature of its round 1000.
QUICKNET = {
    "public_key": "83cf0f2896adee7eb8b5f01fcad3912212c437e0073e911fb90022d3e760183c8c4b450b6a0a6c3ac6a5776a2d106451"
    "0d1fec758c921cc22b0e17e63aaf4bcb5ed66304de9cf809bd274ca73bab4af5a6e9c76a4bc09e76eae8991ef5ece45a",
    "genesis_time": 1_692_803_367,
    "period": 3,
}
ROUND_1000 = "b44679b9a59af2ec876b1a6b1ad52ea9b1615fc3982b19576350f93447cb1125e342b73a8dd2bacbe47e4b6b63ed5e39"


@pytest.fixture(scope="module")
def signer(browser):
    with browser.new_page() as page:
        yield Signer(page, 7)


@pytest.fixture(scope="module")
def shop(binary, signer, tmp_path_factory):
    """A node whose signing key and beacon the tests have."""
    chain = tmp_path_factory.mktemp("beacon") / "info.json"
    chain.write_text(signer.chain())
    flags = f"--signing-key={signer.signing_key}", f"--drand-chain={chain}", "--drand-delay-seconds=3"
    with serving(binary, *flags) as node:
        yield node


def until(read):
    deadline = time.monotonic() + 30
    while not (found := read()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.05)
    return found


def receipt_of(sale, path):
    headers = {"Authorization": f"Bearer {sale.node.admin_key}"}

    def read():
        try:
            with DIRECT.open(Request(f"{sale.node.url}{sale.path}/{path}/receipt", headers=headers), timeout=60) as got:
                return got.read().decode()
        except HTTPError as problem:
            if problem.code != 503:
                raise
            return None

    return until(read)


class Draw(Sale):
    """Six buyers for two pairs, and a seventh who is withdrawn before the draw. The first in rank forfeits."""

    def __init__(self, node, signer, binary):
        items = [{"id": "shoe", "price": 1999, "stock": 2}]
        super().__init__(node, admission="draw", beacon=True, opens_at=in_seconds(5), items=items)
        self.ids = {}
        for buyer in ("ann", "bob", "cat", "dan", "eve", "fay", "gus"):
            entry = node.ok(f"{self.path}/entries", {"buyer": buyer, "lines": [{"item": "shoe"}]})["id"]
            self.ids[buyer] = entry
        node.ok(f"{self.path}/entries/{entry}", method="DELETE")
        self.receipts = {buyer: receipt_of(self, f"entries/{entry}") for buyer, entry in self.ids.items()}

        until(lambda: self.record()["digest"])
        beacon = self.record()["beacon"]
        until(lambda: datetime.now(timezone.utc) > datetime.fromisoformat(beacon["round_at"].replace("Z", "+00:00")))
        node.ok(f"{self.path}/draw", {"signature": signer.round(beacon["round"])})
        self.by_rank = [entry["id"] for entry in sorted(self.record()["entries"], key=lambda entry: entry["rank"])]
        first, second = (node.ok(f"{self.path}/entries/{entry}")["reservation"] for entry in self.by_rank[:2])
        self.buyers = {entry: buyer for buyer, entry in self.ids.items()}
        command = [binary, "token", self.buyers[self.by_rank[0]]]
        token = subprocess.check_output(command, env={**CLEAN_ENV, **node.settings}, text=True).strip()
        node.ok(f"{self.path}/reservations/{first}/release", {}, key=token)
        self.pay(second, "ref-1")

    def record(self):
        return self.node.ok(f"{self.path}/draw")


@pytest.fixture(scope="module")
def draw(shop, signer, binary):
    return Draw(shop, signer, binary)


def lie(proxy, **answers):
    """Replaces the replies of the routes that end in these names. An answer turns the query into the body."""

    def spoil(request, reply):
        url = urlsplit(request.path)
        answer = answers.get(url.path.split("/")[-1])
        if not answer:
            return reply
        body = answer({name: value for name, [value] in parse_qs(url.query).items()})
        return 200, {}, (body if isinstance(body, str) else json.dumps(body)).encode()

    proxy.spoil = spoil


def test_an_honest_draw_shows_its_randomness_its_winners_and_the_buyers_own_entry(draw, signer, new_page):
    page = new_page(viewport={"width": 320, "height": 640})
    policy = page.goto(f"{draw.node.url}/verify?activity={draw.id}").headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy

    # The tests' beacon is not drand's, and that is the only thing to be wary of.
    record = draw.record()
    expect_verdict(page, PARTLY, proved="drew the 6 entries again", unproved="That your own entry is in the draw")
    expect(page.locator("#caution li")).to_contain_text(["one that the shop chose"])
    expect(page.locator("#caution li")).to_have_count(1)
    expect(page.locator("#proved")).to_contain_text("before the round was due")
    expect(page.locator("#unproved")).to_contain_text("no other sealed list or promise")
    expect(page.locator("#randomness li")).to_contain_text([f"Round {record['beacon']['round']}", record["randomness"]])
    expect(page.locator("#source")).to_contain_text("The shop handed over the key just now")
    groups = page.locator("#results details")
    expect(groups.locator("summary")).to_have_text(["Winners 2", "Forfeited their turn 1", "Still waiting 3"])
    expect(groups.nth(0).locator("code")).to_have_text(draw.by_rank[1:3])
    expect(groups.nth(1).locator("code")).to_have_text(draw.by_rank[:1])

    page.get_by_label("key").fill(signer.verifier_key)
    rank = draw.by_rank.index(draw.ids["ann"]) + 1
    expect_verdict(page, PARTLY, draw.receipts["ann"], yours=f"No. {rank} of 6", proved="Your entry is among those")
    expect(page.locator("#yours")).to_contain_text("It belongs to “ann”")
    expect(page.locator("#source")).to_contain_text("You gave the key")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    button(page, "中文").click()
    expect(page.locator("#yours")).to_contain_text(f"你抽到第 {rank} 号")


def test_a_saved_copy_keeps_the_key_and_checks_from_a_file_with_the_shop_or_without(draw, new_page, tmp_path):
    page = new_page()
    served = page.goto(f"{draw.node.url}/verify").body()
    expect_verdict(page, PARTLY, draw.receipts["ann"], yours="“ann”")
    copy = saved(page, "Save this page", tmp_path)
    assert draw.ids["ann"] not in copy.read_text()

    page = new_page()
    page.goto(copy.as_uri())
    expect_verdict(page, PARTLY, draw.receipts["bob"], proved="Your entry is among", source="noted in this copy")
    evidence = saved(page, "Save the evidence", tmp_path).read_text()
    assert draw.receipts["bob"].split("\n")[1] not in evidence

    # A copy that the browser or curl saved knows no shop, and has the policy in it all the same.
    plain = tmp_path / "plain.html"
    plain.write_bytes(served.replace(b"\n", b"\r\n"))
    page, urls = new_page(), []
    page.on("request", lambda request: urls.append(request.url))
    page.goto(plain.as_uri())
    assert "default-src 'none'" in page.locator("meta[http-equiv]").get_attribute("content")
    expect_verdict(page, UNCHECKED, draw.receipts["bob"], verdict="can only be checked with")
    choose(page, "Saved evidence", evidence)
    expect_verdict(page, PARTLY, proved="Your entry is among", source="The key came with the saved evidence")
    assert urls == [plain.as_uri()]

    page.get_by_label("Saved evidence").set_input_files([])
    page.get_by_label("The sale").fill(f"{draw.node.url}{draw.path}/draw")
    expect_verdict(page, PARTLY, proved="Your entry is among", source=f"fetched just now from {draw.node.url}")


def test_a_changed_event_or_a_wrong_key_fails_and_a_resaved_receipt_does_not(shop, signer, new_page):
    sale = Sale(shop)
    hold = sale.hold("<b>ann</b>")
    sale.pay(hold, "ref-2")
    receipt = receipt_of(sale, f"reservations/{hold}")
    page = new_page()
    page.goto(f"{shop.url}/verify")
    expect_verdict(page, PASSED, receipt, yours="Order confirmed: shoe", proved="still has your event")
    expect(page.locator("#yours")).to_contain_text("<b>ann</b>")
    for resaved in (f"\ufeff{receipt}\n\n".replace("\n", " \r\n"), receipt.strip().encode("utf-16")):
        expect_verdict(page, PASSED, resaved)

    for old, new in [(b"shoe\x01", b"shoe\x02"), (b"<b>ann", b"<b>bob")]:
        expect_verdict(page, FAILED, with_extra(receipt, old, new), failed="The receipt has been changed")
        expect(page.locator("#yours")).to_be_hidden()
    expect_verdict(page, UNCHECKED, receipt[:200], verdict="“saved.txt” is not a receipt")

    key = page.get_by_label("key")
    key.fill(Signer(new_page(), 8).verifier_key)
    expect_verdict(page, FAILED, receipt, failed="The receipt is not signed with this key", source="another key")
    key.fill(f"{key.input_value()}\n{signer.verifier_key}")
    expect_verdict(page, PASSED)
    for text, complaint in [(signer.verifier_key[:-1], "incomplete or mistyped"), (signer.signing_key, "secret")]:
        key.fill(text)
        expect_verdict(page, UNCHECKED, verdict=complaint)


def test_a_dropped_entry_and_a_wrong_round_are_caught_however_well_the_record_adds_up(draw, signer, new_page):
    record, page = draw.record(), new_page()
    beacon, without_ann = record["beacon"], [entry for entry in record["entries"] if entry["id"] != draw.ids["ann"]]
    next_round = {**beacon, "round": beacon["round"] + 1}
    next_value = signer.round(next_round["round"])
    swapped = [{**entry, "rank": {5: 6, 6: 5}.get(entry["rank"], entry["rank"])} for entry in record["entries"]]
    favoured = [{**entry, "status": "served"} if entry["rank"] == 6 else entry for entry in record["entries"]]
    with proxied(draw.node) as proxy:
        page.goto(f"{proxy.url}/verify")
        expect_verdict(page, FAILED, draw.receipts["gus"], failed="Your entry is not in the draw")
        for forged, complaint in [
            ({**record, "entries": without_ann, "count": 5}, "not the one that was sealed"),
            (redrawn(record, entries=without_ann), "not those that the signed log sealed"),
            (redrawn(record, randomness=next_value), f"value for round {beacon['round']}"),
            (redrawn(record, randomness=record["randomness"].upper()), "randomness is not the beacon"),
            (redrawn(record, randomness=next_value, beacon=next_round), "not the one that the signed log promised"),
            (redrawn(record, beacon=None), "had not announced"),
            (redrawn(record, secret="00" * 32), "not the one that it promised"),
            ({**record, "entries": swapped}, "not the one that the randomness gives"),
            ({**record, "entries": favoured}, "No. 4 was passed over"),
        ]:
            lie(proxy, draw=lambda _, forged=forged: forged)
            expect_verdict(page, FAILED, draw.receipts["bob"], failed=complaint)
            expect(page.locator("#results")).to_be_hidden()

        lie(proxy, draw=lambda _: "<html>")
        expect_verdict(page, UNCHECKED, verdict="not in the form that it should have")


def test_entries_that_the_shop_removed_ahead_of_a_winner_leave_a_draw_only_partly_proved(draw, new_page):
    record, page = draw.record(), new_page()

    def show(rank, served_late=False, **changes):
        entries = [{**entry, **changes} if entry["rank"] == rank else entry for entry in record["entries"]]
        lie(proxy, draw=lambda _: {**record, "entries": entries, "served_late": served_late})

    with proxied(draw.node) as proxy:
        page.goto(f"{proxy.url}/verify?activity={draw.id}")
        show(6, status="withdrawn", ended_by="shop")
        expect_verdict(page, PARTLY, results="Removed by the shop 1")
        expect(page.locator("#caution li")).to_have_count(1)
        show(6, served_late=True, status="withdrawn", ended_by="shop")
        expect_verdict(page, PARTLY, caution="starting with No. 6")
        show(2, status="withdrawn", outcome=None, ended_by=None)
        expect_verdict(page, PARTLY, caution="starting with No. 2")
        show(1, ended_by="shop")
        receipt = draw.receipts[draw.buyers[draw.by_rank[0]]]
        expect_verdict(page, PARTLY, receipt, caution="starting with No. 1", yours="cancelled, and not by you")
        button(page, "中文").click()
        expect(page.locator("#caution")).to_contain_text("从第 1 号起")


def test_after_a_purge_a_receipt_is_still_genuine_and_the_page_advises_an_export(shop, new_page):
    sale = Sale(shop)
    hold = sale.hold("ann")
    receipt = receipt_of(sale, f"reservations/{hold}")
    sale.pay(hold, "ref-3")
    shop.ok(f"{sale.path}/close", {})
    receipt_of(sale, f"reservations/{hold}")
    shop.ok(sale.path, method="DELETE")
    page = new_page()
    page.goto(f"{shop.url}/verify")
    expect_verdict(page, PARTLY, receipt, proved="The receipt is genuine", caution="Ask the shop for an export")


def test_a_record_that_moves_on_while_its_pages_are_read_is_not_taken_for_an_unfair_one(draw, new_page):
    record, reads = draw.record(), []

    def one_entry(query):
        index = int(query.get("cursor", 0))
        entry = record["entries"][index]
        is_stale = entry["rank"] == 2 and index not in reads
        reads.append(index)
        entry = {**entry, "status": "waiting", "outcome": None} if is_stale else entry
        return {**record, "entries": [entry], "next_cursor": str(index + 1) if index < 5 else None}

    with proxied(draw.node) as proxy:
        lie(proxy, draw=one_entry)
        page = new_page()
        page.goto(f"{proxy.url}/verify?activity={draw.id}")
        expect_verdict(page, PARTLY, proved="drew the 6 entries again", results="Winners 2")


def test_only_quicknets_own_key_and_times_count_as_quicknet(draw, new_page):
    def unsigned(opens_at="2023-08-23T15:58:54Z", **changes):
        beacon = {**QUICKNET, "name": "quicknet", "round": 1000, **changes}
        record = redrawn(draw.record(), beacon=beacon, randomness=ROUND_1000, opens_at=opens_at)
        lie(proxy, draw=lambda _: record, events=lambda _: {"events": []})

    with proxied(draw.node) as proxy:
        page = new_page()
        page.goto(f"{proxy.url}/verify?activity={draw.id}")
        unsigned()
        expect_verdict(page, PARTLY, proved="round 1000 of quicknet", caution="no signed proof")
        expect(page.locator("#caution li")).to_have_count(1)
        unsigned(opens_at="2023-08-23T15:59:24Z")
        expect_verdict(page, FAILED, failed="Round 1000 was public while entries were still being taken")
        unsigned(genesis_time=1_792_803_367)
        expect_verdict(page, PARTLY, caution="one that the shop chose")
        unsigned(round=1001)
        expect_verdict(page, FAILED, failed="value for round 1001")


def test_an_older_receipt_tells_a_rewritten_log_from_one_that_lost_events_in_a_halt(shop, signer, new_page, tmp_path):
    sale = Sale(shop)
    holds = [sale.hold(buyer) for buyer in ("ann", "bob", "cat", "dan")]
    receipt_of(sale, f"reservations/{holds[-1]}")
    receipt = receipt_of(sale, f"reservations/{holds[1]}")
    origin, size = receipt.split("\n\n")[1].split("\n")[:2]
    assert size == "5"
    leaves = [bytes.fromhex(event["hash"]) for event in sale.events()]
    after_a_halt = f"{signer.name}/{sale.id}/6-{'0' * 16}"

    def sign_anew(origin, kept):
        log = leaves[:kept] + [bytes([seq]) * 32 for seq in range(kept, 9)]
        note = signer.checkpoint(origin, log)

        def prove(query):
            return {"proof": [base64(each) for each in consistency(log, int(query["from"]))]}

        lie(proxy, checkpoint=lambda _: note, consistency=prove)

    with proxied(shop) as proxy:
        page = new_page()
        page.goto(f"{proxy.url}/verify")
        receipt_of(sale, f"reservations/{sale.hold('eve')}")
        expect_verdict(page, PASSED, receipt, proved="nothing before it has been changed")
        evidence = saved(page, "Save the evidence", tmp_path).read_text()
        shortened = signer.checkpoint(origin, leaves[:4])
        lie(proxy, checkpoint=lambda _: shortened)
        expect_verdict(page, FAILED, failed="The log has been rewritten")
        sign_anew(origin, kept=4)
        expect_verdict(page, FAILED, failed="The log has been rewritten")
        sign_anew(after_a_halt, kept=2)
        expect_verdict(page, FAILED, failed="Your event is lost")
        sign_anew(after_a_halt, kept=3)
        expect_verdict(page, PARTLY, caution="Yours is still in the latest log")
        sign_anew(after_a_halt, kept=5)
        expect_verdict(page, PASSED, proved="The sale was halted after your receipt was made")

        proxy.spoil = lambda request, reply: (500, {}, b"") if "consistency" in request.path else reply
        expect_verdict(page, PARTLY, caution="could not be compared")

        # Evidence from before a receipt lacks its event, and that is no fault of the shop's.
        choose(page, "Saved evidence", evidence)
        newer = receipt_of(sale, f"reservations/{sale.hold('fay')}")
        expect_verdict(page, PARTLY, newer, caution="could not be compared")


def test_the_proofs_of_every_small_tree_are_accepted_and_none_that_is_spoiled(new_page):
    leaves = [bytes([seq]) * 32 for seq in range(18)]
    cases = [
        {
            "index": index,
            "size": size,
            "roots": [root(leaves[: index + 1]).hex(), root(leaves[:size]).hex()],
            "path": [each.hex() for each in inclusion(leaves[:size], index)],
            "proof": [each.hex() for each in consistency(leaves[:size], index + 1)],
        }
        for size in range(1, 19)
        for index in range(size)
    ]

    def serve(request, _):
        if not request.path.endswith(".js"):
            return 200, {"content-type": "text/html"}, b'<script src="/vendor/noble.iife.min.js"></script>'
        return 200, {"content-type": "text/javascript"}, (WEB / request.path[1:]).read_bytes()

    judge = """async (cases) => {
      const { includesLeaf, isPrefixOf, treeEndingWith } = await import("/verify/merkle.js");
      const junk = new Uint8Array(32);
      const spoiled = (list) => [[...list, junk], [junk, ...list],
        ...list.flatMap((_, at) => [list.with(at, junk), list.toSpliced(at, 1)])];
      return cases.filter(({ index, size, ...hex }) => {
        const [roots, path, proof] = [hex.roots, hex.path, hex.proof].map((list) => list.map(noble.hexToBytes));
        const [older, newer] = [{ size: index + 1, root: roots[0] }, { size, root: roots[1] }];
        const leaf = new Uint8Array(32).fill(index);
        return !includesLeaf(newer, leaf, index, path) || !isPrefixOf(older, newer, proof)
          || noble.bytesToHex(treeEndingWith(newer, leaf, index, path).root) !== hex.roots[0]
          || includesLeaf(newer, leaf, index + 1, path) || isPrefixOf({ ...older, root: junk }, newer, proof)
          || spoiled(path).some((wrong) => includesLeaf(newer, leaf, index, wrong))
          || spoiled(proof).some((wrong) => isPrefixOf(older, newer, wrong));
      });
    }"""
    with site(serve) as url:
        page = new_page()
        page.goto(url)
        assert page.evaluate(judge, cases) == []
