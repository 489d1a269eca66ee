#!/usr/bin/env python3
"""Checks what `doorbuster export` wrote: the chain, each line's readable data, the stock, and who got it.

It follows docs/reference/log-format.md, and shares no code with Doorbuster.
Exit status: 0 fine, 1 a fault, 2 could not run.
"""

from __future__ import annotations

import argparse
import base64
import hashlib
import io
import json
import struct
import sys
import uuid
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, timezone
from typing import Any

Data = dict[str, Any]

# Each struct's fields, in stored order. `name:?T` is optional, `name:*T` a list, and `:T` lends T's fields to its
# parent. An event's struct is named for its type and version: `payment_rejected` 1 is PaymentRejectedV1.
LAYOUTS = {
    "CreatedV1": ":TermsV1 by:str",
    "EditedV1": ":TermsV1 :WhyV1",
    "PausedV1": ":WhyV1",
    "ResumedV1": ":WhyV1",
    "ClosedV1": ":WhyV1",
    "HaltedV1": "acknowledged_seq:u64 era:u32 reason:str",
    "StockAdjustedV1": "item:str change:i64 key:str :WhyV1",
    "BlockedV1": "buyers:*str :WhyV1",
    "UnblockedV1": "buyers:*str :WhyV1",
    "ReservedV1": ":HoldV1 decided_at:time expires_at:time grace_seconds:u32 key:?str by:str "
    "identities:*IdentityV1 proof:?hex16 entry:?TurnV1",
    "ConfirmedV1": ":HoldV1 payment_ref:?str amount:?u64 by:?str",
    "ExpiredV1": ":HoldV1",
    "ReleasedV1": ":HoldV1 :WhyV1",
    "ExtendedV1": ":HoldV1 expires_at:time by:str",
    "ReinstatedV1": ":HoldV1 decided_at:time by:str",
    "PaymentRejectedV1": ":HoldV1 :PaymentV1 cause:str",
    "RefundedV1": ":HoldV1 refund_ref:str amount:u64 restock:bool payment_ref:?str ends_order:bool :WhyV1",
    "EnteredV1": "entry:uuid buyer:str lines:*WantV1 rank:?u32 decided_at:time key:?str by:str tier:?str "
    "identities:*IdentityV1 proof:?hex16 proof_waived:bool",
    "WithdrawnV1": "entry:uuid buyer:str :WhyV1",
    "SealedV1": "entries:u32 digest:hex32",
    "DrawnV1": "secret:hex32 randomness:?str seed:hex32 by:str",
    "TurnV1": "id:uuid rank:u32",
    "WantV1": "item:str quantity:u64 price:?u64",
    "DrawV1": "commitment:hex32 randomness_source:?str",
    "HoldV1": "reservation:uuid buyer:str lines:*LineV1",
    "WhyV1": "by:str reason:?str",
    "IdentityV1": "kind:str hash:hex16",
    "IdentityLimitV1": "kind:str limit:u64",
    "LineV1": "item:str quantity:u64 price:u64",
    "PaymentV1": "payment_ref:str amount:?u64 by:str",
    "TermsV1": "title:str opens_at:time closes_at:?time currency:str items:*ItemV1 limit_per_buyer:?u64 "
    "checkout:str hold_seconds:u32 grace_seconds:u32 max_hold_seconds:?u32 segments:?u16 "
    "rate_limits:RateLimitsV1 limit_per_identity:*IdentityLimitV1 tiers:?*str challenge:bool "
    "draw:?DrawV1 waiting_list:bool max_open_holds:?u32 show_stock:bool listed:bool",
    "ItemV1": "id:str title:str price:u64 stock:u64 limit_per_buyer:?u64",
    "RateLimitsV1": "buyer:?RateV1 device:?RateV1 ip:?RateV1 activity:?RateV1",
    "RateV1": "per_second:f64 burst:u32",
    "CreatedV2": ":CreatedV1 :json",
    "EditedV2": ":EditedV1 :json idempotency:?KeyedV2",
    "PausedV2": ":WhyV1 idempotency:?KeyedV2 ends_halt:?RenewalV2",
    "ResumedV2": ":WhyV1 idempotency:?KeyedV2 ends_halt:?RenewalV2",
    "ClosedV2": ":WhyV1 idempotency:?KeyedV2 ends_halt:?RenewalV2",
    "BlockedV2": ":BlockedV1 idempotency:?KeyedV2",
    "UnblockedV2": ":UnblockedV1 idempotency:?KeyedV2",
    "ChangeRequestedV2": "action:str :WhyV1 idempotency:KeyedV2",
    "HoldsReleasedV2": "key:str count:u64 by:str",
    "PartPaidV2": ":HoldV1 :PaymentV1 discount:?u64 shared:bool paid:u64 due:u64 :json",
    "ConfirmedV2": ":ConfirmedV1 discount:?u64 shared:bool received:u64 :json",
    "PaymentRejectedV2": ":PaymentRejectedV1 discount:?u64 shared:bool currency:?str :json",
    "ReservedV2": ":ReservedV1 :json",
    "ExpiredV2": ":ExpiredV1 :json",
    "ReleasedV2": ":ReleasedV1 :json",
    "ExtendedV2": ":ExtendedV1 :json",
    "ReinstatedV2": ":ReinstatedV1 :json",
    "RefundedV2": ":RefundedV1 :json",
    "EnteredV2": ":EnteredV1 :json",
    "ChangedV2": ":HoldV1 from:*LineV1 key:?str decided_at:time by:str :json",
    "PhaseBeganV2": "phase:str add_stock:*ItemUnitsV2 prices:*ItemPriceV2",
    "CodesAddedV2": "item:str count:u64 phase:?str :WhyV1",
    "AccessCodesAddedV2": "hashes:*hex16 uses:u32 tier:str :WhyV1",
    "CarriedOverV2": "from:str normalized:bool buyers:*CarriedBuyerV2 identities:*CarriedIdentityV2",
    "HaltedV2": ":HaltedV1 intact_seq:u64",
    "RenewalV2": "decided_at:time holds_until:time",
    "KeyedV2": "key:str digest:hex16 decided_at:time",
    "ItemUnitsV2": "item:str units:u64",
    "ItemPriceV2": "item:str price:u64",
    "CarriedBuyerV2": "buyer:str item:str units:u64",
    "CarriedIdentityV2": "buyer:str :IdentityV1 units:u64",
    "WithdrawnV2": ":WithdrawnV1",
    "ErasedV2": "pseudonym:?str people:u64 by:str",
    "PersonalV2": "salt:hex16 buyer:?str key:?str payment_ref:?str refund_ref:?str reason:?str "
    "identities:*hex16 metadata:?json traits:*IdentityV1",
}

