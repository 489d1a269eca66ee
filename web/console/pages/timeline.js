// Answers "why didn't I get one?": a buyer's events, and how the sale stood when they tried. Any buyer has a timeline,
// also one who left no event.

import { openActivity } from "../parts/activity.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { badge, box, card, el, note, withQuery } from "../parts/dom.js";
import { eventTable } from "../parts/events.js";
import { field, form, input, submit, timeField, timeInput } from "../parts/form.js";
import { Problem } from "../parts/problem.js";
import { stockTable } from "../parts/stock.js";
import { table } from "../parts/table.js";
import { formatInstant, formatTime, readTime, toLocal } from "../parts/time.js";

/** @import { Timeline, View } from "../types" */

/** @param {View} view */
export async function showTimeline(view) {
  const { root, signal, activity, query } = view;
  await openActivity(view, "Timeline");
  const [buyer, time] = [input("buyer", { required: true, value: query.get("buyer") ?? "" }), timeInput("at")];
  // The address may be more exact than the field can show, and holds until the field is changed.
  let at = query.get("at") ?? "";
  time.oninput = () => (at = "");
  if (at && !Date.parse(at)) throw new Problem({ code: "invalid", detail: "The address has a wrong time." });
  time.value = at && toLocal(at);
  const results = box("stack", box("card empty", "Name a buyer, to see their events and what they met."));

  async function look() {
    const query = { buyer: buyer.value, at: at || readTime(time) };
    /** @type {Timeline} */
    const timeline = await call(`activities/${activity}/timeline`, { query, signal, patienceMs: LONG_PATIENCE_MS });
    history.replaceState(null, "", withQuery(`#/activities/${activity}/timeline`, query));
    results.replaceChildren(eventsCard(query.buyer, timeline), box("pair", stateCard(timeline), changesCard(timeline)));
  }

  const fields = [field("Buyer", buyer), timeField("When did they try?", time, "Empty: now.")];
  const ask = form("card inline", look, ...fields, submit("Show"));
  root.append(ask, results);
  if (buyer.value) ask.requestSubmit();
}

/** @type {(buyer: string, timeline: Timeline) => HTMLElement} */
function eventsCard(buyer, { events, status, next_after }) {
  const list = eventTable(formatInstant, "This buyer has no events. A refusal leaves none: see how the sale stood.");
  list.show(events, status);
  return card(`Events of ${buyer}`, list.node, note(next_after ? `These are the first ${events.length}.` : ""));
}

/** @param {Timeline} timeline */
function stateCard({ at, status }) {
  const stock = stockTable();
  stock.show(status);
  return card("How the sale stood", el("p", {}, `At ${formatTime(at)} it was `, badge(status.state)), stock.node);
}

/** @param {Timeline} timeline */
function changesCard({ at, changes, more_changes_before, more_changes_after }) {
  const { node, fill } = table([["Time", "quiet"], "What", "Became"]);
  const rows = changes.map(({ at, item, phase, became }) => [
    formatInstant(at),
    item ?? (phase ? `The sale, in phase ${phase}` : "The sale"),
    badge(became),
  ]);
  const before = changes.filter((change) => Date.parse(change.at) <= Date.parse(at)).length;
  fill(rows.toSpliced(before, 0, [formatInstant(at), el("strong", {}, "The time asked about"), ""]));
  const isCut = more_changes_before || more_changes_after;
  return card("What changed around then", node, note(isCut ? "Changes further from that time are left out." : ""));
}
