"""What clients asked and heard, and where in the log each call can have been answered."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from typing import Any, Literal

Json = dict[str, Any]
Outcome = Literal["ok", "refused", "unknown"]

# In place of an HTTP status.
NOT_SENT = -1
NO_REPLY = 0
# These refusals say that nothing was done, and nothing about the sale.
TRY_AGAIN = ("not_sent", "overloaded", "rate_limited")
# A payment is logged even if it is too little or buys nothing, so these are as much a promise as a 200.
LOGGED = ("underpaid", "refund_required")
# A batch is sent to the owner, or to a node that must forward it.
ROUTES = ("direct", "forwarded")


def moment(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def units(lines: list[Json]) -> dict[str, int]:
    return {line["item"]: line["quantity"] for line in lines}


@dataclass(frozen=True)
class Finding:
    check: str
    detail: str


@dataclass(frozen=True)
class Request:
    activity: str
    kind: str
    # Under the activity's.
    path: str
    body: Json = field(default_factory=dict)
    key: str | None = None
    reservation: str = ""
    entry: str = ""

    @property
    def method(self) -> str:
        return {"read": "GET", "read_entry": "GET", "withdraw": "DELETE", "resize": "PATCH"}.get(self.kind, "POST")


@dataclass(frozen=True)
class Call:
    """One attempt. Its times are from the monotonic clock, before it was sent and after its reply was read.

    Each element of a batch is a call of its own, with the batch's times.
    """

    request: Request
    node: str
    started: float
    ended: float
    status: int
    reply: Json
    # The name of the attempt at a batch that it was an element of, if any, and its index there.
    batch: str = ""
    position: int = 0

    @property
    def code(self) -> str:
        return str(self.reply.get("code") or {NOT_SENT: "not_sent", NO_REPLY: "no_reply"}.get(self.status, self.status))

    @property
    def outcome(self) -> Outcome:
        if self.status in (200, 201) or self.code in LOGGED:
            return "ok"
        is_refused = 400 <= self.status < 500 or self.code in TRY_AGAIN
        return "refused" if is_refused else "unknown"

    @property
    def is_final(self) -> bool:
        return self.outcome != "unknown" and self.code not in TRY_AGAIN

    @property
    def shown(self) -> Json:
        """What an ok call says is stored."""
        shown: Json = self.reply["reservation"] if self.code in LOGGED else self.reply
        return shown

    @property
    def seq(self) -> int:
        return int(self.shown["seq"])

    def __str__(self) -> str:
        request = self.request
        parts = request.kind, request.reservation, request.entry, request.key, request.body
        asked = " ".join(str(part) for part in parts if part)
        asked += f" as element {self.position} of {self.batch}" if self.batch else ""
        return f"{request.activity}: {asked} to {self.node} at {self.started:.3f}-{self.ended:.3f} s got {self.code}"


class Bounds:
    """The seqs that an activity's log can have stood at during a call, from other calls' replies alone.

    An ok reply's seq was committed before that reply arrived, and is no older than what was committed when its request
    left. So a reply from before a call bounds it from below, and the reply to a request from after it, from above.
    An event's own time is no use as a lower bound: it is taken before the commit, which a fault can hold up.
    """

    def __init__(self, calls: list[Call], head: int) -> None:
        oks = [call for call in calls if call.outcome == "ok"]
        by_end, by_start = sorted(oks, key=lambda call: call.ended), sorted(oks, key=lambda call: call.started)
        self._ends, self._starts = [call.ended for call in by_end], [call.started for call in by_start]
        self._highest = list(accumulate((call.seq for call in by_end), max, initial=1))
        self._lowest = list(accumulate((call.seq for call in reversed(by_start)), min, initial=head))[::-1]

    def first(self, call: Call) -> int:
        return self._highest[bisect_left(self._ends, call.started)]

    def last(self, call: Call) -> int:
        return max(self.first(call), self._lowest[bisect_right(self._starts, call.ended)])
