"""Draws the reservations a second of Doorbuster and its peers, from a run's JSON, as an SVG bar chart."""

from __future__ import annotations

import json
from pathlib import Path
from statistics import median

from .stack import BenchError
from .targets import ROWS

WIDTH, LEFT, LONGEST, TOP, ROW = 680, 215, 390, 56, 30
OURS, DURABLE, VOLATILE = "#c2410c", "#64748b", "#cbd5e1"


def draw(run: Path) -> str:
    try:
        rounds = json.loads(run.read_text())["rounds"]
        rates = {name: [float(each[name]["per_second"]) for each in rounds] for name in ROWS["hot"]}
        scale = LONGEST / max(max(each) for each in rates.values())
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{run} is not the --json of a run with the row `hot`: {error!r}") from error

    height, title = TOP + ROW * len(rates) + 8, "Reservations a second, one hot item"
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        'role="img" font-family="sans-serif" font-size="13" fill="#0f172a">',
        f'<title>{title}</title><rect width="100%" height="100%" fill="#fff"/>',
        f'<text x="12" y="22" font-size="15" font-weight="bold">{title}</text>',
        f'<text x="12" y="41" fill="#475569">Medians of {len(rounds)} rounds, lines from slowest to fastest</text>',
    ]
    for place, name in enumerate(sorted(rates, key=lambda name: -median(rates[name]))):
        y, middle = TOP + ROW * place, median(rates[name])
        low, high = (LEFT + scale * pick(rates[name]) for pick in (min, max))
        label, colour = (f"{name} (not durable)", VOLATILE) if name == "Redis script" else (name, DURABLE)
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 15}" text-anchor="end">{label}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{scale * middle:.1f}" height="21" '
            f'fill="{OURS if name == "Doorbuster" else colour}"/>',
            f'<path d="M{low:.1f} {y + 10.5}H{high:.1f}" stroke="#0f172a"/>',
            f'<text x="{high + 6:.1f}" y="{y + 15}">{middle:,.0f}</text>',
        ]
    return "\n".join([*parts, "</svg>"])
