// An activity's counts, in total and for each item and quota, whether live or as they once were.

import { badge, box, el, update } from "./dom.js";
import { formatCount, formatMoney } from "./money.js";
import { table } from "./table.js";

/** @import { Column } from "./table.js" */
/** @import { Counts, Item, Quota, Status } from "../types" */

const PARTS = /** @type {const} */ (["available", "held", "sold"]);

/**
 * How many more units can be sold, if the items take the places in their quotas in turn. Items that share a quota
 * would otherwise count each place several times.
 * @param {Status} status
 */
function sellable({ items, quotas = [] }) {
  const places = quotas.map((quota) => ({ covered: new Set(quota.items), left: quota.available }));
  let total = 0;
  for (const { id, obtainable } of items) {
    const own = places.filter(({ covered }) => covered.has(id));
    const units = Math.min(obtainable, ...own.map(({ left }) => left));
    for (const quota of own) quota.left -= units;
    total += units;
  }
  return total;
}

/** @param {Status} status @returns {Counts} */
export function totals(status) {
  const sum = (/** @type {keyof Counts} */ part) => status.items.reduce((total, item) => total + item[part], 0);
  const counts = { available: sellable(status), held: sum("held"), sold: sum("sold") };
  return { ...counts, stock: counts.available + counts.held + counts.sold };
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

/** @param {Item} item */
function itemName({ id, title, availability, available, obtainable }) {
  const name = el("span", {}, title);
  if (title !== id) name.append(" ", el("small", {}, id));
  if (availability === "off_sale") name.append(" ", badge(availability));
  else if (obtainable < available) name.append(" ", el("small", {}, `(quotas allow ${formatCount(obtainable)})`));
  return name;
}

export function stockTable() {
  /** @type {Column[]} */
  const counts = ["Available", "Held", "Sold"].map((label) => [label, "number"]);
  const items = table([["Item", "wide"], ["Price", "number"], ...counts]);
  const quotas = table([["Quota", "wide"], ["Size", "number"], ...counts]);
  const figures = (/** @type {Item | Quota} */ of) => PARTS.map((part) => formatCount(of[part]));
  /** @param {Status} status */
  function show(status) {
    items.fill(status.items.map((item) => [itemName(item), formatMoney(item.price, status), ...figures(item)]));
    const shared = status.quotas ?? [];
    const name = (/** @type {Quota} */ quota) => el("span", {}, quota.id, " ", el("small", {}, quota.items.join(", ")));
    quotas.fill(shared.map((quota) => [name(quota), formatCount(quota.size), ...figures(quota)]));
    quotas.node.toggleAttribute("hidden", !shared.length);
  }
  return { node: box("stack", items.node, quotas.node), show };
}
