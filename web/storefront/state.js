// What the page knows, and what follows from it. The buyer's reservations and entries are the node's last word
// on them, never the page's guess, so a reload loses nothing.

import { hasCome } from "./schedule.js";
import { session } from "./shop.js";

/** @import { Entry, Line, Reservation, Sale, Session } from "./api.js" */
/** @typedef {"" | "buying" | "changing" | "paying" | "working"} Busy */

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
  /** The status's `line`, as JSON, when they were read. */
  lineAtOwnRead: "",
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

/** A refunded order stays in the list if it has codes, so that its buyer sees that they are void. */
export const listedOrders = () =>
  state.reservations.filter(({ status, lines }) => status === "confirmed" || lines.some(({ codes }) => codes));

/** @param {Reservation} held */
export const amountDue = ({ total, discount, part_payments }) =>
  part_payments.reduce((rest, { amount }) => rest - amount, total - discount);

/** When the refusal that is on show may be lifted, if that is still to come. */
export const nextChance = () => (state.refusal && !hasCome(state.nextAt) ? state.nextAt : "");

const heldLines = () => JSON.stringify(hold()?.lines);

/** What happened to the buyer last. */
export function standing() {
  const reservation = hold() ?? state.reservations.at(-1);
  const entry = waitingEntries().at(-1) ?? state.entries.at(-1);
  // Ids are UUIDv7, which sort by time.
  const isEntryLast = entry && !hold() && entry.id > (reservation?.id ?? "");
  if (isEntryLast && entry.status !== "served") return entry.status;
  const isOwed = reservation?.rejected_payments.some(({ repaid }) => !repaid);
  return isOwed && reservation?.status !== "confirmed" ? "owed" : reservation?.status;
}

/** Changes whenever there is news for the buyer. */
export const story = () =>
  [standing(), state.reservations.length, state.entries.length, waitingEntries().length, heldLines()].join();

/** Changes whenever a button comes, goes or is about something else, so that another may be where it was. */
export function layout() {
  const ids = [hold(), questioned(), ...waitingEntries(), ...listedOrders()].map((record) => record?.id);
  const held = hold();
  const payment = held && [heldLines(), amountDue(held), state.changeAbout];
  // The banner of a lost connection pushes Pay down to where Cancel was.
  return [state.session?.buyer, held && state.trouble, payment, state.asksForCode, ...ids].join();
}

/** Whether the public status shows that a waiting entry has changed. @param {Sale} sale @param {Entry} entry */
export function hasTurnCome({ line, state: saleState }, { rank, lines }) {
  if (!line || saleState === "closed") return true;
  return rank === null ? Boolean(line.drawn) : line.reached[lines[0].item] >= rank;
}
