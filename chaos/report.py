"""What a run did and found, as text or JSON."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .history import ROUTES, Call, Finding
from .timing import PROMISED_SECONDS, Episode

# One fault in the engine often brings hundreds of findings, and the first of each check say the most.
SHOWN_PER_CHECK = 3


@dataclass
class Report:
    seed: int
    nodes: int
    faults: list[str]
    seconds: float = 0.0
    events: int = 0
    replay_seconds: float = 0.0
    calls: list[Call] = field(default_factory=list)
    batches: Counter[str] = field(default_factory=Counter)
    episodes: list[Episode] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    # What the run could not judge.
    doubts: list[str] = field(default_factory=list)
    # The folder with the history, the exports and the servers' logs.
    kept: Path | None = None

    @property
    def struck(self) -> list[Episode]:
        return [episode for episode in self.episodes if not episode.is_missed]

    @property
    def untried(self) -> list[str]:
        return [fault for fault in self.faults if all(episode.fault != fault for episode in self.struck)]

    @property
    def worst_seconds(self) -> float:
        return max((episode.back_seconds for episode in self.struck), default=0.0)

    def as_json(self) -> str:
        episodes = [
            {
                "fault": episode.fault,
                "parts": episode.parts,
                "node": episode.node,
                "at_seconds": round(episode.started, 3),
                "back_seconds": round(episode.back_seconds, 3) if episode.outage else None,
                "losses": {loss.activity: loss.intact for loss in episode.losses},
                "unknown": len(episode.unknowns(self.calls)),
            }
            for episode in self.struck
        ]
        summary = {
            "ok": not self.findings,
            "seed": self.seed,
            "nodes": self.nodes,
            "seconds": round(self.seconds, 3),
            "events": self.events,
            "calls": Counter(call.outcome for call in self.calls),
            "batches": {route: self.batches[route] for route in ROUTES},
            "answers": dict(sorted(Counter(f"{call.request.kind} {call.code}" for call in self.calls).items())),
            "faults": episodes,
            "untried": self.untried,
            "worst_back_seconds": round(self.worst_seconds, 3),
            "allowed_back_seconds": round(PROMISED_SECONDS + self.replay_seconds, 3),
            "findings": [asdict(finding) for finding in self.findings],
            "doubts": self.doubts,
            "kept": self.kept and str(self.kept),
        }
        return json.dumps(summary, indent=2)

    def as_text(self) -> str:
        lines = [f"{'fault':24}{'times':>6}{'unknown':>9}{'back in':>10}"]
        for fault in self.faults:
            if episodes := [episode for episode in self.struck if episode.fault == fault]:
                unknown = sum(len(episode.unknowns(self.calls)) for episode in episodes)
                worst = max(episode.back_seconds for episode in episodes)
                back = f"{worst:.2f} s" if all(episode.outage for episode in episodes) else "never"
                lines.append(f"{fault:24}{len(episodes):6}{unknown:9}{back:>10}")
        outcomes = Counter(call.outcome for call in self.calls)
        lines += [
            "",
            f"Seed {self.seed}, {self.nodes} nodes, {self.seconds:.0f} s, {self.events:,} events.",
            f"Calls: {outcomes['ok']:,} ok, {outcomes['refused']:,} refused, {outcomes['unknown']:,} unknown.",
            f"Batches: {self.batches['direct']:,} direct, {self.batches['forwarded']:,} forwarded.",
            f"Longest outage: {self.worst_seconds:.2f} s."
            f" Allowed: {PROMISED_SECONDS:.0f} s, and {self.replay_seconds:.2f} s for replay.",
            *([f"Not tried: {', '.join(self.untried)}."] if self.untried else []),
            *(f"Not judged: {doubt}" for doubt in self.doubts),
        ]
        for check, count in Counter(finding.check for finding in self.findings).items():
            details = [finding.detail for finding in self.findings if finding.check == check]
            lines += [f"FAILED {check} ({count}):", *(f"  {detail}" for detail in details[:SHOWN_PER_CHECK])]
        lines.append(f"The history and the logs are in {self.kept}." if self.findings else "No findings.")
        return "\n".join(lines)
