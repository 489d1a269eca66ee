// A plan is an activity's settings with one value for each rule, by the rule's name, and null where it is not set. Two
// plans can be compared rule by rule, whether they came from the API, from the log or from the form.

import { time } from "./kinds.js";
import { LISTS, SALE_RULES } from "./rules.js";

/** @import { List, Rule } from "./rules.js" */
/** @import { Currency, Settings } from "../types" */
/** @typedef {Record<string, any>} Values */
/** @typedef {{sale: Values} & Record<List["name"], Values[]>} Plan */

/** @type {(sale: Values, rows: (list: List) => Values[]) => Plan} */
export const planWith = (sale, rows) =>
  /** @type {Plan} */ ({ sale, ...Object.fromEntries(LISTS.map((list) => [list.name, rows(list)])) });

/** @type {(rules: Rule[], source: Values) => Values} */
export function valuesOf(rules, source) {
  /** @param {Rule} rule */
  function valueOf({ name, kind, initial = null }) {
    /** @type {any} */
    const value = name.split(".").reduce((within, part) => (within === null ? null : within?.[part]), source);
    if (value === undefined) return initial;
    if (value === null || (typeof value === "object" && !Object.keys(value).length)) return null;
    return kind === time ? new Date(value).toJSON() : value;
  }
  return Object.fromEntries(rules.map((rule) => [rule.name, valueOf(rule)]));
}

/** @param {Partial<Settings>} settings */
export const planOf = (settings) =>
  planWith(valuesOf(SALE_RULES, settings), ({ name, rules }) =>
    (settings[name] ?? []).map((it) => valuesOf(rules, it)),
  );

/** @param {Values} data Of a `created` or an `edited` event, which spells some settings in its own way. */
export function planOfEvent(data) {
  const items = data.items.map((/** @type {Values} */ item) => {
    const { off_sale, codes, metadata } = data.item_settings?.[item.id] ?? {};
    return { ...item, on_sale: !off_sale, codes, metadata };
  });
  const limits = data.limit_per_identity?.map((/** @type {Values} */ { kind, limit }) => [kind, limit]);
  return planOf({
    ...data,
    items,
    limit_per_identity: Object.fromEntries(limits ?? []),
    admission: data.draw ? "draw" : "race",
    beacon: data.draw ? Boolean(data.beacon) : null,
    randomness_source: data.draw?.randomness_source,
  });
}

/** @param {Plan} plan */
export const unitOf = ({ sale }) => /** @type {Currency} */ (sale);

/**
 * Gives some or all of a sale's values the API's shape.
 * @param {Values} sale
 */
export function nest(sale) {
  /** @type {Values} */
  const settings = {};
  for (const [path, value] of Object.entries(sale)) {
    const [name, limit, part] = path.split(".");
    if (!limit) {
      settings[name] = value;
      continue;
    }
    const limits = (settings[name] ??= {});
    const isOff = sale[`${name}.${limit}.per_second`] === null;
    limits[limit] = isOff ? null : { ...limits[limit], [part]: value };
  }
  return settings;
}

/** @param {Plan} plan */
export const settingsOf = ({ sale, ...lists }) => ({ ...nest(sale), ...lists });

/**
 * What a sale's times alone make of it at `now`.
 * @type {(plan: Plan, now: string) => "over" | "open" | "later"}
 */
export function standing({ sale, phases }, now) {
  const hasPassed = (/** @type {string | null} */ at) => at !== null && Date.parse(at) <= Date.parse(now);
  if (hasPassed(sale.closes_at) || (phases.length > 0 && hasPassed(phases[phases.length - 1].ends_at))) return "over";
  if (sale.opens_at !== null && !hasPassed(sale.opens_at)) return "later";
  const isInAPhase = phases.some(({ starts_at, ends_at }, index) => {
    return hasPassed(starts_at) && !hasPassed(ends_at ?? phases[index + 1]?.starts_at ?? null);
  });
  return isInAPhase || !phases.length ? "open" : "later";
}
