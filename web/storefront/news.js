// Tells the buyer how they stand, at the top, and what was refused, beside the button that they pressed.

import { element, write } from "./dom.js";
import { goods, texts } from "./language.js";
import { hadToWait, outlook, wasInTheDraw } from "./queue.js";
import { refusalText } from "./refusal.js";
import { hasCome } from "./schedule.js";
import { droppedEntries, isOwed, latestRecord, mayHavePaid, standing, state } from "./state.js";

/** @import { Entry, Reservation, Sale } from "./api.js" */
/** @typedef {keyof ReturnType<typeof texts>["standings"]} News */

/** Where the refusal of each action goes. @type {Record<string, string>} */
const SLOTS = { buying: "buy-refusal", changing: "buy-refusal", paying: "pay-refusal", signing: "sign-in-refusal" };

/** @type {ScrollIntoViewOptions} */
const NEAREST = { block: "nearest" };

/** The message that was last brought into view. */
let revealed = "";

/** @param {Sale} sale @param {Entry} entry @returns {News[]} */
function entryNews(sale, entry) {
  // The reason for a drop is told on its own.
  if (entry.status === "withdrawn") return entry.reason ? [] : ["withdrawn"];
  const stands = entry.status === "lost" ? "ended" : outlook(sale, entry);
  if (stands === "inTheDraw" || stands === "inLine") return ["waiting"];
  if (stands === "notDrawn") return ["notDrawn", "standBy"];
  /** @type {News} */
  const end = stands === "ended" ? "lost" : stands;
  return entry.rank !== null && wasInTheDraw(sale, entry) ? ["notDrawn", end] : [end];
}

/** @param {Sale} sale @param {Reservation} reservation @returns {News[]} */
function reservationNews(sale, reservation) {
  const stands = /** @type {News} */ (standing());
  // The node keeps the units through the grace period, for a payment that is on its way.
  if (stands === "held" && hasCome(reservation.expires_at)) return ["timeUp"];
  if (mayHavePaid()) return ["unheard"];
  const news = stands === "confirmed" && sale.checkout === "instant" ? "claimed" : stands;
  const entry = state.entries.find((served) => served.reservation === reservation.id);
  if (!entry || (news !== "held" && news !== "claimed")) return [news];
  if (wasInTheDraw(sale, entry)) return ["won", news];
  return hadToWait(entry, reservation) ? ["turn", news] : [news];
}

/** @param {Sale} sale @returns {News[]} */
function currentNews(sale) {
  const record = latestRecord();
  if (!record) return [];
  const news = "rank" in record ? entryNews(sale, record) : reservationNews(sale, record);
  return state.reservations.some(isOwed) && !news.includes("owed") ? [...news, "alsoOwed"] : news;
}

/** Call it once the sections are shown or hidden. @param {Sale} sale */
export function renderNews(sale) {
  const t = texts();
  const refusal = refusalText();
  const slot = SLOTS[state.refused];
  const isBeside = Boolean(refusal && slot && !element(slot).closest("[hidden]"));
  for (const id of Object.values(SLOTS)) write(id, isBeside && id === slot ? refusal : "");
  // While an action is under way the message stays, so that the buttons below it do not move.
  if (state.busy) return;

  const news = currentNews(sale);
  const reasons = /** @type {Record<string, string>} */ (t.dropReasons);
  const drops = droppedEntries().map(({ lines, reason }) =>
    t.dropped(goods(sale, lines), reasons[reason ?? ""] ?? reasons.unknown),
  );
  const isRefusal = refusal && !isBeside;
  write("notice", isRefusal ? refusal : [...news.map((name) => t.standings[name]), ...drops].join(t.space));
  const isGood = news.some((name) => ["held", "confirmed", "claimed"].includes(name));
  element("notice").dataset.tone = isRefusal || news.includes("owed") ? "bad" : isGood ? "good" : "";

  // Under a long list of sizes, the buyer may be far from the message.
  const told = [...news, drops.length].join();
  if (refusal && revealed !== told + state.refusal) element(isBeside ? slot : "notice").scrollIntoView(NEAREST);
  else if (!revealed.startsWith(told) && element("notice").textContent) element("notice").scrollIntoView(NEAREST);
  revealed = told + state.refusal;
}
