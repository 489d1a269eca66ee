// Outcomes and latency over the whole sale. The older part comes in steps and is fetched seldom. Each round of the page
// fetches only the last two minutes, by the second.

import { readAddress, remember } from "../parts/address.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { chart } from "../parts/chart.js";
import { box, card, note, update } from "../parts/dom.js";
import { select } from "../parts/form.js";
import { formatCount } from "../parts/money.js";
import { tile } from "../parts/stock.js";

/** @import { Schemas, Traffic, View } from "../types" */
/** @typedef {{start: number, length: number, row?: Schemas["TrafficSecond"]}} Span With no row, it had no calls. */

const SHORTEST_SECONDS = 30;
const RECENT_SECONDS = 120;
/** The history is fetched again when this many seconds have been added to it, which bounds the points on a chart. */
const MOST_ADDED_SECONDS = 600;
const SPARE_COLOURS = ["#0e7490", "#be185d", "#4d7c0f", "#92400e", "#1e293b", "#a78bfa"];
const LATENCIES = /** @type {const} */ ([
  ["median", "p50_ms", "#2f4fd0"],
  ["99th percentile", "p99_ms", "#d97706"],
  ["slowest", "max_ms", "#94a3b8"],
]);
const milliseconds = new Intl.NumberFormat([], { style: "unit", unit: "millisecond", maximumSignificantDigits: 2 });

/** @param {string} time */
const toSecond = (time) => Math.floor(Date.parse(time) / 1000);
/** @param {Span} [span] */
const callsIn = (span) => Object.values(span?.row?.outcomes ?? {}).reduce((total, calls) => total + calls, 0);

/**
 * Puts a point at each end of every gap, so that a line falls to zero there and does not cut across.
 * @type {(spans: Span[], start: number, end: number) => Span[]}
 */
function withGaps(spans, start, end) {
  /** @type {(from: number, to: number) => Span[]} */
  const gap = (from, to) => (from < to ? [...new Set([from, to - 1])].map((at) => ({ start: at, length: 1 })) : []);
  let reached = start;
  const filled = spans.flatMap((span) => {
    const before = gap(reached, span.start);
    reached = span.start + span.length;
    return [...before, span];
  });
  return [...filled, ...gap(reached, end)];
}

/** @param {View} view */
export function trafficPanel({ activity, signal }) {
  const path = `activities/${activity}/traffic`;
  const outcomes = chart("Calls a second, by outcome", "In all:", signal, "No calls from buyers yet.");
  const latency = chart("Latency in milliseconds", "Latest:", signal, "No calls from buyers yet.");
  const [rate, outcomesNote] = [tile("Calls a second"), note()];
  const period = select("period", [
    ["", "Whole sale"],
    ["recent", "Last two minutes"],
  ]);
  period.ariaLabel = "Period of the charts";
  period.value = readAddress().query.get("period") === "recent" ? "recent" : "";
  /** @type {Record<string, string>} */
  const colours = {
    reserved: "#15803d",
    entered: "#2f4fd0",
    all_held: "#d97706",
    sold_out: "#64748b",
    limit_reached: "#7c3aed",
    rate_limited: "#dc2626",
  };
  let spares = 0;
  /** @type {Span[]} What came before `cut`. */
  let history = [];
  /** @type {Map<number, Span>} What has come since, by the second. */
  const seconds = new Map();
  /** @type {Map<string, number>} */
  const totals = new Map();
  let [cut, now] = [0, 0];

  /** @type {(since: string | null | undefined, to: number) => Promise<void>} */
  async function fetchHistory(since, to) {
    if (since && toSecond(since) < to) {
      const query = { from: since, to: new Date(to * 1000).toJSON() };
      /** @type {Traffic} */
      const past = await call(path, { query, signal, patienceMs: LONG_PATIENCE_MS });
      const starts = past.seconds.map((row) => ({ start: toSecond(row.at), row })).filter(({ start }) => start < to);
      history = starts.map(({ start, row }) => ({ start, length: Math.min(past.step_seconds, to - start), row }));
    }
    cut = to;
    for (const start of seconds.keys()) if (start < cut) seconds.delete(start);
  }

  /** Gives the node's time. */
  async function refresh() {
    /** @type {Traffic} */
    const recent = await call(path, { signal });
    const end = toSecond(recent.now);
    // After an outage or a sleep, the recent seconds no longer reach back to those that are here.
    if (end - now >= RECENT_SECONDS - 1 || end - cut > MOST_ADDED_SECONDS) {
      await fetchHistory(recent.since, end - RECENT_SECONDS + 1);
    }
    now = end;
    for (const row of recent.seconds) {
      const start = toSecond(row.at);
      if (start >= cut) seconds.set(start, { start, length: 1, row });
    }
    // A node that misses a round takes its latest calls out of that answer, but they were made.
    for (const [name, calls] of Object.entries(recent.totals)) totals.set(name, Math.max(calls, totals.get(name) ?? 0));
    draw();
    const silent = recent.silent_nodes;
    update(outcomesNote, silent ? `Nodes that did not answer, whose latest calls are missing: ${silent}` : "");
    return recent.now;
  }

  function draw() {
    const all = [...history, ...[...seconds.values()].sort((one, other) => one.start - other.start)];
    const last = all.at(-1);
    const isRecent = period.value === "recent";
    // A sale that has gone quiet keeps its shape, and is not squeezed by the hours since.
    const end = isRecent || !last ? now : Math.min(now, last.start + last.length + SHORTEST_SECONDS);
    const start = isRecent ? now - RECENT_SECONDS : Math.min((all[0]?.start ?? end) - 1, end - SHORTEST_SECONDS);
    const spans = withGaps(
      all.filter((span) => span.start >= start),
      start,
      end,
    );
    const times = spans.map((span) => span.start);

    const counts = [...totals.keys()].sort().map((name) => {
      const values = spans.map(({ row, length }) => (row?.outcomes[name] ?? 0) / length);
      colours[name] ??= SPARE_COLOURS[spares++ % SPARE_COLOURS.length];
      return { name, values, colour: colours[name], figure: formatCount(totals.get(name) ?? 0) };
    });
    outcomes.show(times, counts);

    const delays = LATENCIES.flatMap(([name, key, colour]) => {
      const values = spans.map(({ row }) => row?.[key] ?? null);
      return last?.row ? [{ name, colour, values, figure: milliseconds.format(last.row[key]) }] : [];
    });
    latency.show(times, delays);

    const peak = Math.max(0, ...all.map((span) => Math.ceil(callsIn(span) / span.length)));
    rate.show(formatCount(callsIn(seconds.get(now - 1))), `peak ${formatCount(peak)}`);
  }

  period.onchange = () => {
    remember({ period: period.value });
    draw();
  };
  const cards = [card("Outcomes a second", period, outcomes.node, outcomesNote), card("Latency, ms", latency.node)];
  return { node: box("pair traffic", ...cards), rate: rate.node, refresh };
}
