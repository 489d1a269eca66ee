// When the buyer's own records are worth reading again. A CDN cannot serve them, so a buyer who has nothing never asks,
// and one who has something asks only as often as it is likely to have changed.

import { hasTurnCome } from "./queue.js";
import { hold, state, waitingEntries } from "./state.js";

/** @import { Sale } from "./api.js" */

/** The status does not show every change to an entry, so a buyer who waits also asks this often. */
const ENTRY_FRESH_MS = 60_000;
/** While the line moves, a buyer asks sooner the fewer are ahead, so only its front adds to the node's load. */
const FRESH_MS_FOR_EACH_AHEAD = 1000;
/** The longest that a late payment or a refund stays unseen. */
const ORDER_FRESH_MS = 30_000;

/** @param {Sale} sale */
const lineOf = (sale) => JSON.stringify(sale.line ?? null);

// A buyer who comes back from a payment app expects its outcome.
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) state.newsAt = performance.now();
});

/** @param {Sale} sale */
export function isOwnStale(sale) {
  const { ownReadAt, saleAtOwnRead } = state;
  if (ownReadAt === null || !saleAtOwnRead || hold()) return true;
  const age = performance.now() - ownReadAt;

  // A payment or a refund is an event, so it moves `seq`, unless the sale hides that.
  const hasLogGrown = sale.seq === undefined || sale.seq !== saleAtOwnRead.seq;
  const mayHaveNews = hasLogGrown && (state.reservations.length > 0 || state.hasTakenBack);
  // News tends to follow news, so the wait grows with the time since the last.
  if (mayHaveNews && age > Math.min((ownReadAt - state.newsAt) / 2, ORDER_FRESH_MS)) return true;

  const hasLineMoved = lineOf(sale) !== lineOf(saleAtOwnRead);
  return waitingEntries().some((entry) => {
    if (age > ENTRY_FRESH_MS || hasTurnCome(sale, entry)) return true;
    return hasLineMoved && entry.ahead !== null && age > entry.ahead * FRESH_MS_FOR_EACH_AHEAD;
  });
}