# Where each type of event takes its reservation's units from, and where it puts them.
MOVES = {
    "reserved": ("available", "held"),
    "confirmed": ("held", "sold"),
    "expired": ("held", "available"),
    "released": ("held", "available"),
    "reinstated": ("available", "held"),
}

# The fields that every event about a reservation repeats.
FIXED = ("buyer", "phase", "access_code_hash", "metadata")

FIELDS = {"activity", "seq", "at", "type", "hash", "data", "version", "payload"}
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MICROSECOND = timedelta(microseconds=1)


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def micros_of(time: str) -> int:
    return (datetime.fromisoformat(time.replace("Z", "+00:00")) - EPOCH) // MICROSECOND


def rfc3339(micros: int) -> str:
    digits = "microseconds" if micros % 1000 else "milliseconds" if micros % 1_000_000 else "seconds"
    return (EPOCH + micros * MICROSECOND).isoformat(timespec=digits).replace("+00:00", "Z")


class Payload(io.BytesIO):
    """Reads bincode into the values that JSON would give."""

    def take(self, count: int) -> bytes:
        taken = self.read(count)
        require(len(taken) == count, "the payload ends too soon")
        return taken

    def unsigned(self) -> int:
        first = self.take(1)[0]
        return first if first < 251 else int.from_bytes(self.take(2 << (first - 251)), "little")

    def signed(self) -> int:
        zigzag = self.unsigned()
        return (zigzag >> 1) ^ -(zigzag & 1)

    def flag(self) -> bool:
        return (False, True)[self.take(1)[0]]

    def value(self, kind: str) -> Any:  # noqa: ANN401
        if kind[0] == "?":
            return self.value(kind[1:]) if self.flag() else None
        if kind[0] == "*":
            return [self.value(kind[1:]) for _ in range(self.unsigned())]
        if kind in PRIMITIVES:
            return PRIMITIVES[kind](self)
        fields: dict[str, Any] = {}
        for name, inner in (field.split(":") for field in LAYOUTS[kind].split()):
            fields.update({name: self.value(inner)} if name else self.value(inner))
        return fields


