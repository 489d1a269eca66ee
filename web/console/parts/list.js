// Lists from the node. Each can be refreshed, says how old it is, and keeps its page and filter in the address.

import { readAddress, remember } from "./address.js";
import { call } from "./api.js";
import { box, button, el, update } from "./dom.js";
import { explain } from "./messages.js";
import { table } from "./table.js";
import { formatClock } from "./time.js";

/** @import { Child, Query } from "./dom.js" */
/** @import { Column } from "./table.js" */

const PAGE_SIZE = 25;
const relative = new Intl.RelativeTimeFormat("en");

/** @param {number} ms */
function formatAge(ms) {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "under a minute ago";
  return minutes < 120 ? relative.format(-minutes, "minute") : relative.format(-Math.floor(minutes / 60), "hour");
}

/**
 * A Refresh button, and the age of what `load` last showed. `reload` runs `load`; call it once to begin.
 * @template Result
 * @param {() => Promise<Result>} load
 * @param {AbortSignal} signal
 */
export function refresher(load, signal) {
  const age = el("span", { className: "note" });
  const alert = el("p", { className: "error", role: "alert" });
  let loadedAt = 0;
  const showAge = () => loadedAt && update(age, `As of ${formatClock(loadedAt)}, ${formatAge(Date.now() - loadedAt)}`);
  const timer = setInterval(showAge, 10_000);
  signal.addEventListener("abort", () => clearInterval(timer));

  async function reload() {
    const askedAt = Date.now();
    const result = await load();
    loadedAt = askedAt;
    showAge();
    update(alert, "");
    return result;
  }

  /** Like `reload`, but shows a failure beside the button. */
  const refresh = () => reload().catch((error) => update(alert, explain(error)));
  return { node: box("refresher", alert, age, button("Refresh", refresh)), reload, refresh };
}

/**
 * @template Entry
 * @param {object} list
 * @param {string} [list.path] Its last part names the answer's list.
 * @param {(query: Query) => Promise<{entries: Entry[], next: string | null}>} [list.fetchPage] In place of `path`.
 * @param {Query} [list.query]
 * @param {string} [list.name] Tells its page in the address from those of the page's other lists.
 * @param {HTMLElement[]} [list.filters] Fields whose names are the route's. Their values go to it and to the address.
 * @param {Column[]} list.columns
 * @param {(entry: Entry) => Child[]} list.row
 * @param {Child} [list.empty] Shown only if the whole list is empty: not for a later page, nor under a filter.
 * @param {AbortSignal} list.signal
 */
export async function pagedTable({
  path = "",
  fetchPage,
  query,
  name,
  filters = [],
  columns,
  row,
  empty = "",
  signal,
}) {
  const nothing = box("");
  const { node, fill } = table(columns, nothing);
  const pageField = name ? `${name}_page` : "page";
  const address = readAddress().query;
  const controls = filters.flatMap((field) => [
    ...field.querySelectorAll("input"),
    ...field.querySelectorAll("select"),
  ]);
  /** The cursors that led to the page on show. */
  let trail = address.getAll(pageField);
  let wanted = trail;
  /** @type {string | null} */
  let nextCursor = null;
  let loads = 0;

  const isCheckbox = (/** @type {HTMLElement} */ it) => it instanceof HTMLInputElement && it.type === "checkbox";
  /** @param {HTMLInputElement | HTMLSelectElement} it */
  const valueOf = (it) => (isCheckbox(it) ? (it.matches(":checked") ? "true" : "") : it.value.trim());
  const filter = () => Object.fromEntries(controls.map((control) => [control.name, valueOf(control)]));

  /** @type {NonNullable<typeof fetchPage>} */
  async function fromPath(query) {
    const page = await call(path, { query, signal });
    return { entries: page[path.slice(path.lastIndexOf("/") + 1)], next: page.next_cursor };
  }

  async function load() {
    const [to, chosen, turn] = [wanted, filter(), ++loads];
    const { entries, next } = await (fetchPage ?? fromPath)({
      ...query,
      ...chosen,
      cursor: to.at(-1),
      limit: PAGE_SIZE,
    });
    signal.throwIfAborted();
    const isWhole = !to.length && !next;
    if (turn === loads) {
      [trail, nextCursor] = [to, next];
      remember({ ...chosen, [pageField]: trail });
      const isFiltered = Object.values(chosen).some(Boolean);
      nothing.replaceChildren(isWhole ? (isFiltered ? "Nothing matches this filter." : empty) : elsewhere);
      fill(entries.map(row));
      update(place, `Page ${trail.length + 1}`);
      first.hidden = trail.length < 2;
      previous.ariaDisabled = String(!trail.length);
      following.ariaDisabled = String(!nextCursor);
      pager.hidden = isWhole;
    }
    return isWhole && !entries.length;
  }

  /** @param {string[]} to */
  function turnTo(to) {
    wanted = to;
    return fresh.refresh().then(() => wanted === to && (wanted = trail));
  }

  const fresh = refresher(load, signal);
  const elsewhere = "This page of the list is empty. Other pages may not be.";
  const first = button("First", () => turnTo([]));
  const previous = button("Previous", () => trail.length && turnTo(trail.slice(0, -1)));
  const following = button("Next", () => nextCursor && turnTo([...trail, nextCursor]));
  const place = el("span", { className: "note", role: "status" });
  const pager = box("pager", place, first, previous, following);
  for (const control of controls) {
    const value = address.get(control.name);
    if (value !== null) Object.assign(control, isCheckbox(control) ? { checked: true } : { value });
    control.addEventListener("change", () => turnTo([]));
  }
  node.prepend(box("toolbar", box("inline", ...filters), fresh.node));
  node.append(pager);
  return { node, isEmpty: await fresh.reload(), reload: fresh.reload, filter };
}
