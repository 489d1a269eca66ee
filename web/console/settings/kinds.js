// The kinds of value that a setting has: how each is typed into a field, read back from it, and put in words.

import { input, select, textarea, timeInput } from "../parts/form.js";
import { formatCount, formatMoney, parsePrice, priceText } from "../parts/money.js";
import { invalid } from "../parts/problem.js";
import { formatTime, readTime, toLocal } from "../parts/time.js";

/** @import { Currency } from "../types" */
/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Control */

/**
 * A setting that is not set is null, and its field is empty. These functions never see either.
 * @typedef {object} Kind
 * @property {() => Control} control
 * @property {(value: any, unit: Currency) => string} toText
 * @property {(text: string, unit: Currency, field: string) => any} parse
 * @property {(value: any, unit: Currency) => string} show
 */

/** @type {Kind} */
export const text = { control: () => input(""), toText: String, parse: (typed) => typed, show: String };

/** @type {Kind} */
export const id = {
  ...text,
  parse(typed, _unit, field) {
    if (/^[A-Za-z0-9][\w.-]{0,63}$/.test(typed)) return typed;
    throw invalid(field, "Use up to 64 letters, digits and . _ - and begin with a letter or digit.");
  },
};

/** @type {Kind} */
export const currency = {
  ...text,
  parse(typed, _unit, field) {
    if (/^[A-Za-z]{3}$/.test(typed)) return typed.toUpperCase();
    throw invalid(field, "Write three letters, such as EUR.");
  },
};

/** @type {(pattern: RegExp, inputMode: string, advice: string) => Kind} */
const numeric = (pattern, inputMode, advice) => ({
  control: () => input("", { inputMode }),
  toText: String,
  parse(typed, _unit, field) {
    if (!pattern.test(typed)) throw invalid(field, advice);
    if (Number(typed) > 1e9) throw invalid(field, `This is at most ${formatCount(1e9)}.`);
    return Number(typed);
  },
  show: formatCount,
});

export const count = numeric(/^\d+$/, "numeric", "Write a whole number, in digits alone.");
export const rate = numeric(/^\d+(\.\d+)?$/, "decimal", "Write a plain number, such as 5 or 0.5.");

/** @type {Kind} */
export const price = {
  control: () => input("", { inputMode: "decimal" }),
  toText: priceText,
  parse: parsePrice,
  show: formatMoney,
};

/** @type {Kind} */
export const time = {
  control: () => timeInput(""),
  // A browser drops seconds that are zero, and a field that nobody has touched must read as it was filled.
  toText: (value) => toLocal(value).replace(/:00$/, ""),
  parse: (value, _unit, name) => readTime({ value, name }),
  show: formatTime,
};

/** @type {Kind} */
export const flag = {
  control: () => input("", { type: "checkbox" }),
  toText: String,
  parse: (typed) => typed === "true",
  show: (value) => (value ? "Yes" : "No"),
};

/** @type {(...options: [value: string | boolean, words: string][]) => Kind} */
export const choice = (...options) => ({
  control: () =>
    select(
      "",
      options.map(([value, words]) => [String(value), words]),
    ),
  toText: String,
  parse: (typed) => options.find(([value]) => String(value) === typed)?.[0],
  show: (wanted) => options.find(([value]) => value === wanted)?.[1] ?? String(wanted),
});

/** @param {string} typed */
const linesOf = (typed) => typed.split("\n").flatMap((line) => line.trim() || []);

/** @type {Kind} Texts that may have commas in them, so each has a line. */
export const lines = {
  control: () => textarea("", { rows: 2 }),
  toText: (values) => values.join("\n"),
  parse: linesOf,
  show: (values) => values.join(", "),
};

/** @type {Kind} */
export const ids = {
  control: () => input(""),
  toText: lines.show,
  parse: (typed, unit, field) => typed.split(/[\s,;]+/).flatMap((it) => (it ? id.parse(it, unit, field) : [])),
  show: lines.show,
};

/**
 * A `name = value` on each line.
 * @type {(of: Kind, example: string) => Kind}
 */
export const pairs = (of, example) => ({
  control: () => textarea("", { rows: 2, placeholder: example }),
  toText: (values, unit) =>
    Object.entries(values)
      .map(([name, it]) => `${name} = ${of.toText(it, unit)}`)
      .join("\n"),
  parse(typed, unit, field) {
    const values = new Map();
    for (const line of linesOf(typed)) {
      const [, name, value] = /^(.+?) = (.+)$/.exec(line) ?? /^(.+?)=(.+)$/.exec(line) ?? [];
      if (!name) throw invalid(field, `Write each line like “${example}”.`);
      if (values.has(name.trim())) throw invalid(field, `${name} is given twice.`);
      values.set(name.trim(), of.parse(value.trim(), unit, field));
    }
    return Object.fromEntries(values);
  },
  show: (values, unit) =>
    Object.entries(values)
      .map(([name, it]) => `${name}: ${of.show(it, unit)}`)
      .join(", "),
});