PRIMITIVES: dict[str, Callable[[Payload], object]] = {
    "bool": Payload.flag,
    "u16": Payload.unsigned,
    "u32": Payload.unsigned,
    "u64": Payload.unsigned,
    "i64": Payload.signed,
    "f64": lambda payload: struct.unpack("<d", payload.take(8))[0],
    "str": lambda payload: payload.take(payload.unsigned()).decode(),
    "json": lambda payload: json.loads(payload.value("str")),
    "time": lambda payload: rfc3339(payload.signed()),
    "uuid": lambda payload: str(uuid.UUID(bytes=payload.take(16))),
    "hex16": lambda payload: payload.take(16).hex(),
    "hex32": lambda payload: payload.take(32).hex(),
}


def fill(target: Data, part: Data) -> None:
    """Puts a personal part's values in place of their stand-ins."""
    for identity, value in zip(target.get("identities", [target]), part["identities"], strict=False):
        identity["hash"] = value
    if "items" in target:
        for item, metadata in (part["metadata"] or {}).items():
            (target["item_settings"][item] if item else target)["metadata"] = metadata
        part["metadata"] = None
    for name in ("buyer", "key", "payment_ref", "refund_ref", "reason", "metadata"):
        if part[name] is not None:
            target[name] = part[name]


def join(kind: str, data: Data, payload: Payload, personal: bytes) -> None:
    """Fills in the personal parts that are there, each checked against its hash at the end of the payload."""
    listed = [{"buyer": buyer} for buyer in data["buyers"]] if kind in ("blocked", "unblocked") else []
    if kind == "carried_over":
        targets = data["buyers"] + data["identities"]
    else:
        targets = (
            [*listed, data] if listed or "buyer" in data or kind in ("created", "edited", "change_requested") else []
        )
    parts = Payload(personal)
    for target in targets:
        promised = payload.take(32)
        if personal and parts.flag():
            start, part = parts.tell(), parts.value("PersonalV2")
            require(hashlib.sha256(personal[start : parts.tell()]).digest() == promised, "a personal part is changed")
            fill(target, part)
    require(not parts.read(), "the personal parts have bytes left over")
    if listed:
        data["buyers"] = [target["buyer"] for target in listed]


def decode(kind: str, version: int, raw: bytes, personal: bytes) -> Any:  # noqa: ANN401
    layout, payload = f"{kind.title().replace('_', '')}V{version}", Payload(raw)
    require(layout in LAYOUTS, f"this checker does not know version {version} of {kind!r}")
    data = payload.value(layout)
    if version > 1:
        join(kind, data, payload, personal)
    require(not payload.read(), "the payload has bytes left over")
    return data


def sized(raw: bytes) -> bytes:
    return struct.pack(">I", len(raw)) + raw


def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """With a name given twice, a reader could see one value while the other is checked."""
    require(len(dict(pairs)) == len(pairs), "a field is given twice")
    return dict(pairs)


def units_in(lines: list[Data]) -> Counter[str]:
    units: Counter[str] = Counter()
    for line in lines:
        units[line["item"]] += line["quantity"]
    return units


