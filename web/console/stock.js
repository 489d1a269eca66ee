// An activity's counts, in total and for each item, whether live or as they once were.

import { box, el, update } from "./dom.js";
import { formatCount, formatMoney } from "./money.js";
import { table } from "./table.js";

/** @import { Counts, Status } from "./types" */

const PARTS = /** @type {const} */ (["available", "held", "sold"]);

/** @param {Status} status */
export function totals({ items }) {
  const sum = (/** @type {keyof Counts} */ part) => items.reduce((total, item) => total + item[part], 0);
  return { stock: sum("stock"), available: sum("available"), held: sum("held"), sold: sum("sold") };
}

/** @param {string} label */
export function tile(label) {
  const [value, detail] = [el("strong"), el("small")];
  return {
    node: el("div", { className: "card tile", role: "group", ariaLabel: label }, el("span", {}, label), value, detail),
    /** @type {(figure: string, more: string) => void} */
    show(figure, more) {
      update(value, figure);
      update(detail, more);
    },
  };
}

export function stockTiles() {
  const tiles = ["Available", "Held", "Sold"].map(tile);
  const share = new Intl.NumberFormat([], { style: "percent", roundingMode: "floor" });
  return {
    node: box("tiles", ...tiles.map(({ node }) => node)),
    /** @param {Status} status */
    show(status) {
      const all = totals(status);
      PARTS.forEach((part, index) => {
        const detail = `${share.format(all[part] / (all.stock || 1))} of ${formatCount(all.stock)}`;
        tiles[index].show(formatCount(all[part]), detail);
      });
    },
  };
}

export function stockTable() {
  const { node, fill } = table([
    ["Item", "wide"],
    ["Price", "number"],
    ["Available", "number"],
    ["Held", "number"],
    ["Sold", "number"],
  ]);
  /** @param {Status} status */
  const show = (status) =>
    fill(
      status.items.map((item) => [
        item.title === item.id ? item.id : el("span", {}, item.title, " ", el("small", {}, item.id)),
        formatMoney(item.price, status),
        ...PARTS.map((part) => formatCount(item[part])),
      ]),
    );
  return { node, show };
}
