// The dialogs that change an order: refund, release and "mark repaid". A refund takes effect once for each ref, so a
// dialog keeps its ref from the moment that a try may have gone through.

import { ask } from "../parts/dialog.js";
import { box } from "../parts/dom.js";
import { field, input } from "../parts/form.js";
import { formatCount, formatMoney, parsePrice } from "../parts/money.js";
import { formatRejected, moneyRefunded, unitsRefunded } from "../parts/order-state.js";
import { Problem, hasCode, invalid } from "../parts/problem.js";

/** @import { call } from "../parts/api.js" */
/** @import { AnyOrder, Rejected } from "../parts/order-state.js" */
/** @import { Currency, View } from "../types" */

const MOVES_NO_MONEY = "Doorbuster moves no money: pay it back at your provider, and record it here.";

/** @param {View} view */
export const mayChangeOrders = ({ caller }) => ["admin", "shop"].includes(caller.role);

/** @param {AnyOrder} order */
const pathOf = ({ activity, id }) => `activities/${activity}/reservations/${id}`;

/** @param {AnyOrder} order */
function leftToRefund(order) {
  const lines = order.lines.map((line) => ({ ...line, quantity: line.quantity - unitsRefunded(order, line.item) }));
  return { lines: lines.filter(({ quantity }) => quantity > 0), money: order.received - moneyRefunded(order) };
}

/** @param {AnyOrder} order */
export function isRefundable(order) {
  const { lines, money } = leftToRefund(order);
  return ["confirmed", "refunded"].includes(order.status) && (lines.length > 0 || money > 0);
}

/**
 * The field for a refund's ref, and the call that records the refund under it.
 * @param {View} view
 * @param {AnyOrder} order
 */
function refundRef({ signal }, order) {
  const control = input("refund_ref");
  const madeUp = `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;
  return {
    node: field("Refund ref", control, "Your provider's id for the refund, for reconciling. Empty: one is made up."),
    /** @type {(sendChange: typeof call, body: object) => Promise<AnyOrder>} */
    async send(sendChange, body) {
      const ref = control.value.trim() || madeUp;
      // The node would take it for a repeat, and answer as if it had just been done.
      if (order.refunds.some(({ refund_ref }) => refund_ref === ref)) {
        throw invalid("refund_ref", "An earlier refund of this order has this ref.");
      }
      try {
        return await sendChange(`${pathOf(order)}/refund`, { body: { ...body, refund_ref: ref }, signal });
      } catch (error) {
        if (hasCode(error, "unreachable") || hasCode(error, "unavailable")) {
          Object.assign(control, { value: ref, readOnly: true });
        }
        throw inDialogWords(error);
      }
    },
  };
}

/** @param {unknown} error */
function inDialogWords(error) {
  if (!(error instanceof Problem)) return error;
  if (error.field === "restock") return invalid("restock", error.message.replace("must be false", "Leave this off"));
  const isStale = error.code === "over_refund" || /^(lines|payment_ref)/.test(error.field ?? "");
  const detail = "Another refund has been recorded since this page was loaded. Cancel, and look at the order again.";
  return isStale ? new Problem({ code: error.code, detail }) : error;
}

/** @type {(view: View, order: AnyOrder, unit: Currency) => Promise<AnyOrder | undefined>} */
export function askToRefund(view, order, unit) {
  const left = leftToRefund(order);
  const counts = left.lines.map(({ item, quantity }) =>
    input(`units:${item}`, { type: "number", required: true, min: "0", max: `${quantity}`, value: `${quantity}` }),
  );
  const restock = input("restock", { type: "checkbox" });
  const amount = input("amount", { inputMode: "decimal" });
  const amountHint = new Text();
  const ref = refundRef(view, order);

  const chosen = () => left.lines.map((line, index) => ({ ...line, quantity: counts[index].valueAsNumber || 0 }));

  /** The last units take all the money that is left with them, such as what was paid for shipping. */
  function usualAmount() {
    const lines = chosen();
    if (lines.every(({ quantity }, index) => quantity === left.lines[index].quantity)) return left.money;
    const value = lines.reduce((sum, { quantity, price }) => sum + quantity * price, 0);
    // Each unit bears its share of a discount.
    return Math.min(left.money, order.discount ? Math.round(value * (1 - order.discount / order.total)) : value);
  }

  function showUsualAmount() {
    const isValid = counts.every(({ validity }) => validity.valid);
    amountHint.data = `In ${unit.currency}.${isValid ? ` Empty: ${formatMoney(usualAmount(), unit)}.` : ""}`;
  }

  function read() {
    const lines = chosen().flatMap(({ item, quantity }) => (quantity ? [{ item, quantity }] : []));
    const money = amount.value.trim() ? parsePrice(amount.value, unit, "amount") : usualAmount();
    if (money > left.money) throw invalid("amount", `Only ${formatMoney(left.money, unit)} is left to refund.`);
    if (!money && !lines.length) throw invalid("amount", "Give an amount, or some units to refund.");
    return { lines, amount: money, restock: restock.checked };
  }

  for (const count of counts) count.oninput = showUsualAmount;
  showUsualAmount();
  const units = left.lines.map(({ item, quantity }, index) =>
    field(`Units of ${item}`, counts[index], `From 0 to ${formatCount(quantity)}.`),
  );
  const unitFields = [
    box("fields", ...units),
    field("Put the units on sale again", restock, "Otherwise they leave the stock. Their codes are void either way."),
  ];
  return ask(view.root, {
    title: "Refund this order",
    action: "Record the refund",
    effect: `${MOVES_NO_MONEY} It cannot be undone.`,
    isRisky: true,
    fields: [...(units.length ? unitFields : []), field("Amount", amount, amountHint), ref.node],
    needsReason: true,
    send: (sendChange, reason) => ref.send(sendChange, { ...read(), reason }),
  });
}

/** @type {(view: View, order: AnyOrder, payment: Rejected, unit: Currency) => Promise<AnyOrder | undefined>} */
export function askToMarkRepaid(view, order, payment, unit) {
  const ref = refundRef(view, order);
  const { payment_ref } = payment;
  return ask(view.root, {
    title: "Mark this payment as repaid",
    action: "It is repaid",
    effect: `${formatRejected(payment, unit)} · ${payment_ref} · from ${order.buyer}. ${MOVES_NO_MONEY}`,
    fields: [ref.node],
    send: (sendChange) => ref.send(sendChange, { payment_ref }),
  });
}

/** @type {(view: View, order: AnyOrder) => Promise<AnyOrder | undefined>} */
export const askToRelease = ({ root, signal }, order) =>
  ask(root, {
    title: "Release this hold",
    action: "Release the hold",
    effect: "Its units go back on sale. Any payment for it, made already or later, must then be repaid.",
    isRisky: true,
    needsReason: true,
    send: (sendChange, reason) => sendChange(`${pathOf(order)}/release`, { body: { reason }, signal }),
  });
