"""The end of a run, on a whole stack: buy all that is left, then take the logs and the engine's own audit."""

from __future__ import annotations

import json
import time
from collections import Counter

from .checks import check, miscarried, overlooked, stranded
from .crowd import Crowd
from .halts import Loss
from .history import Finding
from .host import PATIENCE_SECONDS, within
from .ledger import Ledger
from .sales import BUSY, PURCHASES
from .timing import GIVE_UP_SECONDS, StuckError
from .workload import Sale, about, about_entry, hold_of

# The most units with codes that an order may have.
LARGEST_ORDER = 1_000


class Closing:
    def __init__(self, crowd: Crowd, sale: Sale, losses: list[Loss]) -> None:
        self._losses = losses
        self._crowd, self._sale, self._path = crowd, sale, f"/v1/activities/{sale.id}"
        self.export = b""
        # An export reads and verifies the whole log, as a replay does, so its time stands in for a replay's.
        self.export_seconds = 0.0

    async def findings(self, is_selling: bool) -> list[Finding]:
        is_emptied, left = is_selling and self._sale in BUSY, list[Finding]()
        try:
            if is_emptied:
                await within(GIVE_UP_SECONDS, self._holds_have_ended)
                # Looked at before anyone else enters, which could wake a line that had stopped.
                at_rest = await self._ledger()
                left += overlooked(at_rest)
                await self._buy_the_rest(at_rest)
            ledger = await self._ledger()
        except StuckError as error:
            return [Finding("log", str(error))]
        left += stranded(ledger) if is_emptied else []
        left += miscarried(ledger, PURCHASES if "carry_over" in self._sale.terms else {})
        found = check(self._crowd.calls, ledger, self._crowd.began_at, self._losses)
        return [*found, *left, *await self._audit(ledger.head if is_selling else None)]

    async def _holds_have_ended(self) -> bool:
        status, shown = await self._crowd.any_node().client.json(self._path)
        if status != 200 or (self._sale.is_draw and not shown["line"]["drawn"]):
            return False
        return not any(item["held"] for item in shown["items"])

    async def _buy_the_rest(self, ledger: Ledger) -> None:
        """As much at a time as the limits allow, since an edit of them would deal the stock afresh."""
        crowd = self._crowd
        # While anyone waits, a payment that is slow to come would buy nothing.
        for entry in ledger.line.waiting:
            await crowd.insist(about_entry(self._sale, entry, "withdraw"))
        bought = Counter[str]()
        for item in ledger.stock.items:
            left = ledger.stock.obtainable(item, ledger.head, bought)
            while left > 0:
                quantity = min(left, ledger.item_limits[item] or ledger.limit or LARGEST_ORDER)
                call = await crowd.insist(self._sale.ask(crowd, {item: quantity}))
                if call.outcome != "ok" or not (hold := hold_of(call.shown)):
                    break
                await crowd.insist(about(hold, "confirm", payment_ref=crowd.name("payment")))
                left -= quantity
                bought[item] += quantity
        for item in ledger.stock.items:
            # If there is a unit too many, this takes it.
            await crowd.insist(self._sale.ask(crowd, {item: 1}))

    async def _ledger(self) -> Ledger:
        """From the first node that gives it, since a faulty engine may have left some unable to."""
        for node in self._crowd.nodes:
            started = time.monotonic()
            status, export = await node.client.send(f"{self._path}/export", seconds=PATIENCE_SECONDS)
            if status == 200:
                self.export, self.export_seconds = export, time.monotonic() - started
                return Ledger([json.loads(line) for line in export.splitlines()])
        raise StuckError(f"{self._sale.id}: the export answered {status} {export.decode()}")

    async def _audit(self, head: int | None) -> list[Finding]:
        """With a `head`, the actors, the mirror and the projections must each have got there."""
        client, found = self._crowd.any_node().client, list[str]()

        async def is_complete() -> bool:
            status, content = await client.send(f"{self._path}/audit", seconds=PATIENCE_SECONDS)
            if status != 200:
                found[:] = [f"the audit answered {status} {content.decode()}"]
                return head is None
            verdict = json.loads(content)
            found[:] = [f"{it['place']} at seq {it['seq']}: {it['difference']}" for it in verdict["findings"]]
            if found or head is None:
                return True
            behind = [it for it in ("actors", "mirror", "projections") if verdict["compared"].get(it, 0) < head]
            found[:] = [f"the {place} did not reach seq {head}" for place in behind]
            return not behind

        await within(GIVE_UP_SECONDS, is_complete)
        return [Finding("audit", f"{self._sale.id}: {detail}") for detail in found]
