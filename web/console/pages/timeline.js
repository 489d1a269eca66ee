// Answers "why didn't I get one?": in a sentence, and then with the buyer's events and how the sale stood when they
// tried. Any buyer has a timeline, also one who left no event.

import { openActivity } from "../parts/activity.js";
import { remember } from "../parts/address.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { badge, box, card, el, note, orderLink } from "../parts/dom.js";
import { eventTable } from "../parts/events.js";
import { field, form, input, select, submit, timeField, timeInput } from "../parts/form.js";
import { refresher } from "../parts/list.js";
import { Problem } from "../parts/problem.js";
import { stockTable } from "../parts/stock.js";
import { table } from "../parts/table.js";
import { formatInstant, readTime, toLocal } from "../parts/time.js";

/** @import { Timeline, View } from "../types" */

/** @param {View} view */
export async function showTimeline(view) {
  const { root, signal, activity, query } = view;
  const { status } = await openActivity(view, "Timeline");
  const buyer = input("buyer", { required: true, value: query.get("buyer") ?? "" });
  const tier = input("tier", { value: query.get("tier") ?? "" });
  /** @type {[string, string][]} */
  const items = status.items.map(({ id, title }) => [id, id === title ? id : `${title} (${id})`]);
  const item = select("item", [["", "Any"], ...items]);
  item.value = query.get("item") ?? "";
  const time = timeInput("at");
  // The address may be more exact than the field can show, and holds until the field is changed.
  let at = query.get("at") ?? "";
  time.oninput = () => (at = "");
  if (at && !Date.parse(at)) throw new Problem({ code: "invalid", detail: "The address has a wrong time." });
  time.value = at && toLocal(at);

  const verdict = el("div", { className: "stack", role: "status" });
  const details = box("stack", box("card empty", "Name a buyer, to see why they got what they got."));
  const fresh = refresher(load, signal);
  const answer = el(
    "section",
    { className: "card answer", ariaLabel: "The answer", hidden: true },
    verdict,
    fresh.node,
  );

  async function load() {
    // To the node, a time with no fraction means that whole second, within which a rush may be over.
    const second = at || readTime(time)?.replace(".000Z", "Z");
    const query = { buyer: buyer.value, item: item.value, tier: tier.value.trim(), at: second };
    /** @type {Timeline} */
    const timeline = await call(`activities/${activity}/timeline`, { query, signal, patienceMs: LONG_PATIENCE_MS });
    // The node drops the spaces around a pasted id, unless some buyer's id has them.
    if (buyer.value === query.buyer) buyer.value = timeline.buyer;
    remember({ ...query, buyer: timeline.buyer });
    const about = [timeline.buyer, timeline.answer.at && formatInstant(timeline.answer.at)];
    verdict.replaceChildren(el("h2", {}, timeline.answer.sentence), note(about.filter(Boolean).join(" · ")));
    details.replaceChildren(eventsCard(timeline), box("pair", stateCard(timeline), changesCard(timeline)));
    answer.hidden = false;
  }

  const fields = [
    field("Buyer", buyer),
    timeField("When did they try?", time, "Empty: now."),
    field("Item wanted", item),
    field("Their tier", tier, "If they had one."),
  ];
  const question = form("card inline", fresh.reload, ...fields, submit("Show"));
  root.append(question, answer, details);
  if (buyer.value) question.requestSubmit();
}

/** @param {Timeline} timeline */
function eventsCard({ buyer, events, status, next_after }) {
  const list = eventTable(formatInstant, "This buyer has no events. A refusal leaves none: see how the sale stood.");
  list.show(events, status);
  const orders = new Set(events.flatMap(({ data }) => Reflect.get(data, "reservation") ?? []));
  return card(
    `Events of ${buyer}`,
    list.node,
    note(next_after ? `These are the first ${events.length}.` : ""),
    box("actions", ...[...orders].map((id) => orderLink(status.id, id, `Order ${id}`))),
  );
}

/** @param {Timeline} timeline */
function stateCard({ at, status }) {
  const stock = stockTable();
  stock.show(status);
  return card("How the sale stood", el("p", {}, `At ${formatInstant(at)} it was `, badge(status.state)), stock.node);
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
