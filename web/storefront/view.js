// Shows the state: the page as a whole, the news, and the buyer's holds, places and orders.

import { holdToChange, mayChange, mayChoose } from "./basket.js";
import { renderChoice } from "./choice.js";
import { msUntil } from "./clock.js";
import { element, enable, rows, show, write } from "./dom.js";
import { countdown, language, moment, money, texts } from "./language.js";
import { renderPoster } from "./poster.js";
import { spendRun } from "./presses.js";
import { renderProof } from "./proof.js";
import {
  amountDue,
  droppedEntries,
  hold,
  holds,
  layout,
  listedOrders,
  nextChance,
  questioned,
  standing,
  state,
  waitingEntries,
} from "./state.js";

/** @import { Entry, Line, Reservation, Sale } from "./api.js" */

let shownLayout = layout();

export function render() {
  if (layout() !== shownLayout) spendRun();
  shownLayout = layout();
  const [t, { sale, session, trouble }] = [texts(), state];
  renderQuestion(trouble === "missing" ? null : sale);
  // Closing the question gives the focus back to the button that asked it, which may be about to go.
  const focused = document.activeElement;
  const hasSale = sale && trouble !== "missing";
  document.documentElement.lang = language();
  document.title = hasSale ? `${sale.title} · ${t.labels.shop}` : t.labels.shop;
  for (const [name, text] of Object.entries(t.labels)) {
    document.querySelectorAll(`[data-text=${name}]`).forEach((label) => write(label, text));
  }
  write("language", t.other.name);
  element("language").lang = t.other.tag;
  show("account", session);
  enable("sign-out");
  write("buyer", session?.buyer ?? "");
  write("offline", hasSale && trouble ? t.offline : "");

  show("blank", !hasSale);
  show("sale", hasSale);
  show("proof", hasSale);
  if (hasSale) {
    renderPoster(sale);
    renderCounter(sale);
    renderProof(sale, (lines) => goods(sale, lines));
  } else {
    write("blank-title", t.blank[trouble || "loading"].title);
    write("blank-hint", t.blank[trouble || "loading"].hint);
  }
  // Not to the next button: a second Enter would press it.
  if (focused && (!focused.isConnected || focused.closest("[hidden]"))) element("counter").focus();
}

/** @param {Sale | null} sale */
function renderQuestion(sale) {
  const dialog = /** @type {HTMLDialogElement} */ (element("question"));
  const record = questioned();
  if (!sale || !record) return dialog.close();
  const words = texts().questions[record.status === "held" ? "cancel" : "leave"];
  write("question-title", words.title);
  write("question-goods", goods(sale, record.lines));
  write("question-hint", words.hint);
  write("keep", words.no);
  write("give-up", words.yes);
  enable("keep");
  enable("give-up");
  if (!dialog.open) dialog.showModal();
}

/** @param {Sale} sale */
function renderCounter(sale) {
  const held = hold();
  const entries = waitingEntries();
  renderNotice(sale);
  show("hold", held);
  show("line", entries.length);
  show("orders", listedOrders().length);
  show("choose", mayChoose(sale));
  show("sign-in", !state.session);
  enable("enter");
  if (held) renderHold(sale, held);
  const places = rows("line", "place", entries.length);
  entries.forEach((entry, index) => renderPlace(sale, entry, places[index]));
  renderOrders(sale);
  renderChoice(sale);
}

/** @param {Sale} sale */
function renderNotice(sale) {
  const [t, { refusal, busy }] = [texts(), state];
  const news = standing();
  // While an action is under way the message stays, so that the buttons below it do not move.
  if (busy) return;
  const told = news === "confirmed" && sale.checkout === "instant" ? t.claimed : news && t.standings[news];
  const reasons = /** @type {Record<string, string>} */ (t.dropReasons);
  const drops = droppedEntries().map(({ lines, reason }) =>
    t.dropped(goods(sale, lines), reasons[reason ?? ""] ?? reasons.unknown),
  );
  const message = refusal ? refusalText() : [told, ...drops].filter(Boolean).join(" ");
  write("notice", message);
  const isGood = news === "held" || news === "confirmed";
  element("notice").dataset.tone = refusal || news === "owed" ? "bad" : isGood ? "good" : "";
}

