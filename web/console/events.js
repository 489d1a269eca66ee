// Events in a few words. It goes by an event's fields, not its type, so a type from a later release is shown too.

import { badge, buyerLink } from "./dom.js";
import { formatCount, formatMoney } from "./money.js";
import { table } from "./table.js";

/** @import { Line, LogEvent, Status } from "./types" */

/** @param {Line[]} lines */
export const formatLines = (lines) => lines.map(({ item, quantity }) => `${quantity} × ${item}`).join(", ");

/** @type {(event: LogEvent, currency: string) => string} */
function describe({ data }, currency) {
  const parts = [
    data.lines && formatLines(data.lines),
    data.change && `${data.change > 0 ? "+" : ""}${formatCount(data.change)} ${data.item}`,
    data.buyers && `buyers: ${formatCount(data.buyers.length)}`,
    data.rank && `rank ${formatCount(data.rank)}`,
    data.amount && formatMoney(data.amount, currency),
    data.payment_ref,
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
  const show = (events, { id, currency }) =>
    fill(
      events.map((event) => [
        String(event.seq),
        formatAt(event.at),
        badge(event.type),
        event.data.buyer ? buyerLink(id, event.data.buyer) : "",
        describe(event, currency),
      ]),
    );
  return { node, show };
}
