// Changes elements in place, and only ever gives them text, so focus and selection survive, a live region speaks only
// when its message changes, and a title or a code cannot become markup.

import { isRunSpent } from "./presses.js";
import { state } from "./state.js";

/** @typedef {string | Element} Target an element, or its id */

/** @param {string} id */
export const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const field = (id) => /** @type {HTMLInputElement} */ (element(id));

/** @param {Target} target */
const find = (target) => (typeof target === "string" ? element(target) : target);

/** @param {Target} target @param {string} text */
export function write(target, text) {
  const node = find(target);
  if (node.textContent !== text) node.textContent = text;
}

/** @param {Target} target @param {unknown} isShown */
export const show = (target, isShown) => find(target).toggleAttribute("hidden", !isShown);

/** Unlike `disabled`, this keeps the focus. @param {Target} target @param {boolean} [isEnabled] */
export function enable(target, isEnabled = true) {
  find(target).ariaDisabled = String(!isEnabled || Boolean(state.busy) || isRunSpent());
}

/**
 * Keeps `count` copies of a template in a list.
 * @param {Target} target @param {string} template @param {number} count
 */
export function rows(target, template, count) {
  const list = find(target);
  const { content } = /** @type {HTMLTemplateElement} */ (element(template));
  while (list.children.length < count) list.append(content.children[0].cloneNode(true));
  while (list.children.length > count) list.lastElementChild?.remove();
  return list.children;
}
