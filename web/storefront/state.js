// What the page knows, and what follows from it. The buyer's reservations and entries are the node's last word
// on them, never the page's guess, so a reload loses nothing.

import { hasCome } from "./schedule.js";
import { session } from "./shop.js";
import { thisTab } from "./storage.js";

/** @import { Entry, Line, Reservation, Sale, Session } from "./api.js" */
/** @typedef {"" | "buying" | "changing" | "paying" | "signing" | "working"} Busy */

export const state = {
  /** The node's origin. */
  node: "",
  /** @type {Sale | null} */
  sale: null,
  /** @type {Session | null} */
  session: session(),
  /** Oldest first. @type {Reservation[]} */
  reservations: [],
  /** @type {Entry[]} */
  entries: [],
  /** When those two were read, on the monotonic clock. Null while they may have changed since. */
  ownReadAt: /** @type {number | null} */ (null),
  /** The status from just before they were read. */
  saleAtOwnRead: /** @type {Sale | null} */ (null),
  /** When they were last seen to change, or the buyer last did something that may change them. */
  newsAt: 0,
  /** The id of the reservation that changed last, unless an entry has changed since. */
  newsAbout: "",
  /** Whether the buyer has taken back a press, which may still reach the node. */
  hasTakenBack: false,
  /** The chosen item's id. */
  choice: "",
  /** The chosen quantity, before the limits are applied to it. */
  quantity: 1,
  /** Whether the field for an access code is shown. */
  asksForCode: false,
  /** The id of the hold for which the buyer is choosing other lines. */
  changeAbout: "",
  /** The code of the refusal that the buyer's last action met. */
  refusal: "",
  /** The action that met it. */
  refused: /** @type {Busy} */ (""),
  /** Its `next_at`, if it has one. */
  nextAt: "",
  /** The id of the hold or the entry that the buyer is being asked about giving up. */
  questionAbout: "",
  /** The action that is under way. */
  busy: /** @type {Busy} */ (""),
  /** When it began, on the monotonic clock. */
  busySince: 0,
  trouble: /** @type {"" | "offline" | "missing"} */ (""),
};

export const holds = () => state.reservations.filter(({ status }) => status === "held");

/** The line may serve a buyer twice. The page then takes payment for the older hold first. */
export const hold = () => holds().at(0);

export const waitingEntries = () => state.entries.filter(({ status }) => status === "waiting");

/** @param {{lines: Line[]}[]} records @param {string} id an item's */
export const haveItem = (records, id) => records.some(({ lines }) => lines.some(({ item }) => item === id));

/** The entries that the line has dropped, unless the buyer has asked for the item again since. */
export const droppedEntries = () =>
  state.entries.filter(({ reason, lines }, index, all) => reason && !haveItem(all.slice(index + 1), lines[0].item));

/** What the open question is about. There is none once that hold or entry has ended by itself. */
export const questioned = () => [...holds(), ...waitingEntries()].find(({ id }) => id === state.questionAbout);

export const orders = () => state.reservations.filter(({ status }) => status === "confirmed");

export const listedOrders = () => state.reservations.filter(({ status }) => ["confirmed", "refunded"].includes(status));

/** Those of the order itself, and not of payments that bought nothing. @param {Reservation} order */
export const refundsOf = ({ refunds }) => refunds.filter(({ payment_ref }) => !payment_ref);

/** @param {Reservation} reservation */
export const isOwed = ({ rejected_payments }) => rejected_payments.some(({ repaid }) => !repaid);

/** @param {Reservation} held */
export const amountDue = ({ total, discount, part_payments }) =>
  part_payments.reduce((rest, { amount }) => rest - amount, total - discount);

/** When the refusal that is on show may be lifted, if that is still to come. */
export const nextChance = () => (state.refusal && !hasCome(state.nextAt) ? state.nextAt : "");

const heldLines = () => JSON.stringify(hold()?.lines);

/** What the buyer most needs to hear of. @returns {Reservation | Entry | undefined} */
export function latestRecord() {
  const urgent = hold() ?? state.reservations.find(({ id }) => id === state.newsAbout);
  const reservation = state.reservations.at(-1);
  const entry = waitingEntries().at(-1) ?? state.entries.at(-1);
  // Ids are UUIDv7, which sort by time.
  const isEntryLast = entry && entry.status !== "served" && entry.id > (reservation?.id ?? "");
  return urgent ?? (isEntryLast ? entry : reservation);
}

/** What happened to the buyer last. */
export function standing() {
  const record = latestRecord();
  if (!record || "rank" in record) return record?.status;
  const { status, rejected_payments } = record;
  if (status === "confirmed" && refundsOf(record).length) return "partlyRefunded";
  if ((status === "expired" || status === "released") && rejected_payments.length) {
    return isOwed(record) ? "owed" : "repaid";
  }
  return status;
}

/** Whether the buyer set out to pay for a hold that has since expired, with no word of the payment. */
export const mayHavePaid = () => standing() === "expired" && latestRecord()?.id === thisTab.get("paying");

/** @param {Reservation} reservation */
const progressOf = ({ id, status, refunds, rejected_payments }) =>
  [id, status, refunds.length, rejected_payments.length].join();

/** Takes in the buyer's records, and notes which has changed. @param {Entry[]} entries @param {Reservation[]} all */
export function setRecords(entries, all) {
  const known = new Set(state.reservations.map(progressOf));
  const changed = known.size ? all.findLast((reservation) => !known.has(progressOf(reservation))) : undefined;
  const haveEntriesChanged = entries.some(({ status }, index) => status !== state.entries[index]?.status);
  if (changed || haveEntriesChanged) state.newsAbout = changed?.id ?? "";
  Object.assign(state, { entries, reservations: all });
}

/** Changes whenever there is news for the buyer. */
export const story = () =>
  [state.reservations.map(progressOf), state.entries.length, waitingEntries().length, heldLines()].join();

/** Changes whenever a button comes, goes or is about something else, so that another may be where it was. */
export function layout() {
  const ids = [hold(), questioned(), ...waitingEntries(), ...listedOrders()].map((record) => record?.id);
  const held = hold();
  const payment = held && [heldLines(), amountDue(held), state.changeAbout];
  // The banner of a lost connection pushes Pay down to where Cancel was.
  return [state.session?.buyer, held && state.trouble, payment, state.asksForCode, ...ids].join();
}
