"""Units' codes: the ledger's fold of their numbers, and the checks of those that were imported and shown."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence

from .access import reason_for
from .halts import Loss
from .history import Call, Finding, Json, units

# The kinds of call whose replies have no seq.
IMPORTS = ("import_codes", "import_access_code")


class Numbers:
    def __init__(self, terms: Json, find: Callable[[str, int, str], None]) -> None:
        self._find = find
        # "generated" or "imported", for each item that has codes.
        self.sources: dict[str, str] = {
            item: settings["codes"] for item, settings in terms.get("item_settings", {}).items() if "codes" in settings
        }
        self.imported, self._next = Counter[str](), Counter[str]()

    def is_imported(self, item: str) -> bool:
        return self.sources.get(item) == "imported"

    def apply(self, seq: int, event: Json) -> None:
        kind, data = event["type"], event["data"]
        if kind == "codes_added":
            self.imported[data["item"]] += data["count"]
        elif kind == "stock_adjusted" and self.is_imported(data["item"]):
            # Withdrawn units take the next codes with them.
            self._next[data["item"]] -= data["change"]
        elif kind == "confirmed":
            coded = {item: count for item, count in units(data["lines"]).items() if item in self.sources}
            given = {it["item"]: it["first"] for it in data.get("code_numbers", [])}
            if given != (due := {item: self._next[item] for item in coded}):
                self._find("codes", seq, f"{data['reservation']} gets the numbers from {given}, and is due {due}")
            self._next.update(coded)


def orders_in(calls: list[Call]) -> Iterator[tuple[Call, Json]]:
    """Every reservation in the replies. A `limit_reached` lists some too."""
    for call in calls:
        if call.outcome == "ok" and "total" in call.shown:
            yield call, call.shown
        yield from ((call, order) for order in call.reply.get("reservations", []))


def holders(calls: list[Call], is_wanted: Callable[[str], bool]) -> dict[str, set[str]]:
    """The orders that were shown each code of the wanted items."""
    found = defaultdict(set)
    for _, order in orders_in(calls):
        for line in order["lines"]:
            for code in line.get("codes", []) if is_wanted(line["item"]) else []:
                found[code].add(order["id"])
    return found


def misshown(calls: list[Call], judged: list[Call], numbers: Numbers) -> Iterator[Finding]:
    """`judged` are the calls without the replies from lost tails.

    An order whose payment was lost gets other numbers when it is paid again, and its imported codes may go to another
    order, which is one reason for the halt. A generated code is made for its order, so no loss excuses sharing one.
    """
    first_seen: dict[tuple[str, str], list[str]] = {}
    for call, order in orders_in(judged):
        refunded = sum((Counter(units(refund["lines"])) for refund in order["refunds"]), Counter[str]())
        for line in order["lines"]:
            item, codes = line["item"], line.get("codes", [])
            is_due = item in numbers.sources and order["status"] in ("confirmed", "refunded")
            if [len(codes), len(set(codes))] != [line["quantity"] if is_due else 0] * 2:
                yield Finding("codes", f"{call} with {line} for an order that is {order['status']}")
            elif codes and first_seen.setdefault((order["id"], item), codes) != codes:
                yield Finding("codes", f"{call} with {codes}, after {first_seen[order['id'], item]}")
            elif line.get("void_codes", []) != codes[len(codes) - refunded[item] :]:
                yield Finding("codes", f"{call} with {line}, of which {refunded[item]} units are refunded")
    imported = holders(judged, numbers.is_imported)
    for code, orders in (imported | holders(calls, lambda item: not numbers.is_imported(item))).items():
        if len(orders) > 1:
            yield Finding("codes", f"{calls[0].request.activity}: {code} is shown to {sorted(orders)}")


def misimported(imports: list[Call], calls: list[Call], numbers: Numbers, losses: Sequence[Loss]) -> Iterator[Finding]:
    """An import that fails is completed by the next, so the log must match the imports in sum and not one by one."""
    for item in filter(numbers.is_imported, numbers.sources):
        tried = [it for it in imports if it.request.path == f"/items/{item}/codes" and it.outcome != "refused"]
        if not (tried or numbers.imported[item]):
            continue
        kept = list(acknowledged(tried, losses))
        sent, promised = ({code for call in some for code in call.request.body["codes"]} for some in (tried, kept))
        logged, added = numbers.imported[item], sum(call.reply["added"] for call in kept)
        if logged < max(len(promised), added):
            yield Finding("lost", f"{item} has {logged} codes, after {len(promised)} were acknowledged, {added} as new")
        if logged > len(sent):
            yield Finding("doubled", f"{item} has {logged} codes, and only {len(sent)} were sent")
        for code in holders(calls, item.__eq__).keys() - sent:
            yield Finding("codes", f"{code} is shown for {item}, and was never imported")


def misinvited(imports: list[Call], calls: list[Call], events: list[Json], losses: Sequence[Loss]) -> Iterator[Finding]:
    """Each access code is logged once, as it was imported, and is known from the moment that this is acknowledged."""
    tried = [call for call in imports if call.request.kind == "import_access_code" and call.outcome != "refused"]

    def terms(data: Json) -> tuple[str, int, str]:
        return data["reason"], data["uses"], data["tier"]

    logged = Counter(terms(event["data"]) for event in events if event["type"] == "access_codes_added")
    asked = {terms(call.request.body) for call in tried}
    for code, times in logged.items():
        if times > 1 or code not in asked:
            check = "doubled" if times > 1 else "unasked"
            yield Finding(check, f"{events[0]['activity']}: the access code of {code} is logged {times} times")
    known_from: dict[str, float] = {}
    for call in sorted(acknowledged(tried, losses), key=lambda call: call.ended):
        known_from.setdefault(call.request.body["reason"], call.ended)
        if terms(call.request.body) not in logged:
            yield Finding("lost", f"{call}, and the log does not have it")
    for call in (call for call in calls if call.code == "code_invalid"):
        if call.started > known_from.get(reason_for(call.request.body.get("access_code", "")), call.started):
            yield Finding("refusals", f"{call}, after its import was acknowledged")


def acknowledged(imports: list[Call], losses: Sequence[Loss]) -> Iterator[Call]:
    """With no seq to tell, any reply from the time of a loss may rest on the lost tail."""
    return (call for call in imports if call.outcome == "ok" and not any(loss.overlaps(call) for loss in losses))


def leaked(imports: list[Call], calls: list[Call], events: list[Json]) -> Iterator[Finding]:
    codes = {code for call in imports for code in call.request.body["codes"]} | set(holders(calls, lambda _: True))
    for event in events if codes else []:
        for code in codes.intersection(re.findall(r"[\w-]+", json.dumps(event))):
            yield Finding("codes", f"{event['activity']}: seq {event['seq']}: the export has the code {code}")
