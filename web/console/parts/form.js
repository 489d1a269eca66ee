// Labelled fields, and forms that send once at a time. A refusal is shown by its field, and what was typed stays.

import { box, el } from "./dom.js";
import { explain, inFormWords, withLocalTimes } from "./messages.js";
import { Problem } from "./problem.js";
import { ZONE, formatTime, readTime } from "./time.js";

/** @import { Child } from "./dom.js" */

let lastId = 0;

/**
 * @param {string} label
 * @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} control Named as the API names the field.
 * @param {Child} hint
 */
export function field(label, control, hint = "") {
  control.id = `field-${++lastId}`;
  const help = el("div", { id: `${control.id}-help` }, el("small", {}, hint), el("small", { className: "error" }));
  control.setAttribute("aria-describedby", help.id);
  return box(`field is-${control.type}`, el("label", { htmlFor: control.id }, label), control, help);
}

/** @type {(name: string, properties?: Partial<HTMLInputElement>) => HTMLInputElement} */
export const input = (name, properties) => el("input", { name, autocomplete: "off", spellcheck: false, ...properties });

/** @type {(name: string, options: [value: string, text: string][]) => HTMLSelectElement} */
export const select = (name, options) =>
  el("select", { name }, ...options.map(([value, text]) => el("option", { value }, text)));

/** @type {(name: string, properties?: Partial<HTMLTextAreaElement>) => HTMLTextAreaElement} */
export const textarea = (name, properties) => el("textarea", { name, rows: 5, spellcheck: false, ...properties });

/** @param {string} name */
export const timeInput = (name) => input(name, { type: "datetime-local", step: "1", max: "9999-12-31T23:59:59" });

/**
 * Names the zone, and spells out the time as it was understood, with its offset.
 * @type {(label: string, control: HTMLInputElement, ifEmpty?: string) => HTMLElement}
 */
export function timeField(label, control, ifEmpty = "") {
  const hint = new Text();
  const spell = () => {
    try {
      const time = readTime(control);
      hint.data = time ? `${formatTime(time)} (${ZONE})` : `In ${ZONE} time. ${ifEmpty}`;
    } catch {
      hint.data = `In ${ZONE} time.`;
    }
  };
  control.addEventListener("input", spell);
  spell();
  return field(label, control, hint);
}

/** @type {(text: string, className?: string) => HTMLButtonElement} */
export const submit = (text, className = "primary") => el("button", { className }, text);

/** @type {(className: string, send: () => unknown, ...children: Child[]) => HTMLFormElement} */
export function form(className, send, ...children) {
  const alert = el("p", { className: "error", role: "alert" });
  const element = el("form", { className }, ...children, alert);
  element.onsubmit = async (event) => {
    event.preventDefault();
    // Disabling the button would drop the keyboard's focus.
    if (element.ariaBusy) return;
    element.ariaBusy = "true";
    element.querySelectorAll(".error").forEach((error) => error.replaceChildren());
    element.querySelectorAll("[aria-invalid]").forEach((control) => (control.ariaInvalid = null));
    try {
      await send();
    } catch (error) {
      const isShown = error instanceof Problem && showByField(element, error);
      if (isShown) return;
      alert.textContent = inFormWords(explain(error), element);
      // Enter may have been pressed far above it, in a long form.
      alert.scrollIntoView({ block: "nearest" });
    } finally {
      element.ariaBusy = null;
    }
  };
  return element;
}

/**
 * Shows a refusal by the field that it is about, and says whether the form has that field.
 * @type {(form: HTMLFormElement, problem: Problem) => boolean}
 */
export function showByField(form, { field = "", message }) {
  // One field may hold a whole list or map, of which the node names one part.
  const whole = /^\w+(\[\d+\]\.\w+)?/.exec(field)?.[0] ?? "";
  const control = form.elements.namedItem(field) ?? form.elements.namedItem(whole);
  if (!(control instanceof HTMLElement)) return false;
  const cause = message.replace(`${field}: `, "").replace(/ at line \d+ column \d+$/, "");
  const text = inFormWords(withLocalTimes(cause), form).replace(/^(must|is) /, "This $&");
  control.closest(".field")?.querySelector(".error")?.replaceChildren(text);
  control.ariaInvalid = "true";
  control.closest("details")?.setAttribute("open", "");
  control.focus();
  return true;
}
