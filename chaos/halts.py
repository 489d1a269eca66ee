"""Lost commits and halts: what a loss excuses in the history, and what it demands of the log."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from .history import NO_REPLY, Call, Finding, Json, moment
from .timeline import Timeline

HALT_EVENTS = ("halted", "resumed")
BARRED_WHILE_HALTED = ("reserved", "reinstated", "expired", "entered", "drawn", "changed", "phase_began")
# An event's time is that of its commit, which comes a little after the decision that set the new deadlines.
RESUME_SLACK = timedelta(seconds=0.5)


@dataclass
class Loss:
    """One activity in a failover to a standby that was behind. All of it is the harness's own knowledge."""

    activity: str
    # The last seq that the standby had.
    intact: int
    # When the standby stopped following, and when the nodes were led to it.
    since: float
    promoted: float
    # When the activity was known to run on the new primary. Until then a reply may come from either log.
    until: float = float("inf")

    def overlaps(self, call: Call) -> bool:
        return call.ended > self.since and call.started < self.until

    def may_have_answered(self, call: Call) -> bool:
        """Whether the reply may rest on the lost tail."""
        return self.overlaps(call) and (call.seq > self.intact if call.outcome == "ok" else call.is_final)


def without_lost_tails(calls: list[Call], losses: Iterable[Loss]) -> list[Call]:
    """A yes from a lost tail becomes an unknown outcome, and a refusal is left out. All else is judged as ever."""
    kept = []
    for call in calls:
        if not any(loss.may_have_answered(call) for loss in losses):
            kept.append(call)
        elif call.outcome == "ok":
            kept.append(replace(call, status=NO_REPLY, reply={}))
    return kept


def misplaced_halts(calls: list[Call], events: list[Json], losses: Iterable[Loss]) -> Iterator[Finding]:
    """A halt must be the first event after a tail with a yes in it, may follow any other loss, and nothing else."""
    activity = events[0]["activity"]
    halts = {event["seq"] for event in events if event["type"] == "halted"}
    for loss in losses:
        oks = (call for call in calls if call.outcome == "ok" and call.ended < loss.promoted)
        acknowledged = max((call.seq for call in oks if loss.may_have_answered(call)), default=None)
        if acknowledged and loss.intact + 1 not in halts:
            lost = f"seqs {loss.intact + 1} to {acknowledged} were acknowledged and lost"
            yield Finding("halts", f"{activity}: {lost}, and the log goes on without a halt")
    for seq in sorted(halts - {loss.intact + 1 for loss in losses}):
        yield Finding("halts", f"{activity}: seq {seq}: a halt where nothing was lost: {events[seq - 1]['data']}")


class Halts:
    """The ledger's fold of halts."""

    def __init__(self, terms: Json, find: Callable[[str, int, str], None]) -> None:
        self._hold, self._find = timedelta(seconds=terms["hold_seconds"]), find
        # The seq of the halt that is in force.
        self.standing: Timeline[int | None] = Timeline(None)
        # The holds that were open at a resume, each with the earliest that it may now expire.
        self._reprieved: dict[str, datetime] = {}

    def apply(self, seq: int, event: Json, open_holds: Iterable[str]) -> None:
        kind, data = event["type"], event["data"]
        if kind == "halted":
            self.standing.set(seq, seq)
        elif kind == "resumed":
            self.standing.set(seq, None)
            self._reprieved |= dict.fromkeys(open_holds, moment(event["at"]) + self._hold - RESUME_SLACK)
        elif self.standing.now and kind in BARRED_WHILE_HALTED:
            self._find("halts", seq, f"`{kind}` comes while the halt of seq {self.standing.now} stands")
        elif kind == "expired" and moment(event["at"]) < self._reprieved.get(data["reservation"], moment(event["at"])):
            self._find("halts", seq, f"{data['reservation']} expires before it has had its time again")

    def is_reprieve(self, event: Json) -> bool:
        data = event["data"]
        return event["type"] == "extended" and data["by"] == "resume" and data["reservation"] in self._reprieved
