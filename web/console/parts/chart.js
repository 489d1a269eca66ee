// A line chart by the second, with a legend that gives each line's figure as text. It has no cursor and no animation,
// and is drawn only when it is given something to draw.

import { box, el, update } from "./dom.js";
import { formatClock, formatDay } from "./time.js";

/** @type {typeof import("../../vendor/uPlot")} */
const Plot = Reflect.get(window, "uPlot");

/** @typedef {{name: string, colour: string, values: (number | null)[], figure: string}} Series */

const HEIGHT = 160;
const FONT = `11px ${getComputedStyle(document.body).fontFamily}`;
const AXIS = { stroke: "#5b6475", font: FONT, ticks: { show: false } };
const compact = new Intl.NumberFormat([], { notation: "compact", maximumSignificantDigits: 3 });

/**
 * @param {string} label
 * @param {string} caption What the legend's figures are.
 * @param {AbortSignal} signal
 * @param {string} ifEmpty
 */
export function chart(label, caption, signal, ifEmpty = "No calls from buyers lately.") {
  const frame = el("div", { className: "plot", role: "img", ariaLabel: label, hidden: true });
  const legend = el("ul", { className: "legend" });
  const empty = box("empty", ifEmpty);
  /** @type {import("../../vendor/uPlot") | undefined} */
  let plot;
  let names = "";
  /** @type {HTMLElement[]} */
  let figures = [];

  const resizing = new ResizeObserver(() => plot?.setSize({ width: frame.clientWidth, height: HEIGHT }));
  resizing.observe(frame);
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    plot?.destroy();
  });

  /** @param {Series[]} all */
  function rebuild(all) {
    plot?.destroy();
    empty.hidden = all.length > 0;
    frame.hidden = !empty.hidden;
    figures = all.map(() => el("strong"));
    const entries = all.map(({ name, colour }, at) => el("li", {}, swatch(colour), `${name} `, figures[at]));
    legend.replaceChildren(el("li", { className: "quiet", hidden: frame.hidden }, caption), ...entries);
    plot = all.length ? new Plot(options(all, frame.clientWidth), undefined, frame) : undefined;
  }

  return {
    node: box("chart", frame, empty, legend),
    /** @type {(times: number[], all: Series[]) => void} The times are in seconds since 1970. */
    show(times, all) {
      const wanted = all.map(({ name }) => name).join();
      if (wanted !== names) rebuild(all);
      names = wanted;
      plot?.setData([times, ...all.map(({ values }) => values)]);
      all.forEach(({ figure }, at) => update(figures[at], figure));
    },
  };
}

/** @param {string} colour */
function swatch(colour) {
  const mark = el("i");
  mark.style.background = colour;
  return mark;
}

/** @type {(plot: unknown, seconds: number[]) => string[]} */
function timeLabels(_plot, seconds) {
  const spansDays = Math.max(...seconds) - Math.min(...seconds) > 86_400;
  return seconds.map((second) => (spansDays ? formatDay : formatClock)(second * 1000));
}

/** @type {(all: Series[], width: number) => import("../../vendor/uPlot").Options} */
const options = (all, width) => ({
  width,
  height: HEIGHT,
  padding: [8, 24, 0, 0],
  legend: { show: false },
  cursor: { show: false },
  scales: { y: { range: (_plot, _least, most) => [0, (most || 1) * 1.1] } },
  axes: [
    { ...AXIS, size: 24, space: 80, grid: { show: false }, values: timeLabels },
    { ...AXIS, size: 42, grid: { stroke: "#e9ecf2", width: 1 }, values: (_, ticks) => ticks.map(compact.format) },
  ],
  series: [{}, ...all.map(({ colour }) => ({ stroke: colour, width: 2, points: { show: false, size: 4, filter } }))],
});

/**
 * A lone value between two gaps makes no line, so it gets a point.
 * @param {import("../../vendor/uPlot")} plot
 * @param {number} series
 */
function filter({ data }, series) {
  const values = [...data[series]];
  const isGap = (/** @type {number} */ at) => typeof values[at] !== "number";
  const lone = [...values.keys()].filter((at) => !isGap(at) && isGap(at - 1) && isGap(at + 1));
  return lone.length ? lone : null;
}
