// The fields for all of an activity's settings. It turns what is typed into a plan, and leaves the rules to the node.

import { box, button, card, el, note, rowButton } from "../parts/dom.js";
import { field, timeField } from "../parts/form.js";
import { CURRENCIES } from "../parts/money.js";
import { invalid } from "../parts/problem.js";
import { isSame } from "./difference.js";
import { flag, time } from "./kinds.js";
import { planWith, unitOf, valuesOf } from "./plan.js";
import { LISTS, SALE_RULES, SECTIONS } from "./rules.js";

/** @import { Control } from "./kinds.js" */
/** @import { Plan, Values } from "./plan.js" */
/** @import { List, Rule } from "./rules.js" */
/** @import { Currency } from "../types" */

/** @type {(rule: Rule, value: unknown, unit: Currency) => string} */
const toText = ({ kind }, value, unit) => (value === null || value === undefined ? "" : kind.toText(value, unit));

/** @type {(rules: Rule[], values: Values, unit: Currency) => Values} */
const toTexts = (rules, values, unit) =>
  Object.fromEntries(rules.map((rule) => [rule.name, toText(rule, values[rule.name], unit)]));

/**
 * A plan as it would be typed. A row that the `base` has too is marked `exists`.
 * @type {(plan: Plan, base?: Plan) => Plan}
 */
export function textsOf(plan, base) {
  const unit = unitOf(plan);
  return planWith(toTexts(SALE_RULES, plan.sale, unit), ({ name, rules }) => {
    const known = new Set(base?.[name].map(({ id }) => id));
    return plan[name].map((row) => ({ ...toTexts(rules, row, unit), exists: known.has(row.id) }));
  });
}

/** @type {(rule: Rule, text: string) => {rule: Rule, control: Control, node: HTMLElement}} */
function ruleField(rule, text) {
  const control = rule.kind.control();
  Object.assign(control, rule.kind === flag ? { checked: text === "true" } : { value: text });
  control.name = rule.name;
  control.ariaRequired = rule.unset || rule.kind === flag ? null : "true";
  const ifEmpty = rule.unset && !(control instanceof HTMLSelectElement) ? `Empty: ${rule.unset}.` : "";
  const node =
    rule.kind === time
      ? timeField(rule.label, /** @type {HTMLInputElement} */ (control), `${ifEmpty} ${rule.hint ?? ""}`)
      : field(rule.label, control, [rule.hint, ifEmpty].filter(Boolean).join(" "));
  return { rule, control, node };
}

/**
 * The fields of the sale, or of one row.
 * @param {Rule[]} rules
 * @param {Values} texts
 * @param {boolean} exists
 */
function fieldGroup(rules, texts, exists) {
  const fields = rules.map((rule) => ruleField(rule, texts[rule.name] ?? ""));
  for (const { rule, control } of fields) if (exists && rule.isFixed) Object.assign(control, { readOnly: true });
  /** @param {(typeof fields)[0]} it */
  const textOf = ({ rule, control }) => (rule.kind === flag ? String(control.matches(":checked")) : control.value);

  /** @type {(it: (typeof fields)[0], base: Values, unit: Currency) => unknown} */
  function read(it, base, unit) {
    const { rule, control } = it;
    const text = textOf(it);
    // A browser gives a time that is half typed as empty, which would mean "at once" or "never".
    if (control.validity.badInput) throw invalid(control.name, "Give both the date and the time.");
    // A field cannot hold every value exactly, such as a time's milliseconds, so an untouched one is not read back.
    if (text && text === toText(rule, base[rule.name], unit)) return base[rule.name];
    if (text.trim()) return rule.kind.parse(text.trim(), unit, control.name);
    if (rule.unset) return null;
    throw invalid(control.name, "Fill this in.");
  }

  return {
    fields,
    exists,
    /** @param {Rule[]} wanted */
    nodes: (wanted) => fields.filter(({ rule }) => wanted.includes(rule)).map(({ node }) => node),
    texts: () => ({ ...Object.fromEntries(fields.map((it) => [it.rule.name, textOf(it)])), exists }),
    /** @type {(base: Values, unit: Currency) => Values} */
    read: (base, unit) => Object.fromEntries(fields.map((it) => [it.rule.name, read(it, base, unit)])),
  };
}

/**
 * @param {List} list
 * @param {Values[]} texts
 * @param {Values[]} base
 * @param {(row: Values) => boolean} isFrozen
 */