function refusalText() {
  const t = texts();
  const isChange = state.refused === "changing";
  /** @type {Record<string, string>} */
  const words = { ...t.refusals, ...(isChange && t.changeRefusals) };
  const reassurance = isChange && hold() && t.holdStands;
  const advice = nextChance() && t.tryAgainAt(moment(nextChance()));
  return [words[state.refusal] ?? words.unknown, reassurance, advice].filter(Boolean).join(" ");
}

/** @param {Sale} sale @param {string} id an item's */
const titleOf = (sale, id) => sale.items.find((item) => item.id === id)?.title ?? id;

/** @param {Sale} sale @param {Line[]} lines */
const goods = (sale, lines) => lines.map(({ item, quantity }) => `${titleOf(sale, item)} × ${quantity}`).join(", ");

/** @param {Sale} sale @param {Reservation} held */
function renderHold(sale, held) {
  const [t, left] = [texts(), msUntil(held.expires_at)];
  write("hold-timer", countdown(left));
  const share = left / (Date.parse(held.expires_at) - Date.parse(held.created_at));
  element("hold-left").setAttribute("value", String(Math.max(share, 0)));
  write("hold-goods", goods(sale, held.lines));
  write("hold-total", money(amountDue(held), sale));
  show("more-holds", holds().length > 1);
  write("more-holds", t.moreHolds(holds().length - 1));
  write("pay", state.busy === "paying" ? t.paying : t.pay);
  enable("pay", left > 0);
  enable("cancel");
  show("change", mayChange(sale, held));
  enable("change", left > 0);
  show("hold-actions", !holdToChange(sale));
}

/** @param {Sale} sale @param {Entry} entry @param {Element} place */
function renderPlace(sale, { id, rank, ahead, lines }, place) {
  const t = texts();
  const [title, number, hint, row, leave] = place.children;
  write(title, rank === null ? t.inTheDraw : t.yourPlace);
  show(number, rank !== null);
  write(number, rank === null ? "" : t.rank(rank));
  write(hint, ahead === null ? t.drawHint : t.ahead(ahead));
  write(row.children[0], goods(sale, lines));
  write(row.children[1], lines[0].price === null ? "" : money(lines[0].price * lines[0].quantity, sale));
  write(leave, t.leave);
  leave.setAttribute("value", id);
  enable(leave);
}

/** @param {Sale} sale */
function renderOrders(sale) {
  const orders = listedOrders();
  const list = rows("order-list", "order", orders.length);
  orders.forEach((order, index) => {
    const [what, total, codes, number] = list[index].children;
    write(what, goods(sale, order.lines));
    write(total, order.status === "refunded" ? texts().refunded : money(order.total, sale));
    renderCodes(sale, order.lines, codes);
    write(number, texts().orderNumber(order.id));
  });
}

/** @param {Sale} sale @param {Line[]} lines @param {Element} target */
function renderCodes(sale, lines, target) {
  const units = lines.flatMap(({ item, codes = [], void_codes }) => {
    const voided = new Set(void_codes);
    const title = lines.length > 1 ? titleOf(sale, item) : "";
    return codes.map((code) => ({ code, title, isVoid: voided.has(code) }));
  });
  const list = rows(target, "code", units.length);
  show(target, units.length);
  units.forEach(({ code, title, isVoid }, index) => {
    const [text, note] = list[index].children;
    write(text, code);
    write(note, [title, isVoid && texts().voidCode].filter(Boolean).join(" · "));
    list[index].classList.toggle("void", isVoid);
  });
}
