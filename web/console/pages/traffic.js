// Outcomes and latency by the second. Nodes count only while someone watches, so earlier seconds are blank, not zero.

import { chart } from "../parts/chart.js";
import { box, card, note, update } from "../parts/dom.js";
import { formatCount } from "../parts/money.js";
import { tile } from "../parts/stock.js";

/** @import { Traffic } from "../types" */

const [SHORTEST_SECONDS, LONGEST_SECONDS] = [30, 120];
const SPARE_COLOURS = ["#0e7490", "#be185d", "#4d7c0f", "#92400e", "#1e293b", "#a78bfa"];
const LATENCIES = /** @type {const} */ ([
  ["median", "p50_ms", "#2f4fd0"],
  ["99th percentile", "p99_ms", "#d97706"],
  ["slowest", "max_ms", "#94a3b8"],
]);
const milliseconds = new Intl.NumberFormat([], { style: "unit", unit: "millisecond", maximumSignificantDigits: 2 });

/** @param {string} time */
const toSecond = (time) => Math.floor(Date.parse(time) / 1000);
/** @param {(number | null)[]} values */
const sum = (values) => values.reduce((/** @type {number} */ total, value) => total + (value ?? 0), 0);

/** @param {AbortSignal} signal */
export function trafficPanel(signal) {
  const outcomes = chart("Calls a second, by outcome", "In all:", signal);
  const latency = chart("Latency in milliseconds", "Latest:", signal);
  const [rate, outcomesNote] = [tile("Calls a second"), note()];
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
  let [since, end] = [Infinity, 0];

  /** @param {Traffic} traffic */
  function show({ now, seconds, silent_nodes }) {
    // After a long sleep, the nodes may have stopped counting.
    if (toSecond(now) - end > LONGEST_SECONDS) since = Infinity;
    end = toSecond(now);
    const bySecond = new Map(seconds.map((second) => [toSecond(second.at), second]));
    since = Math.min(since, end, ...bySecond.keys());
    const length = Math.min(Math.max(end - since, SHORTEST_SECONDS), LONGEST_SECONDS);
    const times = Array.from({ length }, (_, index) => end - length + index);

    const codes = [...new Set(seconds.flatMap((second) => Object.keys(second.outcomes)))].sort();
    const counts = codes.map((name) => {
      const values = times.map((at) => (at < since ? null : (bySecond.get(at)?.outcomes[name] ?? 0)));
      colours[name] ??= SPARE_COLOURS[spares++ % SPARE_COLOURS.length];
      return { name, values, colour: colours[name], figure: formatCount(sum(values)) };
    });
    outcomes.show(times, counts);

    const latest = seconds.at(-1);
    const delays = LATENCIES.flatMap(([name, key, colour]) => {
      const values = times.map((at) => bySecond.get(at)?.[key] ?? null);
      return latest ? [{ name, colour, values, figure: milliseconds.format(latest[key]) }] : [];
    });
    latency.show(times, delays);

    const calls = (/** @type {number} */ at) => sum(Object.values(bySecond.get(at)?.outcomes ?? {}));
    rate.show(formatCount(calls(end - 1)), `peak ${formatCount(Math.max(...times.map(calls)))}`);
    update(outcomesNote, silent_nodes ? `Nodes that did not answer, and are not counted: ${silent_nodes}` : "");
  }

  const cards = [card("Outcomes a second", outcomes.node, outcomesNote), card("Latency, ms", latency.node)];
  return { node: box("pair", ...cards), rate: rate.node, show, forget: () => (since = Infinity) };
}
