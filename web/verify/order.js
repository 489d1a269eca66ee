// Repeats a draw's arithmetic, which docs/reference/api.md specifies.

import { hashOf, utf8 } from "./bytes.js";
import { bytesToHex, hexToBytes } from "./noble.js";

/** @import { DrawEntry, DrawRecord } from "./types" */

const ID_BYTES = 16;

/** @param {DrawEntry} entry */
function idBytes({ id }) {
  if (!/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(id)) throw new SyntaxError("an entry's id is no UUID");
  return hexToBytes(id.replaceAll("-", ""));
}

/** @param {DrawEntry[]} entries */
export function digestOf(entries) {
  const ids = new Uint8Array(ID_BYTES * entries.length);
  entries.forEach((entry, index) => ids.set(idBytes(entry), ID_BYTES * index));
  return bytesToHex(hashOf(ids));
}

/** @param {DrawEntry[]} entries */
const byRank = (entries) => [...entries].sort((left, right) => Number(left.rank) - Number(right.rank));

/**
 * The entries by rank, or null if the ranks are not those that the lots give.
 * @param {DrawRecord} record one that is drawn
 */
export function checkedOrder({ secret, digest, randomness, entries }) {
  const seed = hashOf(utf8("doorbuster.draw.v1"), hexToBytes(`${secret}${digest}`), utf8(randomness ?? ""));
  const order = byRank(entries);
  let previous = "";
  for (const [index, entry] of order.entries()) {
    const lot = bytesToHex(hashOf(seed, idBytes(entry)));
    if (entry.rank !== index + 1 || lot <= previous) return null;
    previous = lot;
  }
  return order;
}

/** The entries that got nothing although a later one that wants the same was served. @param {DrawEntry[]} entries */
export function passedOver(entries) {
  const servedBaskets = new Set();
  const skipped = byRank(entries)
    .reverse()
    .filter(({ status, lines }) => {
      const basket = JSON.stringify(Object.entries(lines).sort());
      if (status === "served") servedBaskets.add(basket);
      return status !== "served" && status !== "withdrawn" && servedBaskets.has(basket);
    });
  return skipped.reverse();
}

/**
 * Whether the entry lost its place or its hold, and the record does not say that its buyer gave it up.
 * @param {DrawEntry} entry
 */
export const isRemoved = ({ status, outcome, ended_by }) =>
  (status === "withdrawn" || outcome === "forfeited") && ended_by !== "buyer";

/**
 * The removed entries that rank ahead of a served one. A shop that knows the order can choose the winner that way.
 * @param {DrawRecord} record @param {DrawEntry[]} order
 */
export function removedAhead({ served_late }, order) {
  const end = served_late ? order.length : order.map(({ status }) => status).lastIndexOf("served");
  return order.slice(0, Math.max(end, 0)).filter(isRemoved);
}
