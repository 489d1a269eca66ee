// Events in a few words. It goes by an event's fields, not its type, so a type from a later release is shown too.

import { LONG_PATIENCE_MS, call } from "./api.js";
import { badge, buyerLink } from "./dom.js";
import { formatCount, formatMoney, formatPayment } from "./money.js";
import { table } from "./table.js";

/** @import { Line, LogEvent, Status } from "../types" */

/** @param {Line[]} lines */
export const formatLines = (lines) => lines.map(({ item, quantity }) => `${quantity} × ${item}`).join(", ");

/** @type {Record<string, string>} */
const BEACONS = { quicknet: "drand's quicknet", other: "a beacon that the shop chose", none: "no verified beacon" };

/** @type {(event: LogEvent, status: Status) => string} */
export function describe({ type, data }, status) {
  const buyers = new Set(data.buyers?.map((it) => (typeof it === "string" ? it : it.buyer)));
  const parts = [
    type === "drawn" && BEACONS[status.line?.beacon ?? "none"],
    data.action?.replaceAll("_", " "),
    data.count !== undefined && `${data.item ? `codes for ${data.item}` : "holds"}: ${formatCount(data.count)}`,
    data.hashes && `codes for the tier ${data.tier}: ${formatCount(data.hashes.length)} · uses of each: ${data.uses}`,
    data.lines && formatLines(data.lines),
    data.from && (typeof data.from === "string" ? `from ${data.from}` : `was ${formatLines(data.from)}`),
    data.phase && `phase ${data.phase}`,
    data.add_stock?.map(({ item, units }) => `+${formatCount(units)} ${item}`).join(", "),
    data.prices?.map(({ item, price }) => `${item} at ${formatMoney(price, status)}`).join(", "),
    data.change && `${data.change > 0 ? "+" : ""}${formatCount(data.change)} ${data.item}`,
    data.buyers && `buyers: ${formatCount(buyers.size)}`,
    data.rank && `rank ${formatCount(data.rank)}`,
    data.amount && formatPayment(data.amount, data.currency, status),
    data.discount && `${formatMoney(data.discount, status)} off`,
    data.payment_ref,
    data.due && `${formatMoney(data.paid ?? 0, status)} of ${formatMoney(data.due, status)} paid`,
    data.intact_seq !== undefined && `the log was found to end at event ${formatCount(data.intact_seq)}`,
    data.ends_halt && "ends the halt",
    data.people !== undefined && `people: ${formatCount(data.people)}`,
    data.cause?.replaceAll("_", " "),
    data.reason && `“${data.reason}”`,
    (data.reason || !data.buyer) && data.by && `by ${data.by}`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/**
 * @param {(time: string) => string} formatAt
 * @param {string} [empty]
 */
export function eventTable(formatAt, empty) {
  const { node, fill } = table([["Seq", "quiet"], ["Time", "quiet"], "Event", "Buyer", "Details"], empty);
  /** @type {(events: LogEvent[], status: Status) => void} */
  const show = (events, status) =>
    fill(
      events.map((event) => [
        String(event.seq),
        formatAt(event.at),
        badge(event.type),
        event.data.buyer ? buyerLink(status.id, event.data.buyer) : "",
        describe(event, status),
      ]),
    );
  return { node, show };
}

/**
 * All of an activity's events of some types, in order.
 * @param {string} activity
 * @param {string[]} types
 * @param {{after?: number | null, signal: AbortSignal}} options
 * @returns {AsyncGenerator<LogEvent>}
 */
export async function* eventsOfTypes(activity, types, { after = 0, signal }) {
  while (typeof after === "number") {
    const query = { type: types.join(), after, limit: 1000 };
    /** @type {{events: LogEvent[], next_after?: number | null}} */
    const page = await call(`activities/${activity}/events`, { query, signal, patienceMs: LONG_PATIENCE_MS });
    yield* page.events;
    after = page.next_after ?? null;
  }
}
