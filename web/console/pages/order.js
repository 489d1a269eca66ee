// One order as it is now: its units and codes, its money, its deadlines and its own events.

import { openActivityEvenIfDamaged } from "../parts/activity.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { badge, box, buyerLink, card, el, facts, note, rowButton, withQuery } from "../parts/dom.js";
import { eventTable, formatLines } from "../parts/events.js";
import { download } from "../parts/files.js";
import { form, submit } from "../parts/form.js";
import { refresher } from "../parts/list.js";
import { formatCount, formatMoney } from "../parts/money.js";
import { formatRejected, moneyRefunded, orderBadges, unitsRefunded, whyRejected } from "../parts/order-state.js";
import { Problem } from "../parts/problem.js";
import { table } from "../parts/table.js";
import { formatInstant, formatTime } from "../parts/time.js";
import { askToMarkRepaid, askToRefund, askToRelease, isRefundable, mayChangeOrders } from "./order-actions.js";

/** @import { Child } from "../parts/dom.js" */
/** @import { AnyOrder, Rejected } from "../parts/order-state.js" */
/** @import { Column } from "../parts/table.js" */
/** @import { Currency, LogEvent, Order, Schemas, Status, View } from "../types" */
/** @typedef {LogEvent & {data: {expires_at?: string, grace_seconds?: number, refund_ref?: string}}} OrderEvent */

/** @param {View} view */
export async function showOrder(view) {
  const { root, signal } = view;
  const { status } = await openActivityEvenIfDamaged(view, "Orders");
  const title = el("h2", { tabIndex: -1 }, "Order ", el("code", {}, view.order));
  const actions = box("actions");
  const body = box("stack");
  const fresh = refresher(load, signal);
  let loads = 0;

  /**
   * The page is read again even after a cancelled dialog, since a try whose reply was lost may have gone through.
   * @type {(text: string, question: () => Promise<unknown>) => HTMLElement}
   */
  const action = (text, question) =>
    rowButton(text, async () => {
      await question();
      await fresh.refresh();
      title.focus({ preventScroll: true });
    });

  async function load() {
    const turn = ++loads;
    const { order, unit, events } = await (status ? readCurrent(view, status) : readListed(view));
    if (turn !== loads) return;
    const mayAct = Boolean(status) && mayChangeOrders(view);
    actions.replaceChildren(
      ...(mayAct && isRefundable(order) ? [action("Refund", () => askToRefund(view, order, unit))] : []),
      ...(mayAct && order.status === "held" ? [action("Release", () => askToRelease(view, order))] : []),
    );
    /** @param {Rejected} payment */
    const repay = (payment) => (mayAct ? action("Mark repaid", () => askToMarkRepaid(view, order, payment, unit)) : "");
    body.replaceChildren(
      box("pair", summaryCard(order, unit), deadlinesCard(order, events)),
      unitsCard(order, unit),
      paymentsCard(order, unit, events, repay),
      refundsCard(order, unit, events),
      ...(status ? [eventsCard(events, status), receiptCard(view)] : []),
    );
  }

  await fresh.reload();
  root.append(box("bar", box("title", title, actions), fresh.node), body);
}

/** @type {(view: View, status: Status) => Promise<{order: AnyOrder, unit: Currency, events: OrderEvent[]}>} */
async function readCurrent({ activity, order: id, signal }, unit) {
  /** @type {Schemas["Reservation"]} */
  const order = await call(`activities/${activity}/reservations/${id}`, { signal });
  const events = [];
  // One request searches only part of a long log.
  for (let after = 0; after < order.seq;) {
    const query = { reservation: id, after, limit: 1000 };
    const page = await call(`activities/${activity}/events`, { query, signal, patienceMs: LONG_PATIENCE_MS });
    events.push(...page.events);
    after = page.next_after ?? Infinity;
  }
  return { order, unit, events };
}

/**
 * The list of orders is kept apart from the log, so it still has an order whose activity cannot be loaded.
 * @type {(view: View) => ReturnType<typeof readCurrent>}
 */
async function readListed({ activity, order: reservation, signal }) {
  /** @type {{orders: Order[]}} */
  const { orders } = await call("orders", { query: { activity, reservation }, signal });
  if (!orders.length) throw new Problem({ code: "not_found", detail: "The list of orders has none with this id." });
  return { order: orders[0], unit: orders[0], events: [] };
}

/** @type {(title: string, columns: Column[], rows: Child[][], empty?: string) => HTMLElement} */
function tableCard(title, columns, rows, empty = "") {
  const { node, fill } = table(columns);
  fill(rows);
  return card(title, rows.length ? node : note(empty));
}

/** @param {OrderEvent | undefined} event */
const timeOf = (event) => (event ? formatTime(event.at) : "");

/** @type {(order: AnyOrder, unit: Currency) => HTMLElement} */
function summaryCard(order, unit) {
  const refunded = moneyRefunded(order);
  const money = (/** @type {number} */ amount) => formatMoney(amount, unit);
  const metadata = Object.entries(order.metadata ?? {}).map(([name, value]) => el("p", {}, `${name}: ${value}`));
  return card(
    "Summary",
    facts({
      Status: orderBadges(order),
      Buyer: buyerLink(order.activity, order.buyer),
      ...(order.phase && { Phase: order.phase }),
      Total: money(order.total),
      ...(order.discount && { Discount: money(order.discount) }),
      Received: money(order.received),
      ...(refunded && { Refunded: money(refunded), Kept: el("strong", {}, money(order.received - refunded)) }),
      ...(metadata.length && { Metadata: box("", ...metadata) }),
    }),
  );
}