class Stock:
    """The terms in force, and each item's units, price and code numbers."""

    def __init__(self) -> None:
        self.terms: Data = {}
        self.units: dict[str, Counter[str]] = {}
        self.prices: dict[str, int] = {}
        self.begun: list[Data] = []
        # The units of imported codes that wait for each phase.
        self.promised: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.imported: Counter[str] = Counter()
        self.next_code: Counter[str] = Counter()

    def follow(self, kind: str, data: Data, at: int) -> None:
        if kind in ("created", "edited"):
            self.set_terms(data)
        elif kind == "phase_began":
            self.begin_phase(data, at)
        elif kind == "stock_adjusted":
            self.adjust(data["item"], data["change"])
        elif kind == "codes_added":
            self.imported[data["item"]] += data["count"]
            if data["phase"] in (None, *(phase["id"] for phase in self.begun)):
                self.units[data["item"]]["available"] += data["count"]
            else:
                self.promised[data["phase"]][data["item"]] += data["count"]
        elif kind == "confirmed":
            self.give_codes(data)

    def set_terms(self, terms: Data) -> None:
        self.terms = terms
        for item in terms["items"]:
            self.units.setdefault(item["id"], Counter(available=item["stock"]))
            self.prices[item["id"]] = item["price"]
        begun = terms.get("phases", [])[: terms.get("phases_begun", 0)]
        require(begun == self.begun, "the terms do not keep the phases that have begun")
        self.check_quotas()

    def setting(self, item: str, name: str) -> object:
        return self.terms.get("item_settings", {}).get(item, {}).get(name)

    def next_phase(self) -> Data | None:
        return next(iter(self.terms.get("phases", [])[len(self.begun) :]), None)

    def begin_phase(self, data: Data, at: int) -> None:
        phase = self.next_phase() or {}
        require(phase.get("id") == data["phase"], "the phase begins twice, or out of its turn")
        require(at >= micros_of(phase["starts_at"]), "the phase begins early")
        added = Counter({added["item"]: added["units"] for added in data["add_stock"]})
        require(added == Counter(phase["add_stock"]) + self.promised[phase["id"]], "the phase adds other stock")
        prices = {price["item"]: price["price"] for price in data["prices"]}
        require(prices == phase["prices"], "the phase sets other prices")
        self.begun.append(phase)
        self.prices.update(prices)
        for item, units in added.items():
            self.units[item]["available"] += units

    def check_schedule(self, decided_at: int) -> None:
        if due := self.next_phase():
            require(decided_at < micros_of(due["starts_at"]), f"the start of the phase {due['id']!r} is not logged")
        if self.terms.get("phases"):
            ends_at = self.begun[-1]["ends_at"] if self.begun else rfc3339(0)
            require(ends_at is None or decided_at < micros_of(ends_at), "it was decided outside all phases")

    def adjust(self, item: str, change: int) -> None:
        self.units[item]["available"] += change
        require(self.units[item]["available"] >= 0, f"too much of {item!r} is withdrawn")
        if self.setting(item, "codes") == "imported":
            require(change < 0, f"units of {item!r} are added with no codes")
            self.next_code[item] -= change

    def give_codes(self, order: Data) -> None:
        expected = []
        for item, units in units_in(order["lines"]).items():
            if source := self.setting(item, "codes"):
                expected.append({"item": item, "first": self.next_code[item], "imported": source == "imported"})
                self.next_code[item] += units
                require(source != "imported" or self.next_code[item] <= self.imported[item], f"{item!r} has no code")
        require(order.get("code_numbers", []) == expected, "the order does not get the next codes")

    def move(self, basket: Counter[str], source: str, target: str) -> None:
        for item, quantity in basket.items():
            self.units[item].update({source: -quantity, target: quantity})
            require(self.units[item][source] >= 0, f"{item!r} is oversold")
            if (source, target) == ("sold", "available"):
                require(self.setting(item, "codes") != "imported", f"{item!r} is restocked with no codes")
        self.check_quotas()

    def quotas(self) -> list[tuple[Data, int]]:
        """Each quota, and the units that are left of it."""
        return [(quota, quota["size"] - sum(map(self.taken, quota["items"]))) for quota in self.terms.get("quotas", [])]

    def taken(self, item: str) -> int:
        return self.units[item]["held"] + self.units[item]["sold"]

    def check_quotas(self) -> None:
        for quota, left in self.quotas():
            require(left >= 0, f"the quota {quota['id']!r} is exceeded")

    def fits(self, basket: Counter[str]) -> bool:
        if any(self.setting(item, "off_sale") or self.units[item]["available"] < basket[item] for item in basket):
            return False
        return all(sum(basket[item] for item in quota["items"]) <= left for quota, left in self.quotas())


