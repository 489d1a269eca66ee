// What the pages of one activity share: its heading, its present state, and the tabs between them.

import { call } from "./api.js";
import { badge, el, heading, update } from "./dom.js";
import { formatTime } from "./time.js";

/** @import { Status, View } from "./types" */

const TABS = { Live: "", Replay: "/replay", Orders: "/orders", Timeline: "/timeline", Audit: "/audit" };

/**
 * @param {View} view
 * @param {keyof typeof TABS} tab
 * @param {HTMLElement[]} actions
 */
export async function openActivity({ root, signal, activity }, tab, actions = []) {
  /** @type {Status} */
  const status = await call(`activities/${activity}`, { signal });
  const [state, about] = [el("span", { id: "state", role: "status" }), el("span")];
  const h1 = heading(root, { title: status.title, tab, beside: state, about, actions });
  const links = Object.entries(TABS).map(([name, path]) =>
    el("a", { href: `#/activities/${activity}${path}`, ariaCurrent: name === tab ? "page" : null }, name),
  );
  root.append(el("nav", { className: "tabs", ariaLabel: "This activity" }, ...links));

  /** @param {Status} status */
  function showHeading({ id, title, state: name, opens_at, closes_at }) {
    update(h1, title);
    update(state, badge(name));
    update(about, `${id} · from ${formatTime(opens_at)}${closes_at ? ` until ${formatTime(closes_at)}` : ""}`);
  }

  showHeading(status);
  return { status, showHeading };
}
