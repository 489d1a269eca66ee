// What admins have done to a sale, newest first. An edit's event has all the settings, so what it changed is found by
// comparing it with the one before.

import { openActivity } from "../parts/activity.js";
import { badge, box, card, el } from "../parts/dom.js";
import { describe, eventsOfTypes } from "../parts/events.js";
import { field, select } from "../parts/form.js";
import { pagedTable } from "../parts/list.js";
import { formatTime } from "../parts/time.js";
import { differences, inWords, showRow } from "../settings/difference.js";
import { planOfEvent, unitOf } from "../settings/plan.js";
import { LISTS } from "../settings/rules.js";

/** @import { Query } from "../parts/dom.js" */
/** @import { Plan } from "../settings/plan.js" */
/** @import { LogEvent, Status, View } from "../types" */
/** @typedef {{seq: number, at: string, type: string, by: string, reason: string, what: string[]}} Change */

const KINDS = {
  Settings: ["created", "edited"],
  "Pauses, halts and the close": ["paused", "resumed", "closed", "halted"],
  "Stock and codes": ["stock_adjusted", "codes_added", "access_codes_added"],
  "Buyers and holds": ["blocked", "unblocked", "change_requested", "holds_released", "erased"],
  "The draw": ["drawn"],
};
const TYPES = [...Object.values(KINDS).flat(), "phase_began"];

/** @param {View} view */
export async function showChanges(view) {
  const { root, signal, activity } = view;
  const { status } = await openActivity(view, "Changes");
  const log = changeLog(status);
  /** @type {Promise<unknown>} */
  let reading = Promise.resolve();

  /** @param {Query} query */
  async function fetchPage({ kind, cursor, limit }) {
    const readOn = async () => {
      for await (const event of eventsOfTypes(activity, TYPES, { after: log.seq(), signal })) log.add(event);
    };
    await (reading = reading.then(readOn, readOn));
    const types = Object.values(KINDS).find(([first]) => first === kind) ?? TYPES;
    const rest = log.changes.filter(({ seq, type }) => types.includes(type) && !(seq >= Number(cursor))).reverse();
    const entries = rest.slice(0, Number(limit));
    return { entries, next: rest.length > entries.length ? String(entries[entries.length - 1].seq) : null };
  }

  const kind = select("kind", [["", "All changes"]]);
  kind.append(...Object.entries(KINDS).map(([words, [value]]) => el("option", { value }, words)));
  const { node } = await pagedTable({
    fetchPage,
    filters: [field("Show", kind)],
    columns: [["Time", "quiet"], "Change", ["By", "labelled"], ["What changed", "wide"], ["Reason", "labelled"]],
    row: (/** @type {Change} */ { at, type, by, what, reason }) => [
      formatTime(at),
      badge(type),
      by,
      box("", ...what.map((line) => el("p", {}, line))),
      reason,
    ],
    signal,
  });
  root.append(card("Changes by admins", node));
}

/** @param {Status} status */
function changeLog(status) {
  /** @type {Change[]} */
  const changes = [];
  /** @type {Plan | undefined} */
  let plan;
  let lastSeq = 0;

  /** @param {Plan} after */
  function tellSettings(after) {
    const before = plan;
    plan = after;
    if (!before) return after.items.map((item) => `Item ${item.id}: ${showRow(LISTS[0], item, unitOf(after))}`);
    const lines = differences(before, after).map((it) => inWords(it, before, after));
    return lines.map(([setting, from, to]) => `${setting}: ${from} → ${to}`);
  }

  /** @param {LogEvent} event */
  function add(event) {
    const {
      seq,
      at,
      type,
      data: { by, reason, ...data },
    } = event;
    lastSeq = seq;
    if (type === "phase_began") {
      // The next edit's event has these prices too, and it did not set them.
      const prices = new Map(data.prices?.map(({ item, price }) => [item, price]));
      for (const item of plan?.items ?? []) item.price = prices.get(item.id) ?? item.price;
      return;
    }
    const what = data.items ? tellSettings(planOfEvent(data)) : [describe({ ...event, data }, status)];
    changes.push({ seq, at, type, by: by ?? "", reason: reason ?? "", what });
  }

  return { changes, add, seq: () => lastSeq };
}
