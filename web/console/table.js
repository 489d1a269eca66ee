// Tables that are updated cell by cell, and tables that page through a list route. Neither grows without bound.

import { call, explain } from "./api.js";
import { box, button, el, update } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @typedef {string | [label: string, className: string]} Column */

const PAGE_SIZE = 25;

/**
 * @param {Column[]} columns
 * @param {Child} empty Shown in place of a table with no rows.
 */
export function table(columns, empty = "") {
  const described = columns.map((column) => (typeof column === "string" ? [column, ""] : column));
  const head = described.map(([label, className]) => el("th", { scope: "col", className }, label));
  const body = el("tbody");
  const grid = el("table", { hidden: true }, el("thead", {}, el("tr", {}, ...head)), body);
  const nothing = el("div", { className: "empty", hidden: true }, empty);

  function addRow() {
    const row = body.insertRow();
    // A narrow screen has no room for the head, and labels the cells instead.
    for (const [label, className] of described) row.appendChild(el("td", { className })).dataset.label = label;
    return row;
  }

  /** @param {Child[][]} rows */
  function fill(rows) {
    while (body.rows.length > rows.length) body.deleteRow(-1);
    rows.forEach((cells, index) => {
      const row = body.rows[index] ?? addRow();
      cells.forEach((cell, column) => update(row.cells[column], cell));
    });
    grid.toggleAttribute("hidden", rows.length === 0);
    nothing.toggleAttribute("hidden", rows.length > 0);
  }

  return { node: box("table", grid, nothing), fill };
}

/**
 * @template Entry
 * @param {object} list
 * @param {string} list.path Its last part names the answer's list.
 * @param {Record<string, string>} [list.query]
 * @param {Column[]} list.columns
 * @param {(entry: Entry) => Child[]} list.row
 * @param {Child} [list.empty]
 * @param {AbortSignal} list.signal
 */
export async function pagedTable({ path, query, columns, row, empty, signal }) {
  const { node, fill } = table(columns, empty);
  /** @type {string[]} The cursors that led to the page on show. */
  let trail = [];
  /** @type {string | null} */
  let nextCursor = null;
  const alert = el("p", { className: "error", role: "alert" });
  const turn = (/** @type {string[]} */ to) => load(to).catch((error) => update(alert, explain(error)));
  const previous = button("Previous", () => trail.length && turn(trail.slice(0, -1)));
  const next = button("Next", () => nextCursor && turn([...trail, nextCursor]));
  const place = el("span", { className: "note", role: "status" });
  const pager = box("pager", alert, place, previous, next);

  /** @param {string[]} to */
  async function load(to) {
    const page = await call(path, { query: { ...query, cursor: to.at(-1), limit: PAGE_SIZE }, signal });
    /** @type {Entry[]} */
    const entries = page[path.slice(path.lastIndexOf("/") + 1)];
    [trail, nextCursor] = [to, page.next_cursor];
    fill(entries.map(row));
    update(alert, "");
    update(place, `Page ${trail.length + 1}`);
    previous.ariaDisabled = String(!trail.length);
    next.ariaDisabled = String(!nextCursor);
    pager.hidden = !trail.length && !nextCursor;
    return entries.length;
  }

  node.append(pager);
  return { node, isEmpty: (await load([])) === 0, reload: () => load([]) };
}
