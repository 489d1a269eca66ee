// Lists of orders: one activity's, with their files for finance, and those with a payment that must go back.

import { openActivityEvenIfDamaged } from "../parts/activity.js";
import { call } from "../parts/api.js";
import { activityLink, box, buyerLink, card, el, heading, note, orderLink, rowButton } from "../parts/dom.js";
import { formatLines } from "../parts/events.js";
import { download } from "../parts/files.js";
import { field, form, input, select, submit } from "../parts/form.js";
import { pagedTable } from "../parts/list.js";
import { formatMoney } from "../parts/money.js";
import { formatRejected, moneyRefunded, orderBadges, unitsRefunded, whyRejected } from "../parts/order-state.js";
import { Problem } from "../parts/problem.js";
import { ZONE, formatTime } from "../parts/time.js";
import { askToMarkRepaid, mayChangeOrders } from "./order-actions.js";

/** @import { Query } from "../parts/dom.js" */
/** @import { Column } from "../parts/table.js" */
/** @import { Order, Schemas, View } from "../types" */

export const TRAILING = "In a rush, orders trail the sale, and catch up after it.";

const STATUSES = ["held", "confirmed", "expired", "released", "refunded"];
const FILE_TYPES = { xlsx: "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", csv: "text/csv" };

/** @param {Order} order */
const who = ({ activity, buyer, id }) => box("", buyerLink(activity, buyer), box("", orderLink(activity, id)));

/** @param {Order} order */
function items(order) {
  const back = order.lines
    .map(({ item }) => ({ item, quantity: unitsRefunded(order, item) }))
    .filter((it) => it.quantity);
  const refunded = back.length ? `refunded: ${formatLines(back)}` : "";
  return box("", activityLink(order.activity), note(formatLines(order.lines)), note(refunded));
}

/** @param {Order} order */
function payments(order) {
  const parts = order.part_payments.map((it) => note(`${it.payment_ref} (part: ${formatMoney(it.amount, order)})`));
  const rejected = order.rejected_payments.map((it) =>
    note(`${it.payment_ref} (${it.repaid ? "repaid" : "to repay"})`),
  );
  return box("", order.payment_ref ?? "", ...parts, ...rejected);
}

/** How every list shows an order. */
export const ORDER_ROWS = {
  /** @type {Column[]} */
  columns: [
    ["Buyer and order", "wide"],
    "Status",
    "Items",
    "Made",
    "Payment",
    ["Total", "number"],
    ["Received", "number"],
    ["Refunded", "number"],
  ],
  /** @param {Order} order */
  row: (order) => [
    who(order),
    orderBadges(order),
    items(order),
    formatTime(order.created_at),
    payments(order),
    formatMoney(order.total, order),
    formatMoney(order.received, order),
    moneyRefunded(order) ? formatMoney(moneyRefunded(order), order) : "",
  ],
};

/** @type {(query: Query, signal: AbortSignal) => Promise<{entries: Order[], next: string | null}>} */
async function fetchOrders(query, signal) {
  const page = await call("orders", { query, signal });
  return { entries: page.orders, next: page.next_cursor };
}

function orderFilters() {
  const day = (/** @type {string} */ name) => input(name, { type: "date", min: "1970-01-01", max: "9999-12-31" });
  const from = day("from");
  const to = day("to");
  /** @type {(first: string, names: string[]) => [string, string][]} */
  const options = (first, names) => [
    ["", first],
    ...names.map((name) => /** @type {[string, string]} */ ([name, name])),
  ];
  const zones = [...new Set(["UTC", ZONE, ...Intl.supportedValuesOf("timeZone")])];
  return {
    fields: [
      field("Status", select("status", options("Any", STATUSES))),
      field("First day", from),
      field("Last day", to),
      field("Time zone", select("time_zone", options(`Yours (${ZONE})`, zones))),
    ],
    /**
     * A day that is half typed has no value, and would otherwise pass for no limit at all.
     * @param {Query} chosen
     */
    complete(chosen) {
      const refuse = (/** @type {string} */ detail) => new Problem({ code: "invalid", detail });
      if (!from.validity.valid || !to.validity.valid)
        throw refuse("Give each day in full, from 1970 on, or leave it empty.");
      if (to.value && to.value < from.value) throw refuse("The last day is before the first day.");
      return { ...chosen, time_zone: chosen.time_zone || ZONE };
    },
  };
}

