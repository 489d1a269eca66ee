// Each webhook's failed deliveries. An auditor may read them, and an admin may have them sent again, or end a
// suspension.

import { call, changeCaller } from "../parts/api.js";
import { activityLink, badge, box, card, el, heading, note, update } from "../parts/dom.js";
import { form, submit } from "../parts/form.js";
import { pagedTable } from "../parts/list.js";
import { formatCount } from "../parts/money.js";
import { formatTime } from "../parts/time.js";

/** @import { Failure, View, Webhook } from "../types" */

/** @type {(label: string) => [string, string]} */
const labelled = (label) => [label, "labelled"];

/** @param {View} view */
export async function showWebhooks(view) {
  const about = "Deliveries that failed, and have not been accepted since. They are retried for three days.";
  heading(view.root, { title: "Webhooks", about });
  /** @type {{webhooks: Webhook[]}} */
  const { webhooks } = await call("webhooks", { signal: view.signal });
  const cards = await Promise.all(webhooks.map((webhook) => webhookCard(view, webhook)));
  const none = box("card empty", el("h2", {}, "No webhooks"), "Add one with ", el("code", {}, "POST /v1/webhooks"));
  view.root.append(...(cards.length ? cards : [none]));
}

/** @type {(view: View, webhook: Webhook) => Promise<HTMLElement>} */
async function webhookCard({ signal, caller }, { id, url, suspended, failing_since, last_error }) {
  const failures = await pagedTable({
    path: `webhooks/${id}/failures`,
    columns: ["Activity", "Event", ...["Seq", "Attempts", "Last error", "Next attempt"].map(labelled)],
    row: (/** @type {Failure} */ failure) => [
      activityLink(failure.activity),
      badge(failure.type),
      String(failure.seq),
      String(failure.attempts),
      failure.last_error,
      failure.next_attempt_at ? formatTime(failure.next_attempt_at) : badge("dead_letter"),
    ],
    empty: "No failed deliveries.",
    signal,
  });
  const state = note(failing_since ? `Failing since ${formatTime(failing_since)}: ${last_error}` : "");
  state.role = "status";

  const sendChange = changeCaller();
  async function redeliver() {
    const { count } = await sendChange(`webhooks/${id}/redeliver`, { body: {}, signal });
    await failures.reload();
    update(state, `Deliveries due now: ${formatCount(count)}. Open this page again to see how they went.`);
  }

  const mayRedeliver = caller.role === "admin" && !failures.isEmpty;
  // A query may hold the receiver's secret, and this page may be on a shared screen.
  const name = url.replace(/\?.*/, "?…");
  const bar = mayRedeliver ? form("bar", redeliver, state, submit("Redeliver all", "")) : state;
  return card(name, ...(suspended ? [suspension({ signal, caller }, id)] : []), bar, failures.node);
}

/** @type {(view: Pick<View, "signal" | "caller">, id: string) => HTMLElement} */
function suspension({ signal, caller }, id) {
  const state = note("Suspended: it is sent nothing until an admin enables it. All that it is owed is kept.");
  state.role = "status";
  if (caller.role !== "admin") return state;

  const sendChange = changeCaller();
  const button = submit("Enable", "");
  async function enable() {
    await sendChange(`webhooks/${id}`, { method: "PATCH", body: { enabled: true }, signal });
    button.remove();
    update(state, "Enabled. What it is owed is being sent.");
  }
  return form("bar", enable, state, button);
}