class Queue:
    """The entries that wait. Nobody may get units that one of them has a better claim to."""

    def __init__(self, stock: Stock) -> None:
        self.stock = stock
        self.entries: dict[str, Data] = {}
        self.sealed: list[str] = []
        # The ranks that wait for each basket, in order, by entry.
        self.ranks: dict[frozenset[tuple[str, int]], OrderedDict[str, int]] = {}
        self.wanted: Counter[str] = Counter()

    def follow(self, kind: str, data: Data) -> None:
        if kind == "entered":
            self.entries[data["entry"]] = data
            self.wanted += units_in(data["lines"])
            if data["rank"]:
                self.rank(data["entry"], data["rank"])
        elif kind == "sealed":
            self.sealed = list(self.entries)
        elif kind == "drawn":
            seed = bytes.fromhex(data["seed"])
            self.sealed.sort(key=lambda entry: hashlib.sha256(seed + uuid.UUID(entry).bytes).digest())
            later = [(entry["rank"], entry["entry"]) for entry in self.entries.values() if entry["rank"]]
            self.ranks.clear()
            for rank, entry in [*enumerate(self.sealed, 1), *later]:
                if entry in self.entries:
                    self.rank(entry, rank)

    def basket_of(self, entry: str) -> frozenset[tuple[str, int]]:
        return frozenset(units_in(self.entries[entry]["lines"]).items())

    def rank(self, entry: str, rank: int) -> None:
        self.ranks.setdefault(self.basket_of(entry), OrderedDict())[entry] = rank

    def leave(self, entry: str) -> Data:
        basket = self.basket_of(entry)
        if self.ranks.get(basket, OrderedDict()).pop(entry, None) and not self.ranks[basket]:
            del self.ranks[basket]
        self.wanted -= Counter(dict(basket))
        return self.entries.pop(entry)

    def serve(self, turn: Data, basket: Counter[str]) -> Data:
        rank = self.ranks.get(frozenset(basket.items()), OrderedDict()).get(turn["id"])
        require(rank == turn["rank"], "no entry with that rank waits for these lines")
        for other, ranks in self.ranks.items():
            first = next(iter(ranks.values()))
            require(first >= turn["rank"] or not self.stock.fits(Counter(dict(other))), f"rank {first} is passed over")
        return self.leave(turn["id"])

    def check_newcomer(self, basket: Counter[str], before: Counter[str]) -> None:
        """The newcomer's hold has gone from the units `before` to those of `basket`."""
        require(not (basket - before) & self.wanted, "units go past entries that wait for them")
        for quota, left in self.stock.quotas():
            on_sale = (item for item in quota["items"] if not self.stock.setting(item, "off_sale"))
            was_free = {item: self.stock.units[item]["available"] + basket[item] - before[item] for item in on_sale}
            needed = sum(min(self.wanted[item], units) for item, units in was_free.items())
            gain = sum(basket[item] - before[item] for item in quota["items"])
            require(gain <= 0 or needed <= left, f"units of the quota {quota['id']!r} go past entries that wait")


