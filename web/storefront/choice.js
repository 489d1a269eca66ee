// Shows the form in which a buyer chooses an item and a quantity, either to buy them or to change a hold to them.

import { allowance, chosenItem, chosenLine, holdToChange, isExactly, unanswered } from "./basket.js";
import { element, enable, field, rows, show, write } from "./dom.js";
import { money, texts } from "./language.js";
import { isRunSpent } from "./presses.js";
import { whyOutOfReach } from "./queue.js";
import { isStatusBehind, isTakingEntries, saleState } from "./schedule.js";
import { haveItem, mayHavePaid, state, waitingEntries } from "./state.js";

/** @import { Item, Reservation, Sale } from "./api.js" */
/** @typedef {[label: string, isEnabled: boolean]} Offer */

/** Most presses have their answer by then, and need no way back. */
const SLOW_ANSWER_MS = 1500;

/** @param {Sale} sale */
export function renderChoice(sale) {
  const t = texts();
  const held = holdToChange(sale);
  const isFixed = Boolean(unanswered(sale));
  write("choose-title", held ? t.changeTo : t.choose);
  renderItems(sale, isFixed);
  renderQuantity(sale, isFixed);
  renderAccessCode(sale, Boolean(state.session) && !held);

  const [label, isEnabled] = held ? changeOffer(sale, held) : offer(sale);
  const working = sale.challenge && !held ? t.checking : t.buying;
  show("dock", state.session);
  element("buy").toggleAttribute("data-not-open", !held && !isEnabled && saleState(sale) !== "open");
  write("buy", state.busy === "buying" || state.busy === "changing" ? working : isFixed ? t.tryAgain : label);
  // A buyer who may just have won must see that before they can buy again.
  enable("buy", isFixed || (isEnabled && state.ownReadAt !== null));
  const isSlow = !state.busy || performance.now() - state.busySince > SLOW_ANSWER_MS;
  show("take-back", isFixed && !held && isSlow);
  // Unlike the other buttons, it works while the press is being tried again.
  element("take-back").ariaDisabled = String(isRunSpent());
  show("keep-hold", held);
  enable("keep-hold");
}

/** @param {Sale} sale @param {boolean} isFixed */
function renderItems(sale, isFixed) {
  const chosen = chosenItem(sale);
  const held = holdToChange(sale);
  const list = rows("items", "item", sale.items.length);
  sale.items.forEach((item, index) => {
    const [radio, name, price, stock] = list[index].children;
    const checked = item === chosen;
    const inAChange = held && stockInAChange(sale, item, held);
    Object.assign(radio, { value: item.id, checked, disabled: isFixed && !checked });
    write(name, item.title);
    write(price, money(item.price, sale));
    write(stock, inAChange || stockOf(sale, item));
    list[index].classList.toggle("gone", item.availability !== "available" && !inAChange);
  });
}

/** @param {Sale} sale @param {Item} item */
function stockOf(sale, { obtainable, availability }) {
  const t = texts();
  if (obtainable) return t.left(obtainable);
  // The next phase may bring stock.
  return availability === "sold_out" && sale.next_phase ? t.noneNow : t.availability[availability];
}

/**
 * What to say of an item whose stock would look better without the buyer's own hold.
 * @param {Sale} sale @param {Item} item @param {Reservation} held
 */
function stockInAChange(sale, { id, availability, available }, held) {
  if (haveItem([held], id)) return texts().yours;
  const sharesAQuota = sale.quotas?.some(({ items }) => items.includes(id) && items.includes(held.lines[0].item));
  return sharesAQuota && availability === "all_held" && available !== 0 ? texts().maySwap : "";
}

/** @param {Sale} sale @param {boolean} isFixed */
function renderQuantity(sale, isFixed) {
  const { quantity, price } = chosenLine(sale);
  const most = allowance(sale, chosenItem(sale));
  const hasChoice = Boolean(state.session) && Math.max(most, quantity) > 1;
  show("amount", hasChoice || holdToChange(sale));
  show("stepper", hasChoice);
  write("quantity", String(quantity));
  write("choice-total", money(price * quantity, sale));
  element("fewer").ariaLabel = texts().fewer;
  element("more").ariaLabel = texts().more;
  enable("fewer", !isFixed && quantity > 1);
  enable("more", !isFixed && quantity < most);
}

/** @param {Sale} sale @param {boolean} isOffered */
function renderAccessCode(sale, isOffered) {
  const sent = isOffered && unanswered(sale);
  show("access", isOffered && state.asksForCode);
  show("have-code", isOffered && !state.asksForCode);
  enable("have-code", !sent);
  field("access-code").readOnly = Boolean(sent);
  if (sent) field("access-code").value = sent.access_code ?? "";
}

/** @param {Sale} sale @returns {Offer} */
function offer(sale) {
  const t = texts();
  const item = chosenItem(sale);
  const { id, availability, obtainable = Infinity } = item;
  const now = saleState(sale);
  if (now !== "open" && !isTakingEntries(sale)) return [t.states[now], false];
  if (availability === "off_sale") return [t.availability.off_sale, false];
  const hopeless = whyOutOfReach(sale, chosenLine(sale));
  if (hopeless === "soldOut") return [t.availability.sold_out, false];
  if (haveItem(waitingEntries(), id)) return [t.inLine, false];
  if (allowance(sale, item) < 1) return [t.atTheLimit, false];
  if (hopeless) return [t.tooFew, false];
  if (isTakingEntries(sale)) return [t.enterDraw, true];
  const fits = isStatusBehind(sale) || (availability === "available" && obtainable >= chosenLine(sale).quantity);
  // Units of an item that others wait for go to them first.
  const isAtHand = fits && !sale.line?.queued?.includes(id);
  if ((isAtHand || sale.line) && mayHavePaid()) return [t.notPaid, true];
  if (isAtHand) return [sale.checkout === "instant" ? t.claim : t.buy, true];
  if (sale.line) return [t.joinLine, true];
  return [availability === "available" ? t.tooFew : stockOf(sale, item), false];
}

/**
 * Only the node can tell what fits once the held units are back, so an item that is all held may be asked for.
 * @param {Sale} sale @param {Reservation} held @returns {Offer}
 */
function changeOffer(sale, held) {
  const t = texts();
  const item = chosenItem(sale);
  const line = chosenLine(sale);
  if (isExactly(held, line)) return [t.unchanged, false];
  if (saleState(sale) !== "open") return [t.noChangeNow, false];
  if (allowance(sale, item) < 1) return [t.atTheLimit, false];
  const gains = !haveItem([held], item.id) || line.quantity > held.lines[0].quantity;
  const isGone = item.availability === "sold_out" || item.availability === "off_sale";
  return gains && isGone ? [stockOf(sale, item), false] : [t.confirmChange, true];
}