/** @type {(order: AnyOrder, events: OrderEvent[]) => HTMLElement} */
function deadlinesCard(order, events) {
  const deadlines = events.flatMap(({ data }) => data.expires_at ?? []);
  const earlier = [...new Set(deadlines)].filter((time) => Date.parse(time) < Date.parse(order.expires_at));
  const graceMs = 1000 * (events.find(({ type }) => type === "reserved")?.data.grace_seconds ?? 0);
  const endings = { expired: "Expired", released: "Released", reinstated: "Reinstated", confirmed: "Paid" };
  const ended = Object.entries(endings).map(([type, name]) => [name, timeOf(events.find((it) => it.type === type))]);
  return card(
    "Deadlines",
    facts({
      "Held from": formatTime(order.created_at),
      ...(earlier.length && { "Extended from": box("", ...earlier.map((time) => el("p", {}, formatTime(time)))) }),
      "Pay by": formatTime(order.expires_at),
      ...(graceMs && { "Grace until": formatTime(Date.parse(order.expires_at) + graceMs) }),
      ...Object.fromEntries(ended.filter(([, time]) => time)),
    }),
  );
}

/** @type {(order: AnyOrder, unit: Currency) => HTMLElement} */
function unitsCard(order, unit) {
  /** @param {Schemas["Line"]} line */
  function codesOf({ codes = [], void_codes }) {
    const voided = new Set(void_codes);
    const shown = (/** @type {string} */ code) =>
      voided.has(code)
        ? box("", el("del", {}, el("code", {}, code)), " ", badge("void"))
        : box("", el("code", {}, code));
    return box("", ...codes.map(shown));
  }

  const hasCodes = order.lines.some(({ codes }) => codes?.length);
  /** @type {Column[]} */
  const columns = [
    ["Item", "wide"],
    ["Price", "number"],
    ["Units", "number"],
    ["Refunded", "number"],
  ];
  const rows = order.lines.map((line) => [
    line.item,
    formatMoney(line.price, unit),
    formatCount(line.quantity),
    formatCount(unitsRefunded(order, line.item)),
    ...(hasCodes ? [codesOf(line)] : []),
  ]);
  return tableCard("Units", hasCodes ? [...columns, ["Codes", "wide codes"]] : columns, rows);
}

/** @type {(order: AnyOrder, unit: Currency, events: OrderEvent[], repay: (payment: Rejected) => Child) => Node} */
function paymentsCard(order, unit, events, repay) {
  const arrival = (/** @type {string} */ ref) => timeOf(events.find(({ data }) => data.payment_ref === ref));
  const inParts = order.part_payments.reduce((sum, { amount }) => sum + amount, 0);
  const accepted = [
    ...order.part_payments.map((part) => ({ ...part, state: "part_paid" })),
    ...(order.payment_ref
      ? [{ payment_ref: order.payment_ref, amount: order.received - inParts, state: "accepted" }]
      : []),
  ];
  const rows = [
    ...accepted.map((it) => [it.payment_ref, arrival(it.payment_ref), badge(it.state), formatMoney(it.amount, unit)]),
    ...order.rejected_payments.map((it) => [
      it.payment_ref,
      arrival(it.payment_ref),
      box("badges", badge(it.repaid ? "repaid" : "refund_owed"), whyRejected(it), it.repaid ? "" : repay(it)),
      formatRejected(it, unit),
    ]),
  ];
  return tableCard("Payments", [["Ref", "wide"], ["Time", "quiet"], "State", ["Amount", "number"]], rows, "None.");
}

/** @type {(order: AnyOrder, unit: Currency, events: OrderEvent[]) => HTMLElement} */
function refundsCard(order, unit, events) {
  const rows = order.refunds.map(({ refund_ref, lines, restock, amount, payment_ref }) => {
    const repaid = order.rejected_payments.find((payment) => payment.payment_ref === payment_ref);
    const units = `${formatLines(lines)}, ${restock ? "put on sale again" : "taken out of the stock"}`;
    return [
      refund_ref,
      timeOf(events.find(({ data }) => data.refund_ref === refund_ref)),
      payment_ref ? `The rejected payment ${payment_ref}` : lines.length ? units : "Money only",
      repaid ? formatRejected({ ...repaid, amount }, unit) : formatMoney(amount, unit),
    ];
  });
  return tableCard("Refunds", [["Ref", "wide"], ["Time", "quiet"], "For", ["Amount", "number"]], rows, "None.");
}

/** @type {(events: OrderEvent[], status: Status) => HTMLElement} */
function eventsCard(events, status) {
  const list = eventTable(formatInstant);
  list.show(events, status);
  return card("Events", list.node);
}

/** @param {View} view */
function receiptCard({ activity, order, signal }) {
  const path = `activities/${activity}/reservations/${order}/receipt`;
  const saveReceipt = () => download(path, { type: "text/plain", name: `${order}.tlog-proof`, signal });
  const about = note(
    "It proves that the order's latest event is in the signed log, and names the buyer. Anyone who has it can ",
    el("a", { href: withQuery("verify", { activity }) }, "check it"),
    ".",
  );
  return card("Receipt", form("bar", saveReceipt, about, submit("Download the receipt", "")));
}
