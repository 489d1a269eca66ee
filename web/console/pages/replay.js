// The sale as it was at any event or time. A replay folds the log, so only one is asked for at a time, and positions
// that the slider passes meanwhile are skipped.

import { openActivity } from "../parts/activity.js";
import { remember } from "../parts/address.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { badge, box, card, el, update } from "../parts/dom.js";
import { eventTable } from "../parts/events.js";
import { field, form, input, select, submit, timeField, timeInput } from "../parts/form.js";
import { explain } from "../parts/messages.js";
import { formatCount } from "../parts/money.js";
import { stockTable, stockTiles } from "../parts/stock.js";
import { formatInstant, readTime } from "../parts/time.js";

/** @import { Schemas, Status, View } from "../types" */
/** @typedef {{at_seq: string} | {at: string | undefined}} Point */

/** @param {View} view */
export async function showReplay(view) {
  const { root, signal, query } = view;
  const path = `activities/${view.activity}`;
  const { status } = await openActivity(view, "Replay");
  const head = String(status.seq);
  const slider = input("at_seq", { type: "range", min: "1", max: head, value: head });
  const time = Object.assign(timeInput("at"), { required: true });
  const [tiles, stock, event] = [stockTiles(), stockTable(), eventTable(formatInstant)];
  const [moment, alert] = [el("p", { id: "moment", role: "status" }), el("p", { className: "error", role: "alert" })];
  const figures = box("stack figures", tiles.node, card("Last event by then", event.node), card("Items", stock.node));
  /** @type {Point | undefined} */
  let wanted;
  /** @type {Promise<unknown>} */
  let turn = Promise.resolve();

  /** @param {Point} point */
  async function load(point) {
    /** @type {Status & {at: string}} */
    const past = await call(`${path}/replay`, { query: point, signal, patienceMs: LONG_PATIENCE_MS });
    const { events, head } = await call(`${path}/events`, { query: { after: past.seq - 1, limit: 1 }, signal });
    slider.max = head;
    if (point === wanted) slider.valueAsNumber = past.seq;
    const place = el("small", {}, `event ${formatCount(past.seq)} of ${formatCount(head)}`);
    update(moment, el("span", {}, el("strong", {}, formatInstant(past.at)), " ", badge(past.state), " ", place));
    update(alert, "");
    if (!signal.aborted) remember({ at_seq: past.seq < head ? String(past.seq) : "" });
    tiles.show(past);
    stock.show(past);
    event.show(events, past);
    figures.hidden = false;
  }

  /** @param {Point} point */
  function seek(point) {
    wanted = point;
    figures.ariaBusy = "true";
    const done = turn.then(() => (point === wanted ? load(point) : undefined));
    turn = done.catch(() => {}).then(() => point === wanted && (figures.ariaBusy = null));
    return done;
  }

  slider.oninput = () => seek({ at_seq: slider.value }).catch((error) => update(alert, explain(error)));
  const jump = form("inline", () => seek({ at: readTime(time) }), timeField("Jump to a time", time), submit("Go", ""));
  const sellOut = sellOutForm(view, status, seek);
  const position = field("Position in the log", slider, "Arrow keys move by one event.");
  figures.hidden = true;
  root.append(box("card stack", moment, position, box("pair", sellOut, jump), alert), figures);
  await seek({ at_seq: query.get("at_seq") ?? head });
}

/**
 * The report knows the moments. It reads the whole log, so it is asked for only on a press.
 * @type {(view: View, status: Status, seek: (point: Point) => Promise<unknown>) => HTMLElement}
 */
function sellOutForm({ activity, signal }, { items }, seek) {
  const item = select("item", [["", "The whole sale"]]);
  item.append(...items.map(({ id, title }) => el("option", { value: id }, title)));
  const told = el("p", { className: "note", role: "status" });

  async function jump() {
    update(told, "");
    /** @type {Schemas["Report"]} */
    const report = await call(`activities/${activity}/report`, { signal, patienceMs: LONG_PATIENCE_MS });
    // A phase that brings more units clears the sale's moments, and the earlier phase keeps them.
    const scopes = item.value
      ? report.items.filter(({ id }) => id === item.value)
      : [report, ...report.phases.toReversed()];
    const scope = scopes.find(({ all_taken, sold_out }) => sold_out ?? all_taken);
    const moment = scope?.sold_out ?? scope?.all_taken;
    if (!moment) return update(told, "It has not sold out.");
    await seek({ at_seq: String(moment.seq) });
    update(told, scope?.sold_out ? "Here it sold out." : "Here its last unit was taken. Holds could still come back.");
  }

  return box("", form("inline", jump, field("Sell-out of", item), submit("Jump to the sell-out", "")), told);
}
