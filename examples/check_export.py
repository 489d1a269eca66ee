#!/usr/bin/env python3
"""Checks what `doorbuster export` wrote: the chain, each line's readable data, and the stock.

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
from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta, timezone
from typing import Any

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
    "PartPaidV2": ":HoldV1 :PaymentV1 discount:?u64 shared:bool paid:u64 due:u64",
    "ConfirmedV2": ":ConfirmedV1 discount:?u64 shared:bool received:u64",
    "PaymentRejectedV2": ":PaymentRejectedV1 discount:?u64 shared:bool currency:?str",
    "RefundedV2": ":RefundedV1",
    "HaltedV2": ":HaltedV1 intact_seq:u64",
    "RenewalV2": "decided_at:time holds_until:time",
    "KeyedV2": "key:str digest:hex16 decided_at:time",
}

# Where each type of event takes its reservation's units from, and where it puts them.
MOVES = {
    "reserved": ("available", "held"),
    "confirmed": ("held", "sold"),
    "expired": ("held", "available"),
    "released": ("held", "available"),
    "reinstated": ("available", "held"),
}

FIELDS = {"activity", "seq", "at", "type", "hash", "data", "version", "payload"}
EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MICROSECOND = timedelta(microseconds=1)


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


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


def decode(kind: str, version: int, raw: bytes) -> Any:  # noqa: ANN401
    layout, payload = f"{kind.title().replace('_', '')}V{version}", Payload(raw)
    require(layout in LAYOUTS, f"this checker does not know version {version} of {kind!r}")
    data = payload.value(layout)
    require(not payload.read(), "the payload has bytes left over")
    return data


def sized(raw: bytes) -> bytes:
    return struct.pack(">I", len(raw)) + raw


def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """With a name given twice, a reader could see one value while the other is checked."""
    require(len(dict(pairs)) == len(pairs), "a field is given twice")
    return dict(pairs)


class Sale:
    """A stream, as far as it has been checked."""

    def __init__(self) -> None:
        self.activity, self.seq, self.micros, self.hash = "", 0, 0, bytes(32)
        self.stock: dict[str, Counter[str]] = {}
        self.holds: dict[str, object] = {}

    def follow(self, event: dict[str, Any]) -> None:
        require(set(event) == FIELDS, "the line is malformed: its fields are not those of an event")
        payload = base64.b64decode(event["payload"], validate=True)
        self.check_link(event, payload)
        data = decode(event["type"], event["version"], payload)
        require(data == event["data"], "the data differs from the payload")
        self.check_stock(event["type"], data)
        self.seq += 1

    def check_link(self, event: dict[str, Any], payload: bytes) -> None:
        require(event["seq"] == self.seq + 1, f"seq {event['seq']!r} stands in its place")
        self.activity = self.activity or event["activity"]
        require(event["activity"] == self.activity, "it belongs to another activity")
        micros = (datetime.fromisoformat(event["at"].replace("Z", "+00:00")) - EPOCH) // MICROSECOND
        require(micros >= self.micros, "its time is before that of the event before it")
        link = sized(b"doorbuster.event.v1") + self.hash + sized(self.activity.encode())
        link += struct.pack(">Qq", event["seq"], micros) + sized(event["type"].encode())
        link += struct.pack(">h", event["version"]) + sized(payload)
        self.micros, self.hash = micros, hashlib.sha256(link).digest()
        require(event["hash"] == self.hash.hex(), "the hash does not match its contents and the hash before it")

    def check_stock(self, kind: str, data: dict[str, Any]) -> None:
        require((kind == "created") == (self.seq == 0), "a stream has one `created`, at its start")
        for item in data.get("items", []):
            self.stock.setdefault(item["id"], Counter(available=item["stock"]))
        if kind == "stock_adjusted":
            self.stock[data["item"]].update(available=data["change"])
            require(self.stock[data["item"]]["available"] >= 0, f"too much of {data['item']!r} is withdrawn")
        if kind == "refunded":
            self.move(data["lines"], "sold", "available" if data["restock"] else "gone")
        if kind not in MOVES:
            return
        source, target = MOVES[kind]
        live = self.holds.pop(data["reservation"], None)
        require(live == (data["lines"] if source == "held" else None), f"the reservation cannot be {kind} now")
        if target == "held":
            self.holds[data["reservation"]] = data["lines"]
        self.move(data["lines"], source, target)

    def move(self, lines: list[dict[str, Any]], source: str, target: str) -> None:
        for line in lines:
            units = self.stock[line["item"]]
            units.update({source: -line["quantity"], target: line["quantity"]})
            require(units[source] >= 0, f"{line['item']!r} is oversold")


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
    for item, units in sale.stock.items():
        print(f"{item}: {units['available']} available, {units['held']} held, {units['sold']} sold")
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=argparse.FileType("rb"), help="the export, or - for standard input")
    parser.add_argument("--head", type=str.lower, metavar="HASH", help="the hash that the last event must have")
    options = parser.parse_args()
    sys.exit(check(options.file, options.head))
