// What a buyer who waits, or is about to, can hope for. An entry stays `waiting` until the sale closes, so only the
// public status tells that its item is gone.

import { saleState } from "./schedule.js";

/** @import { Entry, Line, Reservation, Sale } from "./api.js" */

/** An entry that is served sooner than this never had to wait. */
const AT_ONCE_MS = 1000;

/** An id is a UUIDv7, which starts with its time. @param {Entry} entry */
const enteredAt = ({ id }) => parseInt(id.replace("-", "").slice(0, 12), 16);

/** One who enters after the opening only queues behind those who were drawn. @param {Sale} sale @param {Entry} entry */
export const wasInTheDraw = (sale, entry) => sale.admission === "draw" && enteredAt(entry) < Date.parse(sale.opens_at);

/** @param {Entry} entry @param {Reservation} reservation the one that it was served with */
export const hadToWait = (entry, { created_at }) => Date.parse(created_at) - enteredAt(entry) > AT_ONCE_MS;

/** @param {Sale} sale @param {string} id */
export const itemOf = (sale, id) => sale.items.find((item) => item.id === id);

/**
 * Why waiting for a line is of no use, even if no hold were paid for. Empty if it may be.
 * @param {Sale} sale @param {Line} line @returns {"" | "offSale" | "soldOut" | "tooFew"}
 */
export function whyOutOfReach(sale, { item: id, quantity }) {
  const item = itemOf(sale, id);
  if (!item || item.availability === "off_sale") return "offSale";
  if (sale.restocked_later?.includes(id)) return "";
  if (item.availability === "sold_out") return "soldOut";
  const pools = [item, ...(sale.quotas ?? []).filter(({ items }) => items.includes(id))];
  return pools.some(({ available = Infinity, held = 0 }) => available + held < quantity) ? "tooFew" : "";
}

/** How a waiting entry stands. @param {Sale} sale @param {Entry} entry */
export function outlook(sale, entry) {
  if (saleState(sale) === "closed") return "ended";
  const hopeless = entry.lines.map((line) => whyOutOfReach(sale, line)).find(Boolean);
  if (hopeless) return hopeless;
  if (entry.ahead === null) return "inTheDraw";
  if (!wasInTheDraw(sale, entry)) return "inLine";
  // A pause or `max_open_holds` makes winners wait too, and they must not read that they have lost.
  const [{ item: id, quantity }] = entry.lines;
  const { availability, obtainable = Infinity } = itemOf(sale, id) ?? {};
  return availability === "available" && obtainable >= entry.ahead + quantity ? "inLine" : "notDrawn";
}

/** Whether the public status shows that a waiting entry has changed. @param {Sale} sale @param {Entry} entry */
export function hasTurnCome({ line, state }, { rank, lines: [{ item }] }) {
  if (!line || state === "closed") return true;
  if (rank === null) return Boolean(line.drawn);
  // A dropped entry does not move `reached`. Either a later one is served then, or nobody waits any more.
  return line.reached[item] >= rank || line.queued?.includes(item) === false;
}
