"""Results against their targets, as text or as JSON."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field

from .scale import GROWTH, Size


@dataclass(frozen=True)
class Result:
    name: str
    ratio: float
    target: float
    met: bool


@dataclass
class Findings:
    """Results that each have a sentence of their own, and the figures behind them."""

    results: list[Result] = field(default_factory=list)
    figures: dict[str, object] = field(default_factory=dict)
    lines: list[str] = field(default_factory=list)

    def add(self, result: Result, sentence: str) -> None:
        self.results.append(result)
        self.lines.append(f"{result.name:14}{sentence}: {'met' if result.met else 'MISSED'}")

    def add_share(self, name: str, share: float, target: float, of: str) -> None:
        self.add(Result(name, round(share, 4), target, share >= target), f"{share:6.1%} {of}, target {target:.0%}")

    def note(self, sentence: str) -> None:
        self.lines.append(" " * 14 + sentence)

    def as_json(self) -> str:
        return json.dumps({"results": self.results, **self.figures}, default=asdict, indent=2)

    def as_text(self) -> str:
        return "\n".join(self.lines)


def scale_results(small: Size, large: Size) -> list[Result]:
    """Here a target is the most that a ratio may be. Times are compared per event, as the sizes are not exact."""

    def at_most(target: float, name: str, ratio: float) -> Result:
        return Result(name, round(ratio, 4), target, ratio <= target)

    def slowdown(name: str) -> float:
        return GROWTH * (large.costs[name].seconds / large.events) / (small.costs[name].seconds / small.events)

    return [
        *(at_most(12, f"{name} time", slowdown(name)) for name in ("audit", "export", "orders", "rebuild")),
        *(at_most(2, f"{name} memory", large.costs[name].mib / small.costs[name].mib) for name in ("export", "orders")),
        at_most(3, "audit to copy", large.costs["audit"].seconds / large.costs["copy"].seconds),
    ]


def scale_findings(small: Size, large: Size) -> Findings:
    titles = "events", "seconds", "µs an event", "server +MiB", "command MiB"
    lines = [" " * 14 + "".join(f"{title:>13}" for title in titles)]
    for name in small.costs:
        for size in small, large:
            cost = size.costs[name]
            figures = cost.seconds, cost.seconds * 1e6 / size.events, cost.server_growth_mib, cost.command_peak_mib
            lines.append(f"{name:14}{size.events:13,}" + "".join(f"{figure:13.2f}" for figure in figures))
    lines += [
        "",
        f"Time and memory: at {GROWTH} times the size, against the smaller. Audit to copy: at the larger.",
        "",
    ]
    findings = Findings(figures={"sizes": [small, large]}, lines=lines)
    for result in scale_results(small, large):
        findings.add(result, f"{result.ratio:6.2f} times, target at most {result.target:g}")
    return findings
