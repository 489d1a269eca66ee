// Where the sale stands in time. It opens, moves from phase to phase and closes by the clock, not at the next poll.

import { msUntil } from "./clock.js";

/** @import { Sale, SaleState } from "./api.js" */

/** A cache may give a status that is this old. */
const OLDEST_STATUS_MS = 10_000;

let isPastOpening = false;

/** @param {string | null | undefined} time */
export const hasCome = (time) => Boolean(time && msUntil(time) <= 0);

/**
 * After its last phase, a sale has the same status as one without phases has just before it opens. This notes what
 * tells them apart: that the page has seen a phase, or that the opening is too long ago for the status to predate it.
 * @param {Sale} sale a status that has just been read
 */
export function noteStatus(sale) {
  const sinceOpening = -msUntil(sale.opens_at);
  isPastOpening = Boolean(sale.phase) || sinceOpening > (isPastOpening ? 0 : OLDEST_STATUS_MS);
}

/** Whether a phase has started since the status was made, and so may have added stock. @param {Sale} sale */
export const isStatusBehind = (sale) => hasCome(sale.next_phase?.starts_at);

/** @param {Sale} sale */
export function currentPhase(sale) {
  const latest = isStatusBehind(sale) ? sale.next_phase : sale.phase;
  return hasCome(latest?.ends_at) ? null : latest;
}

/** @param {Sale} sale */
export const nextPhase = (sale) => (isStatusBehind(sale) ? null : sale.next_phase);

/** The phase whose rules a purchase will meet. @param {Sale} sale */
export const phaseToBuyIn = (sale) => currentPhase(sale) ?? nextPhase(sale);

/** To a buyer, a sale whose last phase has ended is closed. @param {Sale} sale @returns {SaleState} */
export function saleState(sale) {
  if (hasCome(sale.closes_at)) return "closed";
  if (sale.state !== "scheduled" && sale.state !== "open") return sale.state;
  if (sale.phase || sale.next_phase) return currentPhase(sale) ? "open" : sale.next_phase ? "scheduled" : "closed";
  if (sale.state === "open" || !hasCome(sale.opens_at)) return sale.state;
  return isPastOpening ? "closed" : "open";
}

/** Whether a draw is still to be made. @param {Sale} sale */
export const isTakingEntries = (sale) =>
  sale.admission === "draw" && saleState(sale) === "scheduled" && !hasCome(sale.opens_at);
