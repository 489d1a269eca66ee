// The differences between two plans: in words, as the patch that makes them, and laid over what others have changed.

import { el } from "../parts/dom.js";
import { table } from "../parts/table.js";
import { nest, unitOf } from "./plan.js";
import { LISTS, SALE_RULES, showValue } from "./rules.js";

/** @import { Plan, Values } from "./plan.js" */
/** @import { List, Rule } from "./rules.js" */
/** @import { Currency } from "../types" */

/**
 * Of one `rule` of the sale, or of the row `id` of a `list`. With no rule, the whole row has come or gone.
 * @typedef {{list?: List, id?: string, rule?: Rule, from: any, to: any}} Difference
 */

/** The order of a list's or a map's entries means nothing in any setting. @param {unknown} value */
function canonical(value) {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  return JSON.stringify(Array.isArray(value) ? value.toSorted() : Object.entries(value).sort());
}

/** @type {(one: unknown, other: unknown) => boolean} */
export const isSame = (one, other) => canonical(one) === canonical(other);

/** @param {Values[]} rows */
const byId = (rows) => new Map(rows.map((row) => [row.id, row]));

/**
 * Leaves out what no edit can change, such as an item's stock, which phases and adjustments move.
 * @type {(rules: Rule[], from: Values, to: Values) => Difference[]}
 */
const changedRules = (rules, from, to) =>
  rules
    .filter(({ name, isFixed }) => !isFixed && !isSame(from[name], to[name]))
    .map((rule) => ({ rule, from: from[rule.name], to: to[rule.name] }));

/** @type {(before: Plan, after: Plan) => Difference[]} */
export function differences(before, after) {
  const inLists = LISTS.flatMap((list) => {
    const [old, wanted] = [byId(before[list.name]), byId(after[list.name])];
    return [...new Set([...wanted.keys(), ...old.keys()])].flatMap((id) => {
      const [from, to] = [old.get(id) ?? null, wanted.get(id) ?? null];
      return (from && to ? changedRules(list.rules, from, to) : [{ from, to }]).map((it) => ({ list, id, ...it }));
    });
  });
  return [...changedRules(SALE_RULES, before.sale, after.sale), ...inLists];
}

/**
 * Names only what differs, so that the node leaves the rest as it finds it.
 * @param {Difference[]} found
 */
export function patchOf(found) {
  const patch = nest(
    Object.fromEntries(found.flatMap(({ list, rule, to }) => (!list && rule ? [[rule.name, to]] : []))),
  );
  for (const list of LISTS) {
    const rows = new Map();
    for (const { id, rule, to } of found.filter((it) => it.list === list)) {
      rows.set(id, { id, ...rows.get(id), ...(rule ? { [rule.name]: to } : (to ?? { remove: true })) });
    }
    if (rows.size) patch[list.name] = [...rows.values()];
  }
  return patch;
}

/**
 * Makes an admin's changes to the plan as it is now. `clashes` are the changes that were made meanwhile to the same
 * settings, which the admin's would replace.
 * @type {(mine: Difference[], base: Plan, current: Plan) => {merged: Plan, clashes: Difference[]}}
 */
export function rebase(mine, base, current) {
  const merged = structuredClone(current);
  for (const { list, id, rule, to } of mine) {
    const rows = list ? merged[list.name] : [merged.sale];
    const index = list ? rows.findIndex((row) => row.id === id) : 0;
    if (rule && index >= 0) rows[index][rule.name] = to;
    else if (!rule) rows.splice(index < 0 ? rows.length : index, 1, ...(to ? [to] : []));
  }
  const toMake = differences(current, merged);
  /** @type {(one: Difference, other: Difference) => boolean} */
  const overlap = (one, other) =>
    one.list === other.list && one.id === other.id && (!one.rule || !other.rule || one.rule === other.rule);
  /** An edit of a row that has gone cannot be made at all. @param {Difference} theirs */
  const isInTheWay = (theirs) =>
    toMake.some((it) => overlap(it, theirs)) ||
    (!theirs.rule && !theirs.to && mine.some((it) => it.rule && overlap(it, theirs)));
  return { merged, clashes: differences(base, current).filter(isInTheWay) };
}

/** @type {(list: List, row: Values, unit: Currency) => string} */
export const showRow = ({ rules }, row, unit) =>
  rules
    .filter(({ name, initial = null }) => row[name] !== row.id && row[name] !== initial)
    .map((rule) => `${rule.label}: ${showValue(rule, row[rule.name], unit)}`)
    .join(" · ");

/** @type {(difference: Difference, before: Plan, after: Plan) => [setting: string, from: string, to: string]} */
export function inWords({ list, id, rule, from, to }, before, after) {
  /** @type {(value: any, plan: Plan) => string} */
  function show(value, plan) {
    if (rule) return showValue(rule, value, unitOf(plan));
    return list && value ? showRow(list, value, unitOf(plan)) : "Not there";
  }
  const setting = [list && `${list.noun} ${id}`, rule?.label].filter(Boolean).join(": ");
  return [setting, show(from, before), show(to, after)];
}

/** @type {(found: Difference[], before: Plan, after: Plan) => HTMLElement} */
export function differenceTable(found, before, after) {
  const { node, fill } = table([
    ["Setting", "wide"],
    ["From", "labelled"],
    ["To", "labelled"],
  ]);
  const rows = found.map((it) => inWords(it, before, after));
  fill(rows.map(([setting, from, to]) => [setting, from, el("strong", {}, to)]));
  return node;
}
