"""The ledger's fold of a draw and its line. Every rank here is worked out as docs/reference/api.md says, never read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from hashlib import sha256
from uuid import UUID

from .history import Json, moment, units
from .timeline import Timeline

LINE_EVENTS = ("entered", "withdrawn", "sealed", "drawn")


@dataclass(frozen=True)
class Entry:
    status: str = "none"
    buyer: str = ""
    units: dict[str, int] | None = None
    rank: int | None = None
    reservation: str | None = None

    @staticmethod
    def from_reply(body: Json) -> Entry:
        return Entry(body["status"], body["buyer"], units(body["lines"]), body["rank"], body["reservation"])


class Line:
    def __init__(self, terms: Json, find: Callable[[str, int, str], None]) -> None:
        self._terms, self._find = terms, find
        self.is_draw = terms["draw"] is not None
        self.entries: dict[str, Timeline[Entry]] = defaultdict(lambda: Timeline(Entry()))
        self.is_waiting: dict[str, Timeline[bool]] = defaultdict(lambda: Timeline(False))
        self.stage = Timeline("entering")
        # What each waiting entry wants, in the order of arrival.
        self.waiting: dict[str, dict[str, int]] = {}
        # The items that anyone waits for.
        self.queued = Timeline(frozenset[str]())
        self._sealed: list[str] = []
        self._last_rank = self._open_holds = 0

    def apply(self, seq: int, event: Json) -> None:
        kind, data = event["type"], event["data"]
        if kind == "entered":
            self._enter(seq, data)
        elif kind == "withdrawn":
            # Nothing in the workload takes away a waiting buyer's right to buy.
            if data["by"] == "line":
                self._find("turns", seq, f"the line drops {data['entry']} as {data['reason']}")
            self._end(seq, data["entry"], "withdrawn")
        elif kind == "sealed":
            self._seal(seq, event)
        else:
            self._draw(seq, data)

    def count_hold(self, seq: int, event: Json, held: int, available: dict[str, int]) -> None:
        """For an event that changes the number of open holds by `held`, when `available` units were there before it."""
        if event["type"] == "reserved" and event["data"]["entry"]:
            self._serve(seq, event["data"], available)
        elif held > 0 and (
            self.is_queued(units(event["data"]["lines"])) or (self.is_draw and event["type"] == "reserved")
        ):
            self._find("turns", seq, f"{event['data']['reservation']} is `{event['type']}` past the line")
        self._open_holds += held

    def is_queued(self, items: dict[str, int]) -> bool:
        """Whether anyone waits for one of these items."""
        return not self.queued.now.isdisjoint(items)

    def next_turn(self, available: dict[str, int]) -> str | None:
        most = self._terms["max_open_holds"]
        if self.stage.now != "drawn" or (most is not None and self._open_holds >= most):
            return None
        fitting = (it for it, wanted in self.waiting.items() if all(available[item] >= n for item, n in wanted.items()))
        return min(fitting, key=lambda it: self.entries[it].now.rank or 0, default=None)

    def _enter(self, seq: int, data: Json) -> None:
        entry, buyer, rank = data["entry"], data["buyer"], None
        if self.stage.now != "entering":
            rank = self._last_rank = self._last_rank + 1
        elif moment(data["decided_at"]) >= moment(self._terms["opens_at"]):
            self._find("draw", seq, f"{entry} is let into the draw after the opening")
        if data["rank"] != rank:
            self._find("draw", seq, f"{entry} is given rank {data['rank']}, and is due {rank}")
        if self.entries[entry].now.status != "none" or self.is_waiting[buyer].now:
            self._find("doubled", seq, f"{entry} has been used, or {buyer} is waiting already")
        self.waiting[entry] = units(data["lines"])
        self.entries[entry].set(seq, Entry("waiting", buyer, self.waiting[entry], rank))
        self._note_waiting(seq, buyer, True)

    def _note_waiting(self, seq: int, buyer: str, is_waiting: bool) -> None:
        self.is_waiting[buyer].set(seq, is_waiting)
        self.queued.set(seq, frozenset(item for wanted in self.waiting.values() for item in wanted))

    def _seal(self, seq: int, event: Json) -> None:
        if self.stage.now != "entering" or moment(event["at"]) < moment(self._terms["opens_at"]):
            return self._find("draw", seq, "the entries are sealed again, or before the opening")
        self._sealed, self._last_rank = list(self.waiting), len(self.waiting)
        if (event["data"]["entries"], event["data"]["digest"]) != (len(self._sealed), self._digest().hex()):
            self._find("draw", seq, f"{event['data']} is not the seal of the {len(self._sealed)} entries that wait")
        self.stage.set(seq, "sealed")

    def _digest(self) -> bytes:
        return sha256(b"".join(UUID(entry).bytes for entry in self._sealed)).digest()

    def _draw(self, seq: int, data: Json) -> None:
        if self.stage.now != "sealed":
            return self._find("draw", seq, f"the draw is made when it is {self.stage.now}")
        secret = bytes.fromhex(data["secret"])
        seed = sha256(b"doorbuster.draw.v1" + secret + self._digest()).digest()
        if (sha256(secret).hexdigest(), seed.hex()) != (self._terms["draw"]["commitment"], data["seed"]):
            self._find("draw", seq, "the secret is not the promised one, or the seed does not follow from it")
        for rank, entry in enumerate(sorted(self._sealed, key=lambda it: sha256(seed + UUID(it).bytes).digest()), 1):
            self.entries[entry].set(seq, replace(self.entries[entry].now, rank=rank))
        self.stage.set(seq, "drawn")

    def _serve(self, seq: int, data: Json, available: dict[str, int]) -> None:
        entry, due = data["entry"]["id"], self.next_turn(available)
        logged, served = self.entries[entry].now, (data["buyer"], units(data["lines"]), data["entry"]["rank"])
        if entry in self.waiting and entry != due:
            whose = f"rank {self.entries[due].now.rank}'s" if due else "nobody's"
            self._find("turns", seq, f"rank {logged.rank} is served when it is {whose} turn")
        if served != (logged.buyer, logged.units, logged.rank):
            self._find("turns", seq, f"{logged} is served as {served}")
        self._end(seq, entry, "served", data["reservation"])

    def _end(self, seq: int, entry: str, status: str, reservation: str | None = None) -> None:
        before = self.entries[entry].now
        if self.waiting.pop(entry, None) is None:
            return self._find("doubled", seq, f"{entry} is {status} when it is {before.status}")
        self.entries[entry].set(seq, replace(before, status=status, reservation=reservation))
        self._note_waiting(seq, before.buyer, False)