class Orders:
    """The reservations, and what they count against: limits and the uses of access codes."""

    def __init__(self, stock: Stock, queue: Queue) -> None:
        self.stock, self.queue = stock, queue
        # Each reservation's `reserved` event, and the lines of those that are held.
        self.made: dict[str, Data] = {}
        self.holds: dict[str, list[Data]] = {}
        self.parts: defaultdict[str, set[str]] = defaultdict(set)
        # The units that count against each limit: here, and in each activity that is carried over.
        self.taken: Counter[tuple[str, ...]] = Counter()
        self.carried: defaultdict[str, Counter[tuple[str, ...]]] = defaultdict(Counter)
        self.uses_left: Counter[str] = Counter()

    def follow(self, kind: str, data: Data) -> None:
        if kind in MOVES:
            self.move_hold(kind, data)
        elif kind == "changed":
            self.change(data)
        elif kind == "refunded":
            self.move(data, units_in(data["lines"]), "sold", "available" if data["restock"] else "gone")
        elif kind == "part_paid":
            self.parts[data["reservation"]].add(data["payment_ref"])
        elif kind == "payment_rejected":
            self.parts[data["reservation"]].discard(data["payment_ref"])
        elif kind == "carried_over":
            self.carry_over(data)
        elif kind == "access_codes_added":
            require(not any(code in self.uses_left for code in data["hashes"]), "an access code is added twice")
            self.uses_left.update(dict.fromkeys(data["hashes"], data["uses"]))
        elif kind == "entered":
            self.use_code(data, 1)
        elif kind == "withdrawn":
            self.use_code(self.queue.leave(data["entry"]), -1)

    def carry_over(self, data: Data) -> None:
        carried = self.carried[data["from"]]
        for bought in data["buyers"]:
            carried["buyer", bought["buyer"]] += bought["units"]
            carried["item", bought["buyer"], bought["item"]] += bought["units"]
        for identity in data["identities"]:
            carried["identity", f"{identity['kind']}@{data['from']}", identity["hash"]] += identity["units"]

    def use_code(self, data: Data, uses: int) -> None:
        if code := data.get("access_code_hash"):
            self.uses_left[code] -= uses
            require(self.uses_left[code] >= 0, "the access code has no use left")

    def move_hold(self, kind: str, data: Data) -> None:
        source, target = MOVES[kind]
        basket = units_in(data["lines"])
        live = self.holds.pop(data["reservation"], None)
        require(live == (data["lines"] if source == "held" else None), f"the reservation cannot be {kind} now")
        if kind == "reserved":
            self.made[data["reservation"]] = data
            phase = self.stock.begun[-1]["id"] if self.stock.begun else None
            require(data.get("phase") == phase, "the hold does not name the phase that it was made in")
        if data.get("entry"):
            self.use_code(self.queue.serve(data["entry"], basket), -1)
        self.move(data, basket, source, target)
        if target == "held":
            self.holds[data["reservation"]] = data["lines"]
            self.use_code(data, 1)
            self.check_sale(kind, data, Counter())
        elif target == "available":
            self.use_code(data, -1)

    def change(self, data: Data) -> None:
        require(
            self.holds.get(data["reservation"]) == data["from"], "the reservation cannot be changed from those lines"
        )
        require(not self.parts.get(data["reservation"]), "a hold with a part payment is changed")
        self.holds[data["reservation"]] = data["lines"]
        before, basket = units_in(data["from"]), units_in(data["lines"])
        self.move(data, before, "held", "available")
        self.move(data, basket, "available", "held")
        prices = {line["item"]: line["price"] for line in data["from"]}
        kept = [line for line in data["lines"] if basket[line["item"]] <= before[line["item"]]]
        require(all(line["price"] == prices[line["item"]] for line in kept), "a line that is kept has another price")
        if basket - before:
            self.check_sale("changed", data, before)
        for phase in self.stock.begun[-1:]:
            is_free = phase["limit_per_buyer"] is None or phase["id"] == data.get("phase")
            require(is_free or sum(basket.values()) <= sum(before.values()), "a hold grows past a later phase's limit")

    def move(self, data: Data, basket: Counter[str], source: str, target: str) -> None:
        made = self.made[data["reservation"]]
        require(all(data.get(field) == made.get(field) for field in FIXED), "the reservation was made otherwise")
        self.stock.move(basket, source, target)
        sign = (target in ("held", "sold")) - (source in ("held", "sold"))
        for item, units in basket.items():
            keys = [
                ("buyer", made["buyer"]),
                ("item", made["buyer"], item),
                ("phase", made["buyer"], made.get("phase", "")),
            ]
            keys += [("identity", identity["kind"], identity["hash"]) for identity in made["identities"]]
            self.taken.update(dict.fromkeys(keys, sign * units))

    def check_sale(self, kind: str, data: Data, before: Counter[str]) -> None:
        """Only the items of which the hold has more than `before` are judged."""
        basket = units_in(data["lines"])
        gained = basket - before
        self.stock.check_schedule(micros_of(data["decided_at"]))
        units = sum(basket.values())
        require(units <= self.stock.terms.get("max_per_order", units), "max_per_order is passed")
        for line in (line for line in data["lines"] if line["item"] in gained):
            item, price = line["item"], self.stock.prices[line["item"]]
            require(not self.stock.setting(item, "off_sale"), f"{item!r} is off sale")
            # A late payment keeps its price after a cut.
            require(
                line["price"] == price or (kind == "reinstated" and line["price"] > price), f"{item!r} costs {price}"
            )
        self.check_limits(self.made[data["reservation"]], gained)
        if not data.get("entry"):
            self.queue.check_newcomer(basket, before)

    def check_limits(self, made: Data, gained: Counter[str]) -> None:
        terms, buyer = self.stock.terms, made["buyer"]
        sources = terms.get("carry_over", [])
        require(all(source in self.carried for source in sources), "it comes before purchases are carried over")
        carried = [self.carried[source] for source in sources]

        def within(limit: int | None, key: tuple[str, ...], aliases: Iterable[tuple[str, ...]] = ()) -> None:
            units = self.taken[key] + sum(bought[it] for it in (key, *aliases) for bought in carried)
            require(limit is None or units <= limit, f"{buyer!r} passes the {key[0]}'s limit of {limit}")

        within(terms["limit_per_buyer"], ("buyer", buyer))
        for item in (item for item in terms["items"] if item["id"] in gained):
            within(item["limit_per_buyer"], ("item", buyer, item["id"]))
        for phase in (phase for phase in self.stock.begun if phase["id"] == made.get("phase")):
            within(phase["limit_per_buyer"], ("phase", buyer, phase["id"]))
        identities = {it["kind"]: ("identity", it["kind"], it["hash"]) for it in made["identities"]}
        for rule in terms["limit_per_identity"]:
            aliases = (identities.get(f"{rule['kind']}@{source}") for source in sources)
            within(rule["limit"], identities[rule["kind"]], filter(None, aliases))


