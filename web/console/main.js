// Shows the page that the address names, to whoever is signed in. One page lives at a time: leaving it ends its calls.

import { showActivities } from "./activities.js";
import { Problem, call, explain, hasKey, reachable, session, signOut } from "./api.js";
import { showAudit } from "./audit.js";
import { showCreate } from "./create.js";
import { box, button, el, find, heading, update } from "./dom.js";
import { showLive } from "./live.js";
import { showOrders, showRefunds } from "./orders.js";
import { showReplay } from "./replay.js";
import { showSearch } from "./search.js";
import { showSignIn } from "./sign-in.js";
import { showTimeline } from "./timeline.js";
import { showWebhooks } from "./webhooks.js";

/** @import { Caller } from "./types" */

const ACTIVITY = /(?<=^#\/activities\/)[A-Za-z0-9][\w.-]*/;
const PAGES = new Map(
  Object.entries({
    "#/": showActivities,
    "#/new": showCreate,
    "#/search": showSearch,
    "#/refunds": showRefunds,
    "#/webhooks": showWebhooks,
    "#/activities/*": showLive,
    "#/activities/*/replay": showReplay,
    "#/activities/*/orders": showOrders,
    "#/activities/*/timeline": showTimeline,
    "#/activities/*/audit": showAudit,
  }),
);

/** @type {Caller | undefined} */
let caller;
let visit = new AbortController();

async function route(signInReason = "") {
  visit.abort();
  visit = new AbortController();
  const [{ signal }, root] = [visit, box("page")];
  const [path, query] = (location.hash || "#/").split(/\?(.*)/);
  find("main").replaceChildren(root);
  scrollTo(0, 0);
  showShell(path);
  if (!hasKey()) return showSignIn(root, signInReason);
  try {
    caller ??= /** @type {Caller} */ (await call("caller", { signal }));
    showShell(path);
    const show = PAGES.get(path.replace(ACTIVITY, "*"));
    if (!show) throw new Problem({ code: "not_found", detail: "The console has no page at this address." });
    await show({ root, signal, caller, activity: ACTIVITY.exec(path)?.[0] ?? "", query: new URLSearchParams(query) });
  } catch (error) {
    if (!root.querySelector("h1")) heading(root, { title: "This page could not be shown" });
    root.append(box("card empty", el("p", { role: "alert" }, explain(error)), button("Try again", () => route())));
    if (error instanceof Problem && error.code === "unreachable") {
      await reachable();
      if (!signal.aborted) route();
    }
  }
}

/** @param {string} path */
function showShell(path) {
  find("#sections").hidden = !caller;
  find("#account").hidden = !hasKey();
  find("#webhooks-link").hidden = caller?.role === "shop";
  update(find("#caller"), [...new Set([caller?.name, caller?.role])].join(" · "));
  const section = path.replace(/^#\/(activities|new).*/, "#/");
  for (const link of find("#sections").querySelectorAll("a")) link.ariaCurrent = link.hash === section ? "true" : null;
}

find("#sign-out").onclick = () => signOut();
addEventListener("hashchange", () => route());
session.addEventListener("change", (event) => {
  caller = undefined;
  route(/** @type {CustomEvent<string>} */ (event).detail);
});
route();
