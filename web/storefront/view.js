// Shows the state. Elements are changed in place, and only ever given text, so focus and selection survive,
// a live region speaks only when its message changes, and a title cannot become markup.

import { pending } from "./attempt.js";
import { msUntil } from "./clock.js";
import { countdown, language, moment, money, texts } from "./language.js";
import { isRunSpent, spendRun } from "./presses.js";
import {
  chosenItem,
  droppedEntries,
  haveItem,
  hold,
  holds,
  layout,
  mayChoose,
  orders,
  phase,
  questioned,
  standing,
  state,
  waitingEntries,
} from "./state.js";

/** @import { Entry, Line, Reservation, Sale } from "./api.js" */

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @typedef {string | Element} Target an element, or its id */

/** @param {Target} target */
const find = (target) => (typeof target === "string" ? element(target) : target);

/** @param {Target} target @param {string} text */
function write(target, text) {
  const node = find(target);
  if (node.textContent !== text) node.textContent = text;
}

/** @param {Target} target @param {unknown} isShown */
const show = (target, isShown) => find(target).toggleAttribute("hidden", !isShown);

/** Unlike `disabled`, this keeps the focus. @param {Target} target @param {boolean} [isEnabled] */
function enable(target, isEnabled = true) {
  find(target).ariaDisabled = String(!isEnabled || Boolean(state.busy) || isRunSpent());
}

/** Keeps `count` copies of a template in a list. @param {string} id @param {string} template @param {number} count */
function rows(id, template, count) {
  const [list, { content }] = [element(id), /** @type {HTMLTemplateElement} */ (element(template))];
  while (list.children.length < count) list.append(content.children[0].cloneNode(true));
  while (list.children.length > count) list.lastElementChild?.remove();
  return list.children;
}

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
  if (hasSale) {
    renderPoster(sale);
    renderCounter(sale);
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
function renderPoster(sale) {
  const [t, now, isDraw] = [texts(), phase(sale), sale.admission === "draw"];
  const isEntering = isDraw && now === "scheduled";
  const isSoldOut = now === "open" && sale.items.every((item) => item.availability === "sold_out");
  write("phase", t.phases[isEntering ? "entering" : isSoldOut ? "soldOut" : now]);
  element("phase").dataset.phase = isSoldOut ? "closed" : now;
  write("title", sale.title);
  const admission = isDraw ? t.byDraw : sale.line ? t.byLine : t.byRace;
  write("terms", sale.limit_per_buyer ? `${admission} · ${t.limit(sale.limit_per_buyer)}` : admission);

  const deadline = now === "scheduled" ? sale.opens_at : now === "closed" ? null : sale.closes_at;
  // A buyer with a hold has another clock to watch.
  show("window", deadline && !hold());
  if (!deadline) return;
  write("countdown-label", isEntering ? t.drawsIn : now === "scheduled" ? t.opensIn : t.closesIn);
  write("countdown", countdown(msUntil(deadline)));
  write("moment", moment(deadline));
}

/** @param {Sale} sale */
function renderCounter(sale) {
  const held = hold();
  const entries = waitingEntries();
  renderNotice(sale);
  show("hold", held);
  show("line", entries.length);
  show("orders", orders().length);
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
  const refusals = /** @type {Record<string, string>} */ (t.refusals);
  const told = news === "confirmed" && sale.checkout === "instant" ? t.claimed : news && t.standings[news];
  const reasons = /** @type {Record<string, string>} */ (t.dropReasons);
  const drops = droppedEntries().map(({ lines, reason }) =>
    t.dropped(goods(sale, lines), reasons[reason ?? ""] ?? reasons.unknown),
  );
  const message = refusal ? (refusals[refusal] ?? refusals.unknown) : [told, ...drops].filter(Boolean).join(" ");
  write("notice", message);
  const isGood = news === "held" || news === "confirmed";
  element("notice").dataset.tone = refusal || news === "owed" ? "bad" : isGood ? "good" : "";
}

/** @param {Sale} sale @param {Line[]} lines */
function goods(sale, lines) {
  const title = (/** @type {string} */ id) => sale.items.find((item) => item.id === id)?.title ?? id;
  return lines.map(({ item, quantity }) => `${title(item)} × ${quantity}`).join(", ");
}

/** @param {Sale} sale @param {Reservation} held */
function renderHold(sale, held) {
  const [t, left] = [texts(), msUntil(held.expires_at)];
  write("hold-timer", countdown(left));
  const share = left / (Date.parse(held.expires_at) - Date.parse(held.created_at));
  element("hold-left").setAttribute("value", String(Math.max(share, 0)));
  write("hold-goods", goods(sale, held.lines));
  write("hold-total", money(held.total, sale));
  show("more-holds", holds().length > 1);
  write("more-holds", t.moreHolds(holds().length - 1));
  write("pay", state.busy === "paying" ? t.paying : t.pay);
  enable("pay", left > 0);
  enable("cancel");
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
  const list = rows("order-list", "order", orders().length);
  orders().forEach((order, index) => {
    const [what, total, number] = list[index].children;
    write(what, goods(sale, order.lines));
    write(total, money(order.total, sale));
    write(number, texts().orderNumber(order.id));
  });
}

/** @param {Sale} sale */
function renderChoice(sale) {
  const [t, chosen, list] = [texts(), chosenItem(sale), rows("items", "item", sale.items.length)];
  const unanswered = state.session && pending(sale, state.session);
  sale.items.forEach((item, index) => {
    const [radio, name, price, stock] = list[index].children;
    // An attempt is sent again as it was, so the choice is fixed until it has its answer.
    const checked = item.id === (unanswered?.lines[0].item ?? chosen.id);
    Object.assign(radio, { value: item.id, checked, disabled: Boolean(unanswered) && !checked });
    write(name, item.title);
    write(price, money(item.price, sale));
    write(stock, item.available ? t.left(item.available) : t.availability[item.availability]);
    list[index].classList.toggle("gone", item.availability !== "available");
  });
  const [label, isEnabled] = offer(sale);
  const working = sale.challenge ? t.checking : t.buying;
  show("buy", state.session);
  element("buy").toggleAttribute("data-not-open", !isEnabled && phase(sale) !== "open");
  write("buy", state.busy === "buying" ? working : unanswered ? t.tryAgain : label);
  // A buyer who may just have won must see that before they can buy again.
  enable("buy", Boolean(unanswered) || (isEnabled && state.ownReadAt !== null));
}

/** The button's label, and whether it can be pressed. @param {Sale} sale @returns {[string, boolean]} */
function offer(sale) {
  const [t, now, { id, availability }] = [texts(), phase(sale), chosenItem(sale)];
  if (now === "scheduled" && sale.admission === "draw") return [t.enterDraw, true];
  if (now !== "open") return [t.phases[now], false];
  if (haveItem(waitingEntries(), id)) return [t.inLine, false];
  // Units of an item that others wait for go to them first.
  const isFree = availability === "available" && !sale.line?.queued?.includes(id);
  if (isFree) return [sale.checkout === "instant" ? t.claim : t.buy, true];
  return sale.line ? [t.joinLine, true] : [t.availability[availability], false];
}
