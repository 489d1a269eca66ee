// Orders: one activity's, those that a search finds, and those with a payment that must go back.

import { openActivity } from "../parts/activity.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { activityLink, badge, box, buyerLink, card, el, heading, note } from "../parts/dom.js";
import { formatLines } from "../parts/events.js";
import { form, submit } from "../parts/form.js";
import { pagedTable } from "../parts/list.js";
import { formatMoney, formatPayment } from "../parts/money.js";
import { formatTime } from "../parts/time.js";

/** @import { Order, View } from "../types" */

export const TRAILING = "In a rush, orders trail the sale, and catch up after it.";

/** @param {Order} order */
const who = ({ activity, buyer, id }) => box("", buyerLink(activity, buyer), note(el("code", {}, id)));

/** @param {Order} order */
function payments(order) {
  const parts = order.part_payments.map((it) => note(`${it.payment_ref} (part: ${formatMoney(it.amount, order)})`));
  const rejected = order.rejected_payments.map((it) => note(`${it.payment_ref} (rejected)`));
  return box("", order.payment_ref ?? "", ...parts, ...rejected);
}

/** @type {(query: Record<string, string>, signal: AbortSignal) => ReturnType<typeof pagedTable>} */
export const orderTable = (query, signal) =>
  pagedTable({
    path: "orders",
    query,
    columns: [
      ["Buyer and reservation", "wide"],
      "Status",
      "Items",
      "Made",
      "Payment",
      ["Total", "number"],
      ["Received", "number"],
    ],
    row: (/** @type {Order} */ order) => [
      who(order),
      badge(order.status),
      box("", activityLink(order.activity), note(formatLines(order.lines))),
      formatTime(order.created_at),
      payments(order),
      formatMoney(order.total, order),
      formatMoney(order.received, order),
    ],
    empty: "No orders yet.",
    signal,
  });

/** @param {View} view */
export async function showOrders(view) {
  const { root, signal, activity } = view;
  await openActivity(view, "Orders");

  async function download() {
    const { seq } = await call(`activities/${activity}`, { signal });
    // Nothing is offered for saving until the last byte is here, so a transfer that breaks leaves no file.
    const options = { headers: { Accept: "text/csv" }, patienceMs: LONG_PATIENCE_MS, signal };
    const href = URL.createObjectURL(await call("orders", { query: { activity, min_seq: seq }, ...options }));
    el("a", { href, download: `${activity}-orders.csv` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  }

  const { node } = await orderTable({ activity }, signal);
  root.append(form("bar", download, note(`Oldest first. ${TRAILING}`), submit("Download CSV")), card("Orders", node));
}

/** @param {View} view */
export async function showRefunds({ root, signal }) {
  const about = "Payments that bought nothing. Each leaves this list when the shop reports its refund.";
  heading(root, { title: "Refunds owed", about });
  /** @param {Order} order */
  const owed = (order) =>
    order.rejected_payments.filter(({ repaid }) => !repaid).map(({ payment_ref, amount, currency, cause }) => {
      const sum = typeof amount !== "number" ? "Amount not reported" : formatPayment(amount, currency, order);
      return el("p", {}, el("strong", {}, sum), ` · ${payment_ref} `, badge(cause));
    });
  const { node } = await pagedTable({
    path: "orders",
    query: { refund_due: "true" },
    columns: [["Buyer and reservation", "wide"], "Activity", "Payment to give back", ["Order total", "number"]],
    row: (/** @type {Order} */ order) => [
      who(order),
      activityLink(order.activity),
      box("", ...owed(order)),
      formatMoney(order.total, order),
    ],
    empty: box("", el("h2", {}, "No refunds are owed"), TRAILING),
    signal,
  });
  root.append(box("card", node));
}
