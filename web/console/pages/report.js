// How the sale went: who wanted what, who paid, how much came in, and how fast it sold out.

import { openActivity } from "../parts/activity.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { barChart } from "../parts/bars.js";
import { chart } from "../parts/chart.js";
import { box, card, note } from "../parts/dom.js";
import { refresher } from "../parts/list.js";
import { formatCount, formatMoney, parsePrice } from "../parts/money.js";
import { tile } from "../parts/stock.js";
import { table } from "../parts/table.js";
import { formatTime } from "../parts/time.js";

/** @import { Bar } from "../parts/bars.js" */
/** @import { Column } from "../parts/table.js" */
/** @import { Currency, Schemas, View } from "../types" */
/** @typedef {Schemas["ReportPage"]} Report */

const COLOURS = { people: "#2f4fd0", held: "#c98a1b", paid: "#1f8a4c", stock: "#8a93a5", lost: "#c8423f" };
const SKETCH = `The number of people who tried is an estimate, from a sketch that keeps no ids. It is all but exact
  up to 1,500 people, and usually within 2% beyond that.`;
/** A rush of one second would otherwise fill the chart, with the same time under each tick. */
const LEAD_IN_SECONDS = 10;
const percent = new Intl.NumberFormat([], { style: "percent" }).format;
const precise = new Intl.NumberFormat([], { maximumSignificantDigits: 3 }).format;

/** @param {number} seconds */
function formatDuration(seconds) {
  if (seconds < 120) return `${precise(seconds)} s`;
  if (seconds < 7200) return `${precise(seconds / 60)} min`;
  return seconds < 172_800 ? `${precise(seconds / 3600)} h` : `${precise(seconds / 86_400)} days`;
}

/** @param {{id: string, title: string}} item */
const nameOf = ({ id, title }) => (id === title ? id : `${title} (${id})`);

/** @param {View} view */
export async function showReport(view) {
  const { root, signal, activity } = view;
  const { status } = await openActivity(view, "Report");
  const tiles = box("tiles");
  const funnel = box("stack");
  const wanted = box("stack");
  const speed = box("stack");
  const money = chart("Revenue and refunds so far", "In all", signal, "Nothing has been paid yet.");
  /** @type {Column[]} */
  const figures = ["Stock", "Sold", "Holds", "Paid", "Revenue", "Refunded"].map((label) => [label, "number"]);
  const items = table([["Item", "wide"], ...figures]);

  async function load() {
    const demanded = call(`activities/${activity}/demand`, { signal, patienceMs: LONG_PATIENCE_MS });
    const [report, demand] = await Promise.all([readReport(view), demanded]);
    tiles.replaceChildren(...headline(report, demand, status));
    funnel.replaceChildren(funnelChart(report), note(SKETCH));
    wanted.replaceChildren(...demandChart(demand));
    speed.replaceChildren(...speedChart(report));
    showMoney(money, report, status);
    items.fill(
      report.items.map((item) => [
        nameOf(item),
        ...[item.stock, item.sold, item.holds, item.paid].map(formatCount),
        ...[item.revenue, item.refunded].map((amount) => formatMoney(amount, status)),
      ]),
    );
    body.hidden = false;
  }

  const body = box(
    "stack",
    tiles,
    box("pair", card("Funnel", funnel), card(`Revenue in ${status.currency}`, money.node)),
    box("pair", card("Demand against stock", wanted), card("Time to sell out", speed)),
    card("Items", items.node),
  );
  body.hidden = true;
  const fresh = refresher(load, signal);
  root.append(box("bar", note("The report reads the whole log, which slows a rush."), fresh.node), body);
  await fresh.reload();
}

/** @type {(view: View) => Promise<Report>} */
async function readReport({ activity, signal }) {
  /** @type {(cursor?: string) => Promise<Report>} */
  const read = (cursor) =>
    call(`activities/${activity}/report`, { query: { cursor }, signal, patienceMs: LONG_PATIENCE_MS });
  const report = await read();
  for (let cursor = report.next_cursor; cursor;) {
    const page = await read(cursor);
    report.per_second.push(...page.per_second);
    cursor = page.next_cursor;
  }
  return report;
}