function rowEditor({ name, title, noun, about, rules }, texts, base, isFrozen) {
  const baseById = new Map(base.map((row) => [row.id, row]));
  const holder = box("stack");
  /** @type {(ReturnType<typeof fieldGroup> & {node: HTMLElement})[]} */
  let rows = [];

  /** Gives each field the name by which the node would refuse it. */
  function renumber() {
    rows.forEach(({ node, fields }, index) => {
      node.ariaLabel = `${noun} ${index + 1}`;
      for (const { rule, control } of fields) control.name = `${name}[${index}].${rule.name}`;
    });
  }

  /** @param {HTMLElement} focused */
  function changed(focused) {
    renumber();
    focused.focus();
    holder.dispatchEvent(new Event("input", { bubbles: true }));
  }

  /** @param {Values} texts */
  function add(texts) {
    const group = fieldGroup(rules, texts, texts.exists);
    const hasBegun = texts.exists && isFrozen(baseById.get(texts.id) ?? {});
    const node = el("fieldset", { className: `row is-${name}`, disabled: hasBegun });
    node.append(box("fields", ...group.nodes(rules.filter(({ isRare }) => !isRare))));
    const rare = group.nodes(rules.filter(({ isRare }) => isRare));
    if (rare.length) node.append(el("details", {}, el("summary", {}, "More"), box("fields", ...rare)));
    const remove = rowButton("Remove", () => {
      rows = rows.filter((row) => row.node !== node);
      node.remove();
      changed(more);
    });
    if (hasBegun) node.append(note("It has begun, so it cannot be changed."));
    else if (!texts.exists || name !== "items") node.append(remove);
    rows.push({ ...group, node });
    holder.append(node);
    return group.fields[0].control;
  }

  /** @param {Currency} unit */
  function read(unit) {
    const seen = new Set();
    const all = rows.map((row) => {
      const { control } = row.fields[0];
      const values = row.read(baseById.get(control.value) ?? {}, unit);
      if (seen.has(values.id)) throw invalid(control.name, `${values.id} is given twice.`);
      seen.add(values.id);
      return { row, values: name === "items" ? { ...values, title: values.title ?? values.id } : values };
    });
    if (name === "phases") {
      // The node counts phases in the order of their starts when it refuses one.
      all.sort((one, other) => Date.parse(one.values.starts_at) - Date.parse(other.values.starts_at));
      if (all.some(({ row }, index) => row !== rows[index])) holder.append(...all.map(({ row }) => row.node));
      rows = all.map(({ row }) => row);
      renumber();
    }
    return all.map(({ values }) => values);
  }

  const blank = toTexts(rules, valuesOf(rules, {}), { currency: "" });
  const more = button(`Add ${name === "items" ? "an" : "a"} ${noun.toLowerCase()}`, () => changed(add(blank)));
  texts.forEach(add);
  renumber();
  const fixed =
    name === "items" && rows.some(({ exists }) => exists) ? " Adjust an item's stock on the Live page." : "";
  const node = card(title, note(about + fixed), holder, box("actions", more));
  return { node, read, texts: () => rows.map((row) => row.texts()) };
}

/**
 * Settles the values that follow from others as the node would, so that a preview shows what will be stored.
 * @type {(plan: Plan, base: Plan) => Plan}
 */
function complete(plan, base) {
  const { sale, phases } = plan;
  sale.title ??= sale.id;
  const opensWithAPhase = sale.opens_at === base.sale.opens_at && sale.opens_at === base.phases[0]?.starts_at;
  if (phases.length && (opensWithAPhase || sale.opens_at === null)) sale.opens_at = phases[0].starts_at;
  if (sale.admission === "race" && base.sale.admission === "draw") sale.beacon = sale.randomness_source = null;
  for (const burst of Object.keys(sale).filter((name) => name.endsWith(".burst"))) {
    const rate = sale[burst.replace(/burst$/, "per_second")];
    const isNew = sale[burst] !== null && sale[burst] !== base.sale[burst];
    if (rate === null && isNew) throw invalid(burst, "A burst needs a number of calls a second beside it.");
    sale[burst] = rate === null ? null : (sale[burst] ?? Math.ceil(rate));
  }
  return plan;
}

function currencyList() {
  const names = new Intl.DisplayNames("en", { type: "currency", fallback: "none" });
  return el(
    "datalist",
    { id: "currencies" },
    ...CURRENCIES.map((value) => el("option", { value }, names.of(value) ?? "")),
  );
}

/**
 * @param {Plan} base What the form began from.
 * @param {Plan} texts What its fields hold.
 * @param {string} [now] The node's time, if the sale exists. Phases that have begun by then cannot be changed.
 */
export function editor(base, texts, now) {
  const sale = fieldGroup(SALE_RULES, texts.sale, Boolean(now));
  /** @param {Values} row */
  const hasBegun = ({ starts_at }) => Date.parse(starts_at) <= Date.parse(now ?? "");
  const lists = new Map(LISTS.map((list) => [list, rowEditor(list, texts[list.name], base[list.name], hasBegun)]));
  const initial = toTexts(SALE_RULES, valuesOf(SALE_RULES, {}), unitOf(base));
  const sections = SECTIONS.map(({ title, isRare, rules }) => {
    const fields = box("fields", ...sale.nodes(rules));
    if (!isRare) return card(title, fields);
    const open = rules.some(({ name }) => !isSame(texts.sale[name], initial[name]));
    return el("details", { className: "card", open }, el("summary", {}, title), fields);
  });
  const [items, ...otherLists] = [...lists.values()].map(({ node }) => node);
  const [first, second, ...rare] = sections;
  const currencies = currencyList();
  sale.fields.find(({ rule }) => rule.name === "currency")?.control.setAttribute("list", currencies.id);

  /** Throws a Problem that names the first field that cannot be read. */
  function read() {
    const values = sale.read(base.sale, unitOf(base));
    const isOwn = values.currency !== base.sale.currency && !CURRENCIES.includes(values.currency);
    if (isOwn && values.currency_decimals === null) {
      throw invalid("currency_decimals", `${values.currency} is not in ISO 4217, so say how many decimals it has.`);
    }
    const unit = /** @type {Currency} */ (values);
    return complete(
      planWith(values, (list) => lists.get(list)?.read(unit) ?? []),
      base,
    );
  }

  return {
    node: box("stack", first, items, second, ...otherLists, ...rare, currencies),
    read,
    texts: () => planWith(sale.texts(), (list) => lists.get(list)?.texts() ?? []),
  };
}
