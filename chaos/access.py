"""The ledger's fold of access codes.

The log has only a keyed hash of each. So clients import one at a time, under a `reason` that follows from the code.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from .history import Json
from .timeline import Timeline

PREFIX = "sesame-"
# What each event adds to the free uses of its hold's code. A paid hold keeps its use, even after a refund.
USES = {"reserved": -1, "reinstated": -1, "expired": 1, "released": 1}


def reason_for(code: str) -> str:
    return code.removeprefix(PREFIX)


@dataclass(frozen=True)
class AccessCode:
    hash: str
    tier: str
    since: int
    free: Timeline[int]


class AccessCodes:
    def __init__(self, find: Callable[[str, int, str], None]) -> None:
        self._find = find
        self._by_reason: dict[str, AccessCode] = {}
        self._by_hash: dict[str, AccessCode] = {}
        self._by_hold: dict[str, AccessCode] = {}

    def known(self, code: str, seq: int) -> AccessCode | None:
        found = self._by_reason.get(reason_for(code))
        return found if found and found.since <= seq else None

    def of_hold(self, reservation: str) -> AccessCode | None:
        return self._by_hold.get(reservation)

    def is_used_up(self, reservation: str) -> bool:
        """Whether the code with which a hold was made has no free use."""
        return reservation in self._by_hold and self._by_hold[reservation].free.now <= 0

    def add(self, seq: int, data: Json) -> None:
        for hashed in data["hashes"]:
            code = AccessCode(hashed, data["tier"], seq, Timeline(data["uses"]))
            self._by_reason[data["reason"]] = self._by_hash[hashed] = code

    def count_use(self, seq: int, event: Json) -> None:
        kind, data = event["type"], event["data"]
        if kind == "reserved" and (hashed := data.get("access_code_hash")):
            if hashed not in self._by_hash:
                return self._find("access", seq, f"{data['reservation']} has a code that was never imported")
            self._by_hold[data["reservation"]] = self._by_hash[hashed]
        if kind in USES and (code := self._by_hold.get(data["reservation"])):
            code.free.set(seq, code.free.now + USES[kind])
            if USES[kind] < 0 and code.free.now < 0:
                self._find("access", seq, f"{data['reservation']} takes a use that its code does not have")
