// What an order's payments and refunds add up to. An order from a list and a current reservation are read alike.

import { badge, box, el } from "./dom.js";
import { formatPayment } from "./money.js";

/** @import { Currency, Schemas } from "../types" */
/** @typedef {Omit<Schemas["Reservation"], "seq">} AnyOrder */
/** @typedef {Schemas["RejectedPayment"]} Rejected */

/**
 * Leaves out the repayments of rejected payments, whose money the order never received.
 * @param {AnyOrder} order
 */
export const ownRefunds = ({ refunds }) => refunds.filter(({ payment_ref }) => !payment_ref);

/** @param {AnyOrder} order */
export const moneyRefunded = (order) => ownRefunds(order).reduce((sum, { amount }) => sum + amount, 0);

/** @type {(order: AnyOrder, item: string) => number} */
export const unitsRefunded = (order, item) =>
  order.refunds.flatMap(({ lines }) => lines).reduce((sum, line) => sum + (line.item === item ? line.quantity : 0), 0);

/**
 * The status alone would make an order look whole when some of it has gone back, or when money is still owed.
 * @param {AnyOrder} order
 */
export function orderBadges(order) {
  const isPartlyRefunded = order.status === "confirmed" && ownRefunds(order).length > 0;
  const names = [
    isPartlyRefunded ? "partly_refunded" : order.status,
    order.status === "held" && order.part_payments.length ? "part_paid" : "",
    order.rejected_payments.some(({ repaid }) => !repaid) ? "refund_owed" : "",
  ];
  return box("badges", ...names.filter(Boolean).map(badge));
}

/** @type {(payment: Rejected, unit: Currency) => string} */
export const formatRejected = ({ amount, currency }, unit) =>
  typeof amount === "number" ? formatPayment(amount, currency, unit) : "Amount not reported";

/** @param {Rejected} payment */
export const whyRejected = ({ cause }) => el("small", {}, `rejected: ${cause.replaceAll("_", " ")}`);