class Sale:
    """A stream, as far as it has been checked."""

    def __init__(self) -> None:
        self.activity, self.seq, self.micros, self.hash = "", 0, 0, bytes(32)
        self.stock = Stock()
        self.queue = Queue(self.stock)
        self.orders = Orders(self.stock, self.queue)

    def follow(self, event: Data) -> None:
        require(set(event) - {"personal"} == FIELDS, "the line is malformed: its fields are not those of an event")
        payload = base64.b64decode(event["payload"], validate=True)
        self.check_link(event, payload)
        personal = base64.b64decode(event.get("personal", ""), validate=True)
        data = decode(event["type"], event["version"], payload, personal)
        require(data == event["data"], "the data differs from the payload")
        require((event["type"] == "created") == (self.seq == 0), "a stream has one `created`, at its start")
        self.stock.follow(event["type"], data, self.micros)
        self.queue.follow(event["type"], data)
        self.orders.follow(event["type"], data)
        self.seq += 1

    def check_link(self, event: Data, payload: bytes) -> None:
        require(event["seq"] == self.seq + 1, f"seq {event['seq']!r} stands in its place")
        self.activity = self.activity or event["activity"]
        require(event["activity"] == self.activity, "it belongs to another activity")
        micros = micros_of(event["at"])
        require(micros >= self.micros, "its time is before that of the event before it")
        link = sized(b"doorbuster.event.v1") + self.hash + sized(self.activity.encode())
        link += struct.pack(">Qq", event["seq"], micros) + sized(event["type"].encode())
        link += struct.pack(">h", event["version"]) + sized(payload)
        self.micros, self.hash = micros, hashlib.sha256(link).digest()
        require(event["hash"] == self.hash.hex(), "the hash does not match its contents and the hash before it")


def check(lines: Iterable[bytes], head: str | None) -> int:
    sale = Sale()
    try:
        for line in filter(bytes.strip, lines):
            sale.follow(json.loads(line, object_pairs_hook=once_each))
        require(sale.seq, "the export is empty")
        require(head in (None, sale.hash.hex()), "the export does not end at the given head: is it cut off?")
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, struct.error) as fault:
        cause = fault if type(fault) is ValueError else f"the line is malformed ({type(fault).__name__}: {fault})"
        print(f"seq {sale.seq + 1}: {cause}", file=sys.stderr)
        return 1
    print(f"ok: {sale.seq} events, head {sale.hash.hex()}")
    for item, units in sale.stock.units.items():
        print(f"{item}: {units['available']} available, {units['held']} held, {units['sold']} sold")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=argparse.FileType("rb"), help="the export, or - for standard input")
    parser.add_argument("--head", type=str.lower, metavar="HASH", help="the hash that the last event must have")
    options = parser.parse_args()
    sys.exit(check(options.file, options.head))
