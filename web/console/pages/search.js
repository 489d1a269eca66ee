// One box for a buyer, an order or a payment ref. It leads to a buyer's timeline, with or without an order.

import { call } from "../parts/api.js";
import { box, card, el, go, heading, note, withQuery } from "../parts/dom.js";
import { field, form, input, submit } from "../parts/form.js";
import { pagedTable } from "../parts/list.js";
import { formatClock } from "../parts/time.js";
import { ORDER_ROWS, TRAILING } from "./orders.js";

/** @import { Status, View } from "../types" */

const UUID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i;
const FILTERS = { buyer: "Orders of this buyer", reservation: "This order", payment_ref: "Orders with this ref" };

/** @param {View} view */
export async function showSearch({ root, signal, query }) {
  const text = query.get("q") ?? "";
  heading(root, { title: "Search", about: "Find an order in any activity, and see what its buyer met." });
  const wanted = input("q", { type: "search", required: true, value: text });
  const search = () => go(withQuery("#/search", { q: wanted.value.trim() }));
  const label = "Buyer, order or payment ref";
  root.append(form("card inline", search, field(label, wanted, "The whole of it, exactly."), submit("Search")));
  if (!text) return wanted.focus();

  const filters = Object.entries(FILTERS).filter(([name]) => name !== "reservation" || UUID.test(text));
  const results = await Promise.all(
    filters.map(([name]) => pagedTable({ ...ORDER_ROWS, path: "orders", query: { [name]: text }, name, signal })),
  );
  const found = results.flatMap(({ node, isEmpty }, index) => (isEmpty ? [] : [card(filters[index][1], node)]));
  const age = `As of ${formatClock(Date.now())}. ${TRAILING}`;
  const nothing = box("card empty", el("h2", {}, `No order matches “${text}”`), age);
  root.append(...(found.length ? found : [nothing]));
  if (!results[0].isEmpty || !found.length) root.append(await timelineOffer(text, signal));
}

/** @type {(buyer: string, signal: AbortSignal) => Promise<HTMLElement>} */
async function timelineOffer(buyer, signal) {
  /** @type {{activities: Status[]}} */
  const { activities } = await call("activities", { signal });
  // Suggestions, not choices: there may be more than one page of them.
  const known = el("datalist", { id: "known-activities" });
  known.append(...activities.map(({ id, title }) => el("option", { value: id }, title)));
  const activity = input("activity", { required: true });
  activity.setAttribute("list", known.id);
  const open = () => go(withQuery(`#/activities/${encodeURIComponent(activity.value.trim())}/timeline`, { buyer }));
  return card(
    "A buyer who got nothing?",
    note("A refusal leaves no order. The timeline shows what the buyer met when they tried."),
    form("inline", open, field("Activity id", activity), known, submit("Open the timeline", "")),
  );
}
