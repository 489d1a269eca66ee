// Builds and updates elements. A string only ever becomes a text node, so nobody's text can turn into markup.

/** @typedef {Node | string} Child */
/** @typedef {Record<string, string | number | string[] | undefined>} Query A list repeats its name. */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<HTMLElementTagNameMap[Tag]>} [properties]
 * @param {Child[]} children
 */
export function el(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/**
 * Touches the element only if its content differs, which spares the browser a layout and keeps focus and selection.
 * @param {Element} element
 * @param {Child} content
 */
export function update(element, content) {
  const node = typeof content === "string" ? new Text(content) : content;
  // Two buttons that look the same may act on different things.
  const acts = node instanceof Element && (node.matches("button") || node.querySelector("button"));
  if (acts || !node.isEqualNode(element.firstChild)) element.replaceChildren(node);
}

/** @param {string} selector Of an element in index.html. */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));

/** @type {(className: string, ...children: Child[]) => HTMLElement} */
export const box = (className, ...children) => el("div", { className }, ...children);

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const card = (title, ...children) =>
  el("section", { className: "card", ariaLabel: title }, el("h2", {}, title), ...children);

/** @type {(...children: Child[]) => HTMLElement} */
export const note = (...children) => el("p", { className: "note" }, ...children);

/** @type {(text: string, onclick: () => unknown, className?: string) => HTMLButtonElement} */
export const button = (text, onclick, className = "") => el("button", { type: "button", className, onclick }, text);

/**
 * A button that acts on its row. The second half of a double click would land on the row that has moved up, so it is
 * ignored, as is a press while the last one is at work.
 * @type {(text: string, onclick: () => unknown, className?: string) => HTMLButtonElement}
 */
export function rowButton(text, onclick, className = "") {
  let isBusy = false;
  /** @param {MouseEvent} event */
  async function press({ detail }) {
    if (detail > 1 || isBusy) return;
    isBusy = true;
    try {
      await onclick();
    } finally {
      isBusy = false;
    }
  }
  return el("button", { type: "button", className, onclick: press }, text);
}

/** @param {Record<string, Child>} named */
export const facts = (named) =>
  el("dl", {}, ...Object.entries(named).flatMap(([name, fact]) => [el("dt", {}, name), el("dd", {}, fact)]));

/** @param {string} name A state, a status or a type, as the API spells it. */
export const badge = (name) => el("span", { className: `badge is-${name}` }, name.replaceAll("_", " "));

/**
 * Puts a page's heading in place, and gives it the focus, so that a screen reader tells of the new page.
 * @param {HTMLElement} root
 * @param {{title: string, tab?: string, beside?: Child, about?: Child, actions?: Child[]}} parts
 */
export function heading(root, { title, tab, beside = "", about = "", actions = [] }) {
  const h1 = el("h1", { tabIndex: -1 }, title);
  root.append(box("heading", box("", box("title", h1, beside), note(about)), box("actions", ...actions)));
  if (root.isConnected) document.title = [tab, title, "Doorbuster"].filter(Boolean).join(" · ");
  h1.focus({ preventScroll: true });
  return h1;
}

/** @type {(path: string, query?: Query) => string} */
export function withQuery(path, query = {}) {
  const given = Object.entries(query).flatMap(([name, values]) =>
    [values].flat().flatMap((value) => (value ? [[name, String(value)]] : [])),
  );
  return given.length ? `${path}?${new URLSearchParams(given)}` : path;
}

/** @type {(activity: string, text?: string) => HTMLElement} */
export const activityLink = (activity, text = activity) => el("a", { href: `#/activities/${activity}` }, text);

/** @type {(activity: string, buyer: string) => HTMLElement} */
export const buyerLink = (activity, buyer) =>
  el("a", { href: withQuery(`#/activities/${activity}/timeline`, { buyer }) }, buyer);

/** @type {(activity: string, order: string, text?: Child) => HTMLElement} */
export const orderLink = (activity, order, text = el("code", {}, order)) =>
  el("a", { href: `#/activities/${activity}/orders/${order}` }, text);

/** @param {string} hash Shown afresh even if it is the present address. */
export function go(hash) {
  if (hash === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = hash;
}
