// The plan for a sale like an earlier one. Its settings have what phases and refunds made of prices and stock, so those
// come from its log instead.

import { call } from "../parts/api.js";
import { eventsOfTypes } from "../parts/events.js";
import { time } from "./kinds.js";
import { planOf, planWith } from "./plan.js";
import { SALE_RULES } from "./rules.js";

/** @import { Plan, Values } from "./plan.js" */
/** @import { Rule } from "./rules.js" */

/** @type {(activity: string, signal: AbortSignal) => Promise<Plan>} */
export async function copyOf(activity, signal) {
  const plan = planOf(await call(`activities/${encodeURIComponent(activity)}/settings`, { signal }));
  /** @type {Map<string, number>} */
  const stock = new Map();
  /** @type {Map<string, number>} */
  const prices = new Map();
  const repriced = new Set();
  const types = ["created", "edited", "stock_adjusted", "phase_began"];
  for await (const { type, data } of eventsOfTypes(plan.sale.id, types, { signal })) {
    for (const item of data.items ?? []) {
      if (!stock.has(item.id)) stock.set(item.id, item.stock);
      if (!repriced.has(item.id)) prices.set(item.id, item.price);
    }
    for (const { item } of data.prices ?? []) repriced.add(item);
    if (type === "stock_adjusted" && data.item) stock.set(data.item, (stock.get(data.item) ?? 0) + (data.change ?? 0));
  }
  for (const item of plan.items) {
    item.stock = item.codes === "imported" ? 0 : Math.max(stock.get(item.id) ?? 0, 0);
    item.price = prices.get(item.id);
  }
  return { ...plan, sale: { ...plan.sale, id: null } };
}

/**
 * Moves the opening to `opens`, and every other time with it. It counts on the clock's face, so that a phase at 10:00
 * stays at 10:00 across a change to summer time.
 * @type {(texts: Plan, opens: string) => Plan}
 */
export function moveTimes(texts, opens) {
  const onTheClock = (/** @type {string} */ text) => Date.parse(`${text}Z`);
  const by = onTheClock(opens) - onTheClock(texts.sale.opens_at || texts.phases[0]?.starts_at || opens);
  /** @type {(rules: Rule[], row: Values) => Values} */
  function move(rules, row) {
    const times = rules.filter(({ name, kind }) => kind === time && row[name]).map(({ name }) => name);
    const moved = times.map((name) => [name, new Date(onTheClock(row[name]) + by).toISOString().slice(0, 19)]);
    return { ...row, ...Object.fromEntries(moved) };
  }
  const sale = { ...move(SALE_RULES, texts.sale), opens_at: opens };
  return planWith(sale, ({ name, rules }) => texts[name].map((row) => move(rules, row)));
}
