// The node words its messages for someone who wrote JSON in UTC. These put them in the reader's zone, and in the
// form's words.

import { Problem } from "./problem.js";
import { formatTime } from "./time.js";

const TIME = /\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)/g;
/** A field's name in backticks, a flag, or a name that an underscore or an index tells from a plain word. */
const NAME = /`([\w.[\]]+)`|--([a-z][a-z-]*)|\b([a-z]+(?:_[a-z]+|\[\d+\])[\w[\]]*(?:\.[a-z_]+)*)/g;

/** @param {string} text */
export const withLocalTimes = (text) => text.replace(TIME, (time) => (Date.parse(time) ? formatTime(time) : time));

/**
 * What to tell the user of a failure. One that is neither a Problem nor a cancelled call is a bug, and is thrown on.
 * @param {unknown} error
 */
export function explain(error) {
  if (error instanceof DOMException && error.name === "AbortError") return "";
  if (!(error instanceof Problem)) throw error;
  const text = withLocalTimes(error.message).replace(/ at line \d+ column \d+$/, "");
  return text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
}

/**
 * Puts a field's label in place of its name in the API, or of its flag in the CLI.
 * @param {string} text
 * @param {HTMLFormElement} form
 */
export function inFormWords(text, form) {
  const controls = [...form.querySelectorAll("input"), ...form.querySelectorAll("select, textarea")];
  return text.replace(NAME, (whole, quoted, flag, bare) => {
    const name = quoted ?? flag?.replaceAll("-", "_") ?? bare;
    const named = /** @type {HTMLInputElement[]} */ (controls);
    const control = named.find((it) => it.name === name) ?? named.find((it) => it.name.endsWith(`.${name}`));
    const label = control?.labels?.[0]?.textContent;
    return label ? `“${label}”` : whole;
  });
}