/** @type {(report: Report, demand: Schemas["Demand"], unit: Currency) => HTMLElement[]} */
function headline({ revenue, received, refunded, sold, stock, held, sold_out }, { people, lost }, unit) {
  const money = (/** @type {number} */ amount) => formatMoney(amount, unit);
  const figures = [
    ["Revenue", money(revenue), `${money(received)} received, ${money(refunded)} refunded`],
    ["Sold", formatCount(sold), `of ${formatCount(stock)}, and ${formatCount(held)} held`],
    ["Got nothing", formatCount(lost), `of about ${formatCount(people)} who tried`],
    [
      "Sold out after",
      sold_out ? formatDuration(sold_out.after_seconds) : "–",
      sold_out ? formatTime(sold_out.at) : "not sold out",
    ],
  ];
  return figures.map(([label, figure, detail]) => {
    const { node, show } = tile(label);
    show(figure, detail);
    return node;
  });
}

/** @param {Report} report */
function funnelChart({ funnel: { tried, held, paid } }) {
  const share = (/** @type {number} */ count) => `${formatCount(count)}${tried ? ` (${percent(count / tried)})` : ""}`;
  const bars = [
    { name: "Tried", value: tried, colour: COLOURS.people },
    { name: "Held", value: held, figure: share(held), colour: COLOURS.held },
    { name: "Paid", value: paid, figure: share(paid), colour: COLOURS.paid },
  ];
  return barChart("People who tried, had a hold, and paid", [{ bars }]);
}

/** @param {Schemas["Demand"]} demand */
function demandChart({ items, silent_nodes }) {
  const groups = items.map((item) => ({
    title: nameOf(item),
    bars: [
      { name: "People who tried", value: item.people, colour: COLOURS.people },
      { name: "Units in stock", value: item.stock, colour: COLOURS.stock },
      { name: "Got none", value: item.lost, colour: COLOURS.lost },
    ],
  }));
  const silence = silent_nodes ? `Nodes whose latest counts are missing: ${formatCount(silent_nodes)}.` : "";
  return [barChart("People and stock for each item", groups), note(silence)];
}

/** @param {Report} report */
function speedChart(report) {
  /** @type {(name: string, moment: Schemas["Moment"] | null | undefined, colour: string) => Bar} */
  function bar(name, moment, colour) {
    const value = moment?.after_seconds ?? 0;
    return { name, value, figure: moment ? formatDuration(value) : "not reached", colour };
  }

  /** @type {(title: string, moments: Schemas["Moments"]) => Parameters<typeof barChart>[1][0]} */
  const group = (title, { all_taken, sold_out }) => ({
    title,
    bars: [bar("All taken", all_taken, COLOURS.held), bar("Sold out", sold_out, COLOURS.paid)],
  });
  const items = report.items.length > 1 ? report.items.map((item) => group(nameOf(item), item)) : [];
  return [
    barChart("Time from the opening", [group("The whole sale", report), ...items]),
    note("From the opening. All taken: no unit could be had. Sold out: no hold could bring one back either."),
  ];
}

/** @type {(plot: ReturnType<typeof chart>, report: Report, unit: Currency) => void} */
function showMoney(plot, report, unit) {
  const minorUnits = parsePrice("1", unit, "");
  /** @type {number[]} */
  const times = [];
  const revenue = [0];
  const refunded = [0];
  for (const second of report.per_second.filter((it) => it.paid || it.refunded)) {
    const start = Date.parse(second.at) / 1000;
    if (!times.length) times.push(start - LEAD_IN_SECONDS);
    const before = times.length - 1;
    // The lines stay level through a quiet spell, and rise in the second in which the money came.
    const steps = times[before] < start ? [start, start + 1] : [start + 1];
    for (const time of steps) {
      times.push(time);
      revenue.push(revenue[before] + (time > start ? second.revenue / minorUnits : 0));
      refunded.push(refunded[before] + (time > start ? second.refunded / minorUnits : 0));
    }
  }
  const lines = [
    { name: "Revenue", colour: COLOURS.paid, values: revenue, figure: formatMoney(report.revenue, unit) },
    { name: "Refunded", colour: COLOURS.lost, values: refunded, figure: formatMoney(report.refunded, unit) },
  ];
  plot.show(times, times.length ? lines : []);
}
