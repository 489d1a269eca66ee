// A sale as it runs. It must cost a rush next to nothing: one call at a time, a second's rest after each round, and
// only routes that answer from memory or read a few recent rows.

import { controls } from "../live/controls.js";
import { drawCard } from "../live/draw.js";
import { haltCard } from "../live/halt.js";
import { trafficPanel } from "../live/traffic.js";
import { openActivity } from "../parts/activity.js";
import { call, reachable, sleep } from "../parts/api.js";
import { box, card, el, note, update } from "../parts/dom.js";
import { eventTable } from "../parts/events.js";
import { explain } from "../parts/messages.js";
import { formatCount } from "../parts/money.js";
import { Problem } from "../parts/problem.js";
import { stockTable, stockTiles, tile } from "../parts/stock.js";
import { formatClock, formatTime } from "../parts/time.js";

/** @import { Phase, Status, View } from "../types" */

const REST_MS = 1000;
const LATEST_EVENTS = 8;
/** @type {Record<string, string>} */
const BEACON_WARNINGS = {
  quicknet: "",
  other: "This draw's beacon is the shop's choice, not drand's quicknet. Whoever runs it could steer the draw.",
  none: "This draw has no verified beacon, so buyers cannot check that the shop did not steer it.",
};

/** @param {string} which @param {Phase | null | undefined} phase */
function describePhase(which, phase) {
  if (!phase) return `${which}: none.`;
  const { id, starts_at, ends_at, tiers, limit_per_buyer } = phase;
  const parts = [
    `${id}, from ${formatTime(starts_at)}${ends_at ? ` until ${formatTime(ends_at)}` : ""}`,
    tiers && `for ${tiers.join(" or ")}`,
    limit_per_buyer && `${formatCount(limit_per_buyer)} for each buyer`,
  ];
  return `${which}: ${parts.filter(Boolean).join(", ")}.`;
}

/** @param {View} view */
export async function showLive(view) {
  const { root, signal } = view;
  const path = `activities/${view.activity}`;
  const buttons = view.caller.role === "admin" ? controls(view, show) : undefined;
  const opened = await openActivity(view, "Live", buttons && [buttons.node]);
  const [tiles, stock, line, traffic] = [stockTiles(), stockTable(), tile("In line"), trafficPanel(view)];
  const [events, reached] = [eventTable(formatClock), note()];
  const [halt, draw] = [haltCard(view, buttons), drawCard(view)];
  const stale = el("p", { className: "warning", role: "status" });
  const noBeacon = el("p", { className: "warning" });
  const lower = box("pair", card("Items", stock.node, reached), card("Latest events", events.node));
  const thisPhase = el("p");
  const nextPhase = note();
  const phases = card("Phases", thisPhase, nextPhase);
  const figures = box("stack live", phases, tiles.node, traffic.node, lower);
  tiles.node.append(traffic.rate, line.node);
  root.append(stale, halt.node, draw.node, noBeacon, figures);

  let current = opened.status;
  let [eventsSeq, freshAt] = [0, Date.now()];

  /** @param {Status} status */
  function show(status) {
    current = status;
    for (const part of [opened.showHeading, tiles.show, stock.show, halt.show, draw.show, buttons?.show])
      part?.(status);
    update(noBeacon, status.line?.beacon ? BEACON_WARNINGS[status.line.beacon] : "");
    phases.toggleAttribute("hidden", !status.phase && !status.next_phase);
    update(thisPhase, describePhase("Now", status.phase));
    update(nextPhase, describePhase("Next", status.next_phase));
    line.node.toggleAttribute("hidden", !status.line);
    const { waiting, drawn, reached: ranks = {} } = status.line ?? {};
    line.show(formatCount(waiting ?? 0), drawn === undefined ? "waiting list" : drawn ? "drawn" : "not drawn yet");
    const served = Object.entries(ranks).flatMap(([item, rank]) => (rank ? [`${formatCount(rank)} for ${item}`] : []));
    update(reached, served.length ? `The line has reached rank ${served.join(", ")}.` : "");
  }

  async function refreshStatus() {
    const before = current;
    const status = await call(path, { signal });
    // The answer to a change, if one came meanwhile, may be the newer.
    if (current === before) show(status);
  }

  async function refreshTheRest() {
    await halt.refresh(current);
    const now = await traffic.refresh();
    await draw.refresh(current, now);
    const { seq } = current;
    // The rows hold still while the keyboard is on one of their links.
    if (seq === eventsSeq || events.node.matches(":focus-within")) return;
    const latest = [];
    // Large events come in several pages.
    for (let after = Math.max(seq - LATEST_EVENTS, 0); after < seq;) {
      const page = await call(`${path}/events`, { query: { after, limit: seq - after }, signal });
      latest.push(...page.events);
      after = page.next_after ?? seq;
    }
    events.show(latest.reverse(), current);
    eventsSeq = seq;
  }

  show(current);
  for (let isFirst = true; !signal.aborted; isFirst = false) {
    let trouble = "";
    try {
      if (!isFirst) await refreshStatus();
      await refreshTheRest();
      freshAt = Date.now();
    } catch (error) {
      // It has been purged, and will not be back.
      if (error instanceof Problem && error.code === "not_found") {
        root.replaceChildren();
        throw error;
      }
      trouble = `Stale: these figures are from ${formatTime(freshAt)}. ${explain(error)}`;
    }
    update(stale, trouble);
    figures.classList.toggle("stale", Boolean(trouble));
    await Promise.all([sleep(REST_MS), reachable()]);
  }
}
