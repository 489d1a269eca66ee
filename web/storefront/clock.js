// The node's time. The device's date is never read: the monotonic clock counts on from the node's last answer.
// It trails the node by that answer's trip, so the button never wakes before the sale does.

import { call } from "./api.js";

const FRESH_MS = 60_000;

let offset = 0;
let setAt = -Infinity;

// The monotonic clock may stand still while a phone sleeps.
document.addEventListener("visibilitychange", () => (setAt = -Infinity));

/** In milliseconds since 1970. */
export const now = () => performance.now() + offset;

/** @param {string} time */
export const msUntil = (time) => Date.parse(time) - now();

/** Asks the node, unless it has answered lately. @param {string} node */
export async function setClock(node) {
  if (performance.now() - setAt < FRESH_MS) return;
  const time = await call(`${node}/v1/time`);
  setAt = performance.now();
  offset = Date.parse(time.now) - setAt;
}
