// The audit's verdict. An audit reads the whole log, so it runs only when asked.

import { openActivityEvenIfDamaged } from "../parts/activity.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { box, el, facts, note } from "../parts/dom.js";
import { form, submit } from "../parts/form.js";
import { withLocalTimes } from "../parts/messages.js";
import { formatCount } from "../parts/money.js";
import { table } from "../parts/table.js";
import { formatTime } from "../parts/time.js";

/** @import { Verdict, View } from "../types" */

/** @param {View} view */
export async function showAudit(view) {
  const { root, signal, activity } = view;
  await openActivityEvenIfDamaged(view, "Audit");
  const result = el("div", { className: "card stack", role: "status" }, box("empty", "No result yet."));

  async function run() {
    result.replaceChildren(box("empty", "Reading the log…"));
    try {
      const verdict = await call(`activities/${activity}/audit`, { signal, patienceMs: LONG_PATIENCE_MS });
      result.replaceChildren(...tell(verdict));
    } catch (error) {
      result.replaceChildren(box("empty", "The audit did not finish."));
      throw error;
    }
  }

  const about = note("Checks every event, and each copy of the counts. It reads the whole log, which slows a rush.");
  root.append(form("bar", run, about, submit("Run the audit")), result);
}

/** @param {Verdict} verdict */
function tell({ ok, seq, hash, compared, findings }) {
  const copies = Object.entries(compared).map(([place, seq]) => `${place} at event ${formatCount(seq)}`);
  const checked = {
    Finished: formatTime(Date.now()),
    "Events verified": formatCount(seq),
    "Last hash": el("code", {}, hash),
    "Copies compared": copies.join(", ") || "none",
  };
  const list = table(["Where", ["Seq", "number"], ["Finding", "wide"]]);
  list.fill(findings.map(({ place, seq, difference }) => [place, String(seq), withLocalTimes(difference)]));
  return [
    el("h2", { className: ok ? "passed" : "failed" }, ok ? "The audit passed" : "The audit found faults"),
    facts(checked),
    ...(ok ? [] : [list.node]),
  ];
}