/** @param {View} view */
export async function showOrders(view) {
  const { root, signal, activity } = view;
  const { status } = await openActivityEvenIfDamaged(view, "Orders");
  const filters = orderFilters();
  const list = await pagedTable({
    ...ORDER_ROWS,
    fetchPage: async (query) => fetchOrders(filters.complete(query), signal),
    query: { activity },
    filters: filters.fields,
    empty: "No orders yet.",
    signal,
  });

  /** @param {keyof typeof FILE_TYPES} extension */
  async function saveFile(extension) {
    const chosen = list.filter();
    const query = { activity, ...filters.complete(chosen) };
    // The file waits for every order so far. If the activity cannot be loaded, the list is all that there is.
    const { seq } = status ? await call(`activities/${activity}`, { signal }) : {};
    const parts = [
      activity,
      "orders",
      chosen.status,
      chosen.from && `from-${chosen.from}`,
      chosen.to && `to-${chosen.to}`,
    ];
    const name = `${parts.filter(Boolean).join("-")}.${extension}`;
    await download("orders", { type: FILE_TYPES[extension], name, query: { ...query, min_seq: seq }, signal });
  }

  const about = note(
    "A file has every order that matches the filter. An order's day is that of its payment, or else of its hold. ",
    "The days and the .xlsx's times are in the chosen zone. The CSV's times are in UTC.",
  );
  const files = box(
    "actions",
    form("", () => saveFile("xlsx"), submit("Download .xlsx")),
    form("", () => saveFile("csv"), submit("Download CSV", "")),
  );
  list.node.classList.add("orders");
  root.append(box("bar files", about, files), card("Orders", note(`Oldest first. ${TRAILING}`), list.node));
}

/** @param {View} view */
export async function showRefunds(view) {
  const { root, signal } = view;
  const about = "Payments that bought nothing. Each leaves this list when it is marked as repaid, here or by the shop.";
  const h1 = heading(root, { title: "Refunds owed", about });
  const told = el("p", { role: "status" });
  /** The list trails the log, and must not ask again for a payment that has just been marked here. */
  const marked = new Set();

  /** @param {Order} order */
  const owed = ({ id, rejected_payments }) =>
    rejected_payments.filter(({ repaid, payment_ref }) => !repaid && !marked.has(`${id} ${payment_ref}`));

  /** @type {(order: Order, payment: Schemas["RejectedPayment"]) => Promise<void>} */
  async function markRepaid(order, payment) {
    if (await askToMarkRepaid(view, order, payment, order)) {
      marked.add(`${order.id} ${payment.payment_ref}`);
      told.textContent = `${payment.payment_ref} is marked as repaid.`;
    }
    // A failure here shows in the banner, or at the next refresh.
    await list.reload().catch(() => {});
    h1.focus({ preventScroll: true });
  }

  /** @type {(order: Order, payment: Schemas["RejectedPayment"]) => HTMLElement} */
  function debt(order, payment) {
    const sum = el("strong", {}, formatRejected(payment, order));
    const mark = mayChangeOrders(view) ? rowButton("Mark repaid", () => markRepaid(order, payment)) : "";
    return box("bar", el("p", {}, sum, ` · ${payment.payment_ref} `, whyRejected(payment)), mark);
  }

  const list = await pagedTable({
    async fetchPage(query) {
      const { entries, next } = await fetchOrders(query, signal);
      return { entries: entries.filter((order) => owed(order).length), next };
    },
    query: { refund_due: "true" },
    columns: [
      ["Buyer and order", "wide"],
      "Activity",
      ["Order total", "number"],
      ["Payment to give back", "wide debts"],
    ],
    row: (/** @type {Order} */ order) => [
      who(order),
      activityLink(order.activity),
      formatMoney(order.total, order),
      box("stack", ...owed(order).map((payment) => debt(order, payment))),
    ],
    empty: box("", el("h2", {}, "No refunds are owed"), TRAILING),
    signal,
  });
  root.append(told, box("card", list.node));
}
