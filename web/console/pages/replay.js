// The sale as it was at any event or time. A replay folds the log, so only one is asked for at a time, and positions
// that the slider passes meanwhile are skipped.

import { openActivity } from "../parts/activity.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { badge, box, card, el, update } from "../parts/dom.js";
import { eventTable } from "../parts/events.js";
import { field, form, input, submit, timeField, timeInput } from "../parts/form.js";
import { explain } from "../parts/messages.js";
import { formatCount } from "../parts/money.js";
import { stockTable, stockTiles } from "../parts/stock.js";
import { formatInstant, readTime } from "../parts/time.js";

/** @import { Status, View } from "../types" */
/** @typedef {{at_seq: string} | {at: string | undefined}} Point */

/** @param {View} view */
export async function showReplay(view) {
  const { root, signal } = view;
  const path = `activities/${view.activity}`;
  const head = String((await openActivity(view, "Replay")).status.seq);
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
  const position = field("Position in the log", slider, "Arrow keys move by one event.");
  figures.hidden = true;
  root.append(box("card stack", moment, box("seek", position, jump), alert), figures);
  await seek({ at_seq: head });
}
