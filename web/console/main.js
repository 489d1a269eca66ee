// Shows the page that the address names, to whoever is signed in. One page lives at a time: leaving it ends its calls.

import { showActivities } from "./pages/activities.js";
import { showAudit } from "./pages/audit.js";
import { showChanges } from "./pages/changes.js";
import { showCreate } from "./pages/create.js";
import { showErasure } from "./pages/erasure.js";
import { showLive } from "./pages/live.js";
import { showOrder } from "./pages/order.js";
import { showOrders, showRefunds } from "./pages/orders.js";
import { showReconcile } from "./pages/reconcile.js";
import { showReplay } from "./pages/replay.js";
import { showReport } from "./pages/report.js";
import { showSearch } from "./pages/search.js";
import { showEdit, showSettings } from "./pages/settings.js";
import { showSignIn } from "./pages/sign-in.js";
import { showSuspects } from "./pages/suspects.js";
import { showTimeline } from "./pages/timeline.js";
import { showWebhooks } from "./pages/webhooks.js";
import { readAddress } from "./parts/address.js";
import { call, hasKey, reachable, session, signOut } from "./parts/api.js";
import { box, button, el, find, heading, update } from "./parts/dom.js";
import { explain } from "./parts/messages.js";
import { Problem } from "./parts/problem.js";

/** @import { Caller, View } from "./types" */

const ACTIVITY = /(?<=^#\/activities\/)[A-Za-z0-9][\w.-]*/;
const ORDER = /(?<=\/orders\/)[\w-]+$/;
const PAGES = new Map(
  Object.entries({
    "#/": showActivities,
    "#/new": showCreate,
    "#/search": showSearch,
    "#/refunds": showRefunds,
    "#/webhooks": showWebhooks,
    "#/reconcile": showReconcile,
    "#/erasure": showErasure,
    "#/activities/*": showLive,
    "#/activities/*/replay": showReplay,
    "#/activities/*/orders": showOrders,
    "#/activities/*/orders/*": showOrder,
    "#/activities/*/report": showReport,
    "#/activities/*/suspects": showSuspects,
    "#/activities/*/timeline": showTimeline,
    "#/activities/*/settings": showSettings,
    "#/activities/*/settings/edit": showEdit,
    "#/activities/*/changes": showChanges,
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
  const { path, query } = readAddress();
  find("main").replaceChildren(root);
  scrollTo(0, 0);
  showShell(path);
  if (!hasKey()) return showSignIn(root, signInReason);
  try {
    caller ??= /** @type {Caller} */ (await call("caller", { signal }));
    showShell(path);
    const show = PAGES.get(path.replace(ORDER, "*").replace(ACTIVITY, "*"));
    if (!show) throw new Problem({ code: "not_found", detail: "The console has no page at this address." });
    await show({
      root,
      signal,
      caller,
      activity: ACTIVITY.exec(path)?.[0] ?? "",
      order: ORDER.exec(path)?.[0] ?? "",
      query,
    });
  } catch (error) {
    if (!root.querySelector("h1")) heading(root, { title: "This page could not be shown" });
    root.append(
      box(
        "card empty",
        el("p", { role: "alert" }, explain(error)),
        button("Try again", () => route()),
      ),
    );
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
