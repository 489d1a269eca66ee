// Tables that are updated cell by cell, so that a row that has not changed is left alone.

import { box, el, update } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @typedef {string | [label: string, className: string]} Column */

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
