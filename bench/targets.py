"""What the rounds are held to. Each ratio is one median over another, and its sentence says which two."""

from __future__ import annotations

from dataclasses import dataclass
from statistics import median

from .crowd import Figures
from .lab import BATCH, DELAY_MILLIS, Sizes
from .overload import FEW_PERMITS
from .report import Findings, Result
from .turns import CROWD_UNITS

Round = dict[str, Figures]

# The turns that each row needs.
ROWS = {
    "hot": ("Doorbuster", "row lock", "unit rows", "Redis script", "durable Redis script"),
    "cpu": ("Doorbuster", "Redis script"),
    "queryable": ("Doorbuster", "Redis script"),
    "batch": ("batches", "Redis batches"),
    "paid": ("paid", "Redis paid"),
    "features": ("features", "Doorbuster"),
    "forwarded": ("Doorbuster", "forwarded"),
    "overload": ("few permits", "overload"),
    "refusals": ("refusals", "constant", "nginx"),
    "crowd": ("constant", "crowd", "constant again"),
    "latency": ("Redis script", "paced Doorbuster", "paced durable Redis"),
    "activities": ("Doorbuster", "many activities"),
    "distant": ("Doorbuster", "distant Postgres"),
    "expiry": ("fill",),
    "loading": ("fill",),
    "memory": ("fill",),
}
# An activity has not kept selling if one of its buyers waited for longer.
BYSTANDER_PATIENCE_MS = 2_000
COLUMNS = {
    "per_second": ("a second", ",.0f"),
    "server_cpu_us": ("server µs", ".1f"),
    "postgres_cpu_us": ("Postgres µs", ".1f"),
    "redis_cpu_us": ("Redis µs", ".1f"),
    "generator_cpu_us": ("generator µs", ".1f"),
    "proxy_cpu_us": ("proxy µs", ".1f"),
    "deferred_cpu_us": ("deferred µs", ".1f"),
}


