// The way out of a halt, step by step. A sale halts when its log may lack sales that buyers were told of.

import { call } from "../parts/api.js";
import { box, button, card, el, note, update } from "../parts/dom.js";
import { formatCount } from "../parts/money.js";
import { formatTime } from "../parts/time.js";

/** @import { LogEvent, Status, View } from "../types" */

/**
 * @param {View} view
 * @param {{adjust: () => void, endHalt: () => void}} [admin]
 */
export function haltCard({ activity, signal }, admin) {
  const link = (/** @type {string} */ href, /** @type {string} */ text) => el("a", { href }, text);
  const step = (/** @type {(Node | string)[]} */ ...parts) => el("li", {}, el("p", {}, ...parts));
  const page = `#/activities/${activity}`;
  const gap = el("p", { className: "warning", role: "status" });
  const steps = el(
    "ol",
    {},
    step(
      "Compare the shop's records with the ",
      link(`${page}/orders`, "orders"),
      " and the ",
      link(`${page}/changes`, "admins' changes"),
      ", or ",
      link("#/reconcile", "reconcile the provider's file"),
      ". Send lost payments, refunds and changes again.",
    ),
    step("Withdraw the units of each lost reservation that you will honour, and one for each lost imported code."),
    step("Resume. Each hold then gets its full time to pay again."),
  );
  const actions = admin
    ? box("actions", button("Withdraw units", admin.adjust), button("Resume the halted sale", admin.endHalt, "risky"))
    : note("An admin can do this.");
  const node = card("This sale is halted", gap, steps, actions);
  node.hidden = true;
  let toldSeq = 0;

  /** @param {Status} status */
  async function refresh({ halt }) {
    if (!halt || halt.seq === toldSeq) return;
    /** @type {{events: LogEvent[]}} */
    const { events } = await call(`activities/${activity}/events`, {
      query: { after: halt.seq - 1, limit: 1 },
      signal,
    });
    const { intact_seq = 0, acknowledged_seq = 0 } = events[0].data;
    const lost = acknowledged_seq - intact_seq;
    const loss = lost > 0 ? `Events lost after that: at least ${formatCount(lost)}.` : "Later events may be lost.";
    const found = `On ${formatTime(events[0].at)} its log was found to end at event ${formatCount(intact_seq)}.`;
    update(gap, `${found} ${loss} Nothing is sold until it is resumed.`);
    toldSeq = halt.seq;
  }

  return { node, refresh, show: (/** @type {Status} */ { halt }) => node.toggleAttribute("hidden", !halt) };
}
