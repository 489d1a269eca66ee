// What the pages of one activity share: its heading, its present state, and the tabs between them.

import { call } from "./api.js";
import { badge, el, heading, update } from "./dom.js";
import { explain } from "./messages.js";
import { Problem } from "./problem.js";
import { formatTime } from "./time.js";

/** @import { Status, View } from "../types" */

const TABS = {
  Live: "",
  Report: "/report",
  Orders: "/orders",
  Timeline: "/timeline",
  Suspects: "/suspects",
  Replay: "/replay",
  Settings: "/settings",
  Changes: "/changes",
  Audit: "/audit",
};

/** @typedef {keyof typeof TABS} Tab */

/**
 * @param {View} view
 * @param {Tab} tab
 * @param {HTMLElement[]} actions
 */
export async function openActivity(view, tab, actions = []) {
  /** @type {Status} */
  const status = await call(`activities/${view.activity}`, { signal: view.signal });
  const showHeading = frame(view, status.title, tab, actions);
  showHeading(status);
  return { status, showHeading };
}

/**
 * For a page that is needed most when the activity cannot be loaded, as when its log is damaged. It then says why, and
 * gives no status.
 * @type {(view: View, tab: Tab, actions?: HTMLElement[]) => Promise<{status?: Status}>}
 */
export async function openActivityEvenIfDamaged(view, tab, actions = []) {
  try {
    return await openActivity(view, tab, actions);
  } catch (error) {
    const stopsThePage = ["not_found", "unreachable", "unauthenticated"];
    if (!(error instanceof Problem) || stopsThePage.includes(error.code)) throw error;
    frame(view, view.activity, tab, actions);
    view.root.append(el("p", { className: "warning" }, `The sale's present state cannot be shown. ${explain(error)}`));
    return {};
  }
}

/** @type {(view: View, title: string, tab: Tab, actions: HTMLElement[]) => (status: Status) => void} */
function frame({ root, activity }, title, tab, actions) {
  const [state, about] = [el("span", { id: "state", role: "status" }), el("span")];
  const h1 = heading(root, { title, tab, beside: state, about, actions });
  const links = Object.entries(TABS).map(([name, path]) =>
    el("a", { href: `#/activities/${activity}${path}`, ariaCurrent: name === tab ? "page" : null }, name),
  );
  root.append(el("nav", { className: "tabs", ariaLabel: "This activity" }, ...links));

  return ({ id, title, state: name, opens_at, closes_at }) => {
    update(h1, title);
    update(state, badge(name));
    update(about, `${id} · from ${formatTime(opens_at)}${closes_at ? ` until ${formatTime(closes_at)}` : ""}`);
  };
}