@dataclass(frozen=True)
class Judge:
    """Has a method for each row."""

    rounds: list[Round]
    sizes: Sizes
    findings: Findings

    def all(self, turn: str, figure: str) -> list[float]:
        return [each[turn][figure] for each in self.rounds]

    def middle(self, turn: str, figure: str = "per_second") -> float:
        return median(self.all(turn, figure))

    def at_least(self, name: str, ratio: float, target: float, sentence: str) -> None:
        result = Result(name, round(ratio, 4), target, ratio >= target)
        self.findings.add(result, f"{ratio:6.2f} = {sentence}; target at least {target:g}")

    def at_most(self, name: str, ratio: float, target: float, sentence: str, provided: bool = True) -> None:
        result = Result(name, round(ratio, 4), target, ratio <= target and provided)
        self.findings.add(result, f"{ratio:6.2f} = {sentence}; target at most {target:g}")

    def hot(self) -> None:
        ours = self.middle("Doorbuster")
        for peer, target in ("row lock", 10), ("unit rows", 5), ("Redis script", 1.25):
            theirs = self.middle(peer)
            self.at_least(peer, ours / theirs, target, f"{ours:,.0f} reservations a second over its {theirs:,.0f}")
        durable = self.middle("durable Redis script")
        self.findings.note(f"{ours / durable:6.2f} = the same over the durable Redis script's {durable:,.0f}")

    def cpu(self) -> None:
        ours, theirs = (self.middle(turn, "total_cpu_us") for turn in ROWS["cpu"])
        work = f"{ours:.1f} µs of all servers' CPU time for an order, until it can be queried"
        self.at_most("cpu", ours / theirs, 0.8, f"{work}, over the Redis script's {theirs:.1f} µs")

    def queryable(self) -> None:
        ours, theirs = (self.middle(turn, "queryable_seconds") for turn in ("Doorbuster", "Redis script"))
        span = f"from the first request until {self.sizes.orders:,} orders can be queried"
        self.at_most("queryable", ours / theirs, 1, f"{ours:.2f} s {span}, over the Redis script's {theirs:.2f} s")

    def batch(self) -> None:
        ours, theirs = (self.middle(turn) for turn in ROWS["batch"])
        sentence = f"{ours:,.0f} reservations a second in batches of {BATCH}, over the Redis script's {theirs:,.0f}"
        self.at_least("batch", ours / theirs, 3, sentence)
        ours, theirs = (self.middle(turn, "queryable_seconds") for turn in ROWS["batch"])
        span = f"until all {BATCH * self.sizes.batches:,} can be queried"
        self.findings.note(f"{ours / theirs:6.2f} = {ours:.2f} s {span}, over the Redis script's {theirs:.2f} s")

    def paid(self) -> None:
        ours, theirs = (self.middle(turn) for turn in ROWS["paid"])
        sentence = f"{ours:,.0f} orders reserved and confirmed a second, over the Redis script's {theirs:,.0f}"
        self.at_least("paid", ours / theirs, 1.25, sentence)

    def features(self) -> None:
        featured, plain = (self.middle(turn) for turn in ROWS["features"])
        sentence = f"{featured:,.0f} reservations a second from a quota and with codes, over {plain:,.0f} with neither"
        self.at_least("features", featured / plain, 0.8, sentence)

    def forwarded(self) -> None:
        direct, forwarded = (self.middle(turn, "server_cpu_us") for turn in ROWS["forwarded"])
        work = f"{forwarded:.1f} µs of the owner's CPU time for a forwarded reservation"
        self.at_most("forwarded", forwarded / direct, 0.35, f"{work}, over {direct:.1f} µs for a direct one")

    def overload(self) -> None:
        peak, kept = (self.middle(turn) for turn in ROWS["overload"])
        sentence = f"{kept:,.0f} holds a second while shedding, over the peak of {peak:,.0f} with {FEW_PERMITS} permits"
        self.at_least("overload", kept / peak, 0.8, sentence)
        offered, shed = (self.middle("overload", figure) for figure in ("offered_per_second", "shed"))
        sentence = f"{offered:,.0f} requests a second, of which {shed:.0%} got 503, over that peak"
        self.at_least("offered", offered / peak, 2, sentence)
        confirmed, asked = sum(self.all("overload", "confirmed")), self.sizes.confirms * len(self.rounds)
        self.at_least("confirms", confirmed / asked, 1, f"{confirmed:.0f} that succeeded in time meanwhile, of {asked}")

    def refusals(self) -> None:
        ours, constant, nginx = (self.middle(turn) for turn in ("refusals", "constant", "nginx"))
        sentence = f"{ours:,.0f} sold-out refusals a second over {constant:,.0f} constant replies"
        self.at_least("refusals", ours / constant, 0.9, sentence)
        self.findings.note(f"{ours / nginx:6.2f} = the same over nginx's {nginx:,.0f}")

    def crowd(self) -> None:
        around = zip(self.all("constant", "per_second"), self.all("constant again", "per_second"))
        ours, constant = self.middle("crowd", "seconds"), self.sizes.crowd / median(sum(pair) / 2 for pair in around)
        work = f"{ours:.2f} s to give {self.sizes.crowd:,} buyers exactly {CROWD_UNITS} holds"
        self.at_most("crowd", ours / constant, 1.3, f"{work}, over {constant:.2f} s at the constant's rate around it")

    def latency(self) -> None:
        ours, theirs = (self.middle(turn, "p99_ms") for turn in ("paced Doorbuster", "paced durable Redis"))
        load = f"at {self.middle('Redis script') / 2:,.0f} a second, open loop"
        sentence = f"a p99 of {ours:.2f} ms {load}, over the durable Redis script's {theirs:.2f} ms"
        self.at_most("latency", ours / theirs, 1, sentence)

    def activities(self) -> None:
        many, one = self.middle("many activities"), self.middle("Doorbuster")
        sentence = f"{many:,.0f} reservations a second in {self.sizes.activities} activities, over {one:,.0f} in one"
        self.at_least("activities", many / one, 0.6, sentence)

    def distant(self) -> None:
        far, near = self.middle("distant Postgres"), self.middle("Doorbuster")
        sentence = f"{far:,.0f} reservations a second with Postgres {DELAY_MILLIS} ms further away, over {near:,.0f}"
        self.at_least("distant", far / near, 0.7, sentence)

    def expiry(self) -> None:
        back, made = self.middle("expiry", "seconds"), self.middle("fill", "seconds")
        asked, served = (sum(self.all("expiry", f"bystanders_{name}")) for name in ("answered", "created"))
        p99, worst = self.middle("expiry", "bystanders_p99_ms"), max(self.all("expiry", "bystanders_worst_ms"))
        span = f"from the first deadline until {self.sizes.holds:,} holds are back on sale"
        kept_selling = 0 < served == asked and worst <= BYSTANDER_PATIENCE_MS
        self.at_most("expiry", back / made, 1, f"{back:.2f} s {span}, over {made:.2f} s to make them", kept_selling)
        self.findings.note(f"the deadlines lay within {max(self.all('expiry', 'deadlines_within_seconds')):.1f} s")
        waits = f"p99 {p99:,.0f} ms, worst {worst:,.0f} ms; all must, within {BYSTANDER_PATIENCE_MS:,} ms"
        self.findings.note(f"meanwhile {served:,.0f} of {asked:,.0f} buyers of another activity got a hold: {waits}")

    def loading(self) -> None:
        written, loaded = self.middle("fill", "seconds"), self.middle("loading", "seconds")
        work = f"{written:.2f} s to make {self.sizes.holds:,} holds"
        self.at_least("loading", written / loaded, 10, f"{work}, over {loaded:.2f} s to start a node that serves them")

    def memory(self) -> None:
        growth = self.middle("fill", "bytes_each")
        self.at_most("memory", growth, 300, "bytes that the node's resident memory grew for each live hold")
        loaded = self.middle("loading", "resident_bytes_each")
        self.findings.note(f"{loaded:6.2f} = all the resident bytes of a node that has loaded them, for each")
        first, last = self.middle("fill", "first_per_second"), self.middle("fill", "last_per_second")
        lap = f"{self.sizes.holds // 10:,}"
        sentence = f"{last:,.0f} a second for the last {lap} holds, over {first:,.0f} for the first"
        self.at_least("last tenth", last / first, 0.85, sentence)

    def table(self) -> list[str]:
        lines = [" " * 22 + "".join(f"{title:>13}" for title, _ in COLUMNS.values())]
        for turn, figures in self.rounds[0].items():
            cells = (
                format(self.middle(turn, name), to) if name in figures else "" for name, (_, to) in COLUMNS.items()
            )
            lines.append(f"{turn:22}{''.join(f'{cell:>13}' for cell in cells)}".rstrip())
        legend = [
            f"Medians of {len(self.rounds)} rounds. µs: CPU time for a request, a batch's element or a paid order.",
            "Proxy: or a forwarding node. Deferred: all servers, from the last answer until orders can be queried.",
        ]
        return [*lines, "", *legend, ""]


def conclude(rounds: list[Round], sizes: Sizes, rows: list[str]) -> Findings:
    judge = Judge(rounds, sizes, Findings())
    judge.findings.lines += judge.table()
    for row in rows:
        getattr(judge, row)()
    return judge.findings
