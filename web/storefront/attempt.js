// One press of the button. It is stored with its Idempotency-Key before it is sent, and until the node has said
// yes or no, so a second press, a lost reply or a reload sends the same request, and never buys twice.

import { Problem, insist } from "./api.js";
import { solve } from "./challenge.js";

/** @import { Item, Line, Sale, Session } from "./api.js" */
/** @typedef {{key: string, route: "reservations" | "entries", lines: Line[]}} Attempt */

/** @param {Sale} sale @param {Session} session */
const slot = (sale, session) => `attempt/${sale.id}/${session.buyer}`;

/** The attempt that has had no answer, if any. @param {Sale} sale @param {Session} session @returns {Attempt | null} */
export const pending = (sale, session) => JSON.parse(sessionStorage.getItem(slot(sale, session)) ?? "null");

/** @param {Sale} sale @param {Session} session */
export const forget = (sale, session) => sessionStorage.removeItem(slot(sale, session));

/** @param {Sale} sale @param {Session} session @param {Item} item @returns {Attempt} */
export function begin(sale, session, item) {
  // Where there is a line, everyone enters it: an entry that can be served is served at once.
  const route = sale.line ? "entries" : "reservations";
  const lines = [{ item: item.id, quantity: 1, price: item.price }];
  /** @type {Attempt} */
  const attempt = { key: crypto.randomUUID(), route, lines };
  sessionStorage.setItem(slot(sale, session), JSON.stringify(attempt));
  return attempt;
}

/** @param {string} url the activity's @param {Sale} sale @param {Session} session @param {Attempt} attempt */
export async function send(url, sale, session, { key, route, lines }) {
  const { token } = session;
  try {
    const proof = sale.challenge ? await solve(await insist(`${url}/challenge`, { token })) : undefined;
    await insist(`${url}/${route}`, { method: "POST", token, key, body: { lines, proof } });
    forget(sale, session);
  } catch (error) {
    // A 401 is given before the key is looked at.
    if (error instanceof Problem && !error.isPassing && error.status !== 401) forget(sale, session);
    throw error;
  }
}
