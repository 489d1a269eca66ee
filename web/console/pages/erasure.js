// What is stored about one person, in every activity, and its erasure.

import { remember } from "../parts/address.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { ask } from "../parts/dialog.js";
import { activityLink, badge, box, card, el, go, heading, note, rowButton, withQuery } from "../parts/dom.js";
import { formatLines } from "../parts/events.js";
import { save } from "../parts/files.js";
import { field, form, input, submit } from "../parts/form.js";
import { pagedTable } from "../parts/list.js";
import { withLocalTimes } from "../parts/messages.js";
import { formatCount } from "../parts/money.js";
import { invalid } from "../parts/problem.js";
import { table } from "../parts/table.js";
import { formatInstant } from "../parts/time.js";
import { ORDER_ROWS } from "./orders.js";

/** @import { Line, LogEvent, Order, Schemas, View } from "../types" */
/** @typedef {{activity: string, status: string, rank: number | null, lines: Line[]}} Entry */
/** @typedef {LogEvent & {activity: string}} Event */
/** @typedef {{orders: Order[], entries: Entry[], events: Event[], next_cursor: string | null}} Data */

/** @type {(buyer: string, cursor: unknown, signal: AbortSignal) => Promise<Data>} */
async function read(buyer, cursor, signal) {
  // A browser takes these for steps in a path, however they are encoded.
  if ([".", ".."].includes(buyer)) throw invalid("buyer", "A browser cannot ask for this id. Use the command line.");
  const query = { cursor: cursor ? String(cursor) : undefined };
  return call(`buyers/${encodeURIComponent(buyer)}`, { query, signal, patienceMs: LONG_PATIENCE_MS });
}

/** @param {View} view */
export async function showErasure(view) {
  const { root, signal, query, caller } = view;
  heading(root, { title: "Erasure", about: "See what is stored about a person, hand it to them, or erase it." });
  const buyer = query.get("buyer") ?? "";
  const wanted = input("buyer", { required: true, pattern: ".*\\S.*", value: buyer });

  async function lookUp() {
    const typed = wanted.value;
    // Spaces around an id are a slip, unless somebody has exactly that id.
    const mayBeExact = typed !== typed.trim() && !typed.includes("\t");
    const isExact = mayBeExact && (await read(typed, "", signal)).events.length > 0;
    go(withQuery("#/erasure", { buyer: isExact ? typed : typed.trim() }));
  }

  root.append(
    form("card inline", lookUp, field("Buyer", wanted, "This reads every log, which slows a rush."), submit("Look up")),
  );
  if (!buyer) return wanted.focus();

  const outcome = el("div", { role: "status", tabIndex: -1 });
  const data = await storedData(buyer, signal);
  if (data.isEmpty) return root.append(box("card empty", el("h2", {}, `Nothing is stored about “${buyer}”`)));

  async function erase() {
    /** @type {Schemas["ErasureResult"] | undefined} */
    const result = await ask(root, {
      title: `Erase “${buyer}”`,
      action: "Erase for good",
      effect:
        "It cannot be undone, so ship their orders first. Their orders and events stay, under a random pseudonym.",
      isRisky: true,
      send: (sendChange) => sendChange("erasures", { body: { buyer }, signal, patienceMs: LONG_PATIENCE_MS }),
    });
    if (!result) return;
    outcome.replaceChildren(tell(result));
    outcome.focus();
    // What was on show is no longer true, and an erased id should not stay in the browser's history.
    stored.replaceChildren(
      ...(result.kept.length
        ? [
            box(
              "actions",
              rowButton("Look again", () => go(location.hash)),
            ),
          ]
        : []),
    );
    remember({ page: "", buyer: result.kept.length ? buyer : "" });
    if (!result.kept.length) wanted.value = "";
  }

  const actions = box(
    "actions",
    form("", () => saveAll(buyer, signal), submit("Download their data", "")),
    caller.role === "admin" ? rowButton("Erase", erase, "risky") : "",
  );
  const stored = box("stack", box("bar", el("h2", {}, `Stored about “${buyer}”`), actions), ...data.cards);
  root.append(outcome, stored);
}

/** @type {(buyer: string, signal: AbortSignal) => Promise<{cards: HTMLElement[], isEmpty: boolean}>} */
async function storedData(buyer, signal) {
  const orders = table(ORDER_ROWS.columns);
  const entries = table(["Activity", "Status", "Items", ["Rank", "number"]]);
  const ordersCard = card("Orders", orders.node);
  const entriesCard = card("Entries", entries.node);
  const paging = note("The orders and entries above are those that this page's events made.");
  const { node, isEmpty } = await pagedTable({
    async fetchPage({ cursor }) {
      const page = await read(buyer, cursor, signal);
      orders.fill(page.orders.map(ORDER_ROWS.row));
      entries.fill(
        page.entries.map((it) => [
          activityLink(it.activity),
          badge(it.status),
          formatLines(it.lines),
          it.rank ? formatCount(it.rank) : "",
        ]),
      );
      ordersCard.hidden = !page.orders.length;
      entriesCard.hidden = !page.entries.length;
      paging.hidden = !cursor && !page.next_cursor;
      return { entries: page.events, next: page.next_cursor };
    },
    columns: [["Activity", "quiet"], ["Time", "quiet"], "Event", ["As stored", "wide"]],
    row: (/** @type {Event} */ event) => [
      activityLink(event.activity),
      formatInstant(event.at),
      badge(event.type),
      el("code", {}, JSON.stringify(event.data)),
    ],
    empty: "Nothing is stored any more.",
    signal,
  });
  return { cards: [ordersCard, entriesCard, card("Events", paging, node)], isEmpty };
}

/** @type {(buyer: string, signal: AbortSignal) => Promise<void>} */
async function saveAll(buyer, signal) {
  const pages = [await read(buyer, "", signal)];
  for (let cursor; (cursor = pages[pages.length - 1].next_cursor);) pages.push(await read(buyer, cursor, signal));
  const whole = {
    buyer,
    orders: pages.flatMap(({ orders }) => orders),
    entries: pages.flatMap(({ entries }) => entries),
    events: pages.flatMap(({ events }) => events),
  };
  save(new Blob([JSON.stringify(whole, null, 2)], { type: "application/json" }), "personal-data.json");
}

/** @param {Schemas["ErasureResult"]} result */
function tell({ erased, kept }) {
  const list = table(["Kept in", ["Because", "wide"]]);
  list.fill(kept.map(({ activity, detail }) => [activityLink(activity), withLocalTimes(detail)]));
  // A repeat after a lost reply lists no activity, so the verdict goes by what is kept.
  return box(
    "card stack",
    el(
      "h2",
      { className: kept.length ? "failed" : "passed" },
      kept.length ? "Not erased everywhere yet" : "Erased everywhere",
    ),
    erased.length ? el("p", {}, `Erased just now from ${erased.join(", ")}.`) : "",
    ...(kept.length
      ? [list.node, note("The request is not remembered. Erase them again once the reason has passed.")]
      : [note("Backups and files that were downloaded earlier still name them.")]),
  );
}
