// Decodes as much of an event's payload as the checks need.

import { areEqual, hashOf } from "./bytes.js";
import { Reader } from "./reader.js";

/** @import { Round } from "./beacon.js" */
/** @import { LogEvent, Receipt } from "./types" */

const LATEST_VERSION = 2;
const ABOUT_A_BUYER =
  "entered reserved changed extended part_paid confirmed expired released reinstated payment_rejected refunded";

/** @param {LogEvent} event */
export const isKnownVersion = ({ version }) => version <= LATEST_VERSION;

/** @param {LogEvent} event */
export const isAboutABuyer = (event) => ABOUT_A_BUYER.split(" ").includes(event.type) && isKnownVersion(event);

/** The start of an event about a reservation or an entry. Only a late entry has a `rank`. @param {LogEvent} event */
export function readClaim({ type, payload }) {
  const reader = new Reader(payload);
  const isEntry = type === "entered";
  const id = reader.uuid();
  const buyer = reader.text();
  const lines = reader.list(() => {
    const line = { item: reader.text(), quantity: reader.number() };
    reader.skip(isEntry ? "?u64" : "u64");
    return line;
  });
  return { id, buyer, lines, rank: isEntry ? reader.optional(() => reader.number()) : null };
}

/** Whether a buyer's receipt has no personal part, or the one whose hash ends its payload. @param {Receipt} receipt */
export function isPersonalPartIntact({ event, personal }) {
  if (personal.length <= 1) return !personal[0];
  return personal[0] === 1 && areEqual(hashOf(personal.subarray(1)), event.payload.subarray(-32));
}

/** The buyer's id, or null if it is left out. Version 1 has it in the payload. @param {Receipt} receipt */
export function readBuyer({ event, personal }) {
  if (event.version === 1) return readClaim(event).buyer;
  if (personal.length <= 1) return null;
  const afterSalt = new Reader(personal.subarray(1 + 16));
  return afterSalt.optional(() => afterSalt.text());
}

/** What a `created` or an `edited` promises about the draw. @param {LogEvent} event */
export function readPromise({ type, version, payload }) {
  const reader = new Reader(payload);
  reader.skip("str");
  const opensAt = reader.time();
  reader.skip("?u64 str");
  reader.list(() => reader.skip("str str u64 u64 ?u64"));
  reader.skip("?u64 str u64 u64 ?u64 ?u64");
  for (let rate = 0; rate < 4; rate++) reader.optional(() => reader.skip("f64 u64"));
  reader.list(() => reader.skip("str u64"));
  reader.skip("?*str u64");
  const draw = reader.optional(() => ({ commitment: reader.hex(32), source: reader.optional(() => reader.text()) }));
  reader.skip("u64 ?u64 u64 u64");
  reader.skip(type === "created" ? "str" : "str ?str");
  /** @type {{beacon?: Round}} */
  const settings = version === 1 ? {} : JSON.parse(reader.text());
  return { opensAt, draw, beacon: settings.beacon ?? null };
}

/** @param {LogEvent} event */
export function readSealed({ payload }) {
  const reader = new Reader(payload);
  return { count: reader.number(), digest: reader.hex(32) };
}

/** @param {LogEvent} event */
export function readDrawn({ payload }) {
  const reader = new Reader(payload);
  return { secret: reader.hex(32), randomness: reader.optional(() => reader.text()) };
}
