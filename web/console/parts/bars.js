// Horizontal bars on one scale. Each has its name and figure as text, so the bar itself is only for the eye.

import { box, el } from "./dom.js";
import { formatCount } from "./money.js";

/** @import { Child } from "./dom.js" */
/** @typedef {{name: Child, value: number, figure?: string, colour?: string}} Bar */

/**
 * @param {string} label
 * @param {{title?: Child, bars: Bar[]}[]} groups Such as one for each item, or a single one with no title.
 */
export function barChart(label, groups) {
  const most = groups.flatMap(({ bars }) => bars).reduce((most, { value }) => Math.max(most, value), 0);

  /** @param {Bar} bar */
  function row({ name, value, figure = formatCount(value), colour = "var(--accent)" }) {
    const mark = el("i");
    mark.style.width = value > 0 ? `max(2px, ${(100 * value) / most}%)` : "0";
    mark.style.background = colour;
    return el("li", {}, el("span", {}, name), " ", box("track", mark), el("strong", {}, figure));
  }

  const parts = groups.flatMap(({ title, bars }) => [title ? el("h3", {}, title) : "", el("ul", {}, ...bars.map(row))]);
  return el("div", { className: "bars", role: "group", ariaLabel: label }, ...parts);
}
