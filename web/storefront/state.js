// What the page knows, and what follows from it. The buyer's reservations and entries are the node's last word
// on them, never the page's guess, so a reload loses nothing.

import { msUntil } from "./clock.js";

/** @import { Entry, Phase, Reservation, Sale, Session } from "./api.js" */
/** @typedef {"" | "buying" | "paying" | "working"} Busy */

export const state = {
  /** @type {Sale | null} */
  sale: null,
  /** @type {Session | null} */
  session: null,
  /** Oldest first. @type {Reservation[]} */
  reservations: [],
  /** @type {Entry[]} */
  entries: [],
  /** When those two were read, on the monotonic clock. Null while they may have changed since. */
  ownReadAt: /** @type {number | null} */ (null),
  /** The chosen item's id. */
  choice: "",
  /** The code of the refusal that the buyer's last action met. */
  refusal: "",
  /** The action that is under way. */
  busy: /** @type {Busy} */ (""),
  trouble: /** @type {"" | "offline" | "missing"} */ (""),
};

export const hold = () => state.reservations.find(({ status }) => status === "held");

export const waitingEntry = () => state.entries.find(({ status }) => status === "waiting");

export const orders = () => state.reservations.filter(({ status }) => status === "confirmed");

/** @param {Sale} sale */
export const chosenItem = (sale) => sale.items.find(({ id }) => id === state.choice) ?? sale.items[0];

/** The sale opens and closes by the clock, not at the next poll. @param {Sale} sale @returns {Phase} */
export function phase(sale) {
  if (sale.closes_at && msUntil(sale.closes_at) <= 0) return "closed";
  return sale.state === "scheduled" && msUntil(sale.opens_at) <= 0 ? "open" : sale.state;
}

/** @param {Sale} sale */
export function hasBoughtTheLimit(sale) {
  /** @param {{lines: {quantity: number}[]}[]} all */
  const units = (all) => all.flatMap(({ lines }) => lines).reduce((sum, { quantity }) => sum + quantity, 0);
  return units(orders()) - units(orders().flatMap(({ refunds }) => refunds)) >= (sale.limit_per_buyer ?? Infinity);
}

/** What happened to the buyer last. */
export function standing() {
  const [reservation, entry] = [hold() ?? state.reservations.at(-1), state.entries.at(-1)];
  // Ids are UUIDv7, which sort by time.
  const isEntryLast = entry && !hold() && (entry.status === "waiting" || entry.id > (reservation?.id ?? ""));
  if (isEntryLast && entry.status !== "served") return entry.status;
  const isOwed = reservation?.rejected_payments.some(({ repaid }) => !repaid);
  return isOwed && reservation?.status !== "confirmed" ? "owed" : reservation?.status;
}

/** Changes whenever there is news for the buyer. */
export const story = () => `${standing()} ${state.reservations.length} ${state.entries.length}`;

/** Whether the public status shows that the waiting entry has changed. @param {Sale} sale */
export function hasLineMoved({ line, state: saleState }) {
  const entry = waitingEntry();
  if (!entry) return false;
  if (!line || saleState === "closed") return true;
  return entry.rank === null ? Boolean(line.drawn) : line.reached[entry.lines[0].item] >= entry.rank;
}
