// A new activity, from nothing or as a copy. The form only ever leads to a summary, and the summary creates.

import { call } from "../parts/api.js";
import { box, el, heading } from "../parts/dom.js";
import { form, submit, timeField, timeInput } from "../parts/form.js";
import { Problem, hasCode, invalid } from "../parts/problem.js";
import { formatTime } from "../parts/time.js";
import { copyOf, moveTimes } from "../settings/copy.js";
import { textsOf } from "../settings/editor.js";
import { planOf, settingsOf, standing } from "../settings/plan.js";
import { confirmPlan, planForm } from "../settings/review.js";
import { summary } from "../settings/summary.js";

/** @import { Plan } from "../settings/plan.js" */
/** @import { View } from "../types" */

/** @param {string} id */
const taken = (id) => invalid("id", `The id ${id} is taken by another sale. Choose a new one.`);

/** @param {View} view */
export async function showCreate({ root, signal, caller, query }) {
  const original = query.get("from");
  const about = original
    ? "Prices and stock are as the sale began, with the admins' corrections. Codes and blocks are not copied."
    : "You see a summary before anything is created.";
  root.classList.add("narrow");
  heading(root, { title: original ? `Copy of ${original}` : "New activity", about });
  if (caller.role !== "admin") throw new Problem({ code: "forbidden", detail: "Only an admin creates activities." });

  /** @param {Plan} plan */
  async function review(plan) {
    const { id } = plan.sale;
    if (!plan.items.length) throw invalid("", "Add at least one item.");
    // The node takes the same settings for the same id as a retry, and would not say that the sale was there already.
    if (await exists(id, signal)) throw taken(id);
    const { now } = await call("time", { signal });
    const {
      sections: [sale, ...sections],
      lists,
    } = summary(plan, { isBrief: true });
    const isDone = await confirmPlan(root, {
      title: `Create ${plan.sale.title}?`,
      ...timing(plan, now),
      fields: [sale, ...lists, ...sections],
      send: (sendChange) =>
        sendChange("activities", { body: settingsOf(plan), signal }).catch((error) => {
          throw hasCode(error, "activity_exists") ? taken(id) : error;
        }),
    });
    if (isDone) page.leave(`#/activities/${id}`);
  }

  const base = original ? await copyOf(original, signal) : planOf({ items: [/** @type {any} */ ({})] });
  const fresh = { base, texts: textsOf(base) };
  const page = planForm({ name: `new:${original ?? ""}`, fresh, cancelTo: "#/", review });
  if (original) root.append(mover((opens) => page.refill(moveTimes(page.texts(), opens))));
  root.append(page.node);
}

/** @type {(id: string, signal: AbortSignal) => Promise<boolean>} */
async function exists(id, signal) {
  try {
    return Boolean(await call(`activities/${id}`, { signal }));
  } catch (error) {
    if (hasCode(error, "not_found")) return false;
    if (hasCode(error, "log_damaged")) return true;
    throw error;
  }
}

/** @type {(plan: Plan, now: string) => {action: string, effect: string, isRisky: boolean}} */
function timing(plan, now) {
  const { opens_at, closes_at } = plan.sale;
  switch (standing(plan, now)) {
    case "over": {
      const ends = [closes_at, plan.phases.at(-1)?.ends_at].filter(Boolean).sort();
      const effect = `This sale is already over: it ended on ${formatTime(ends[0])}. Nobody could buy.`;
      return { action: "Create it anyway", effect, isRisky: true };
    }
    case "open": {
      const cause = opens_at ? `Its opening, ${formatTime(opens_at)}, has passed.` : "It has no opening time.";
      return { action: "Create and open now", effect: `This sale goes on sale at once. ${cause}`, isRisky: true };
    }
    default: {
      const starts = [opens_at, ...plan.phases.map(({ starts_at }) => starts_at)];
      const next = starts.slice(plan.phases.length ? 1 : 0).find((at) => Date.parse(at) > Date.parse(now)) ?? opens_at;
      return { action: "Create activity", effect: `It opens on ${formatTime(next)}.`, isRisky: false };
    }
  }
}

/** @param {(opens: string) => void} move */
function mover(move) {
  const opens = Object.assign(timeInput("moved_to"), { required: true });
  const done = el("p", { className: "note", role: "status" });
  function send() {
    move(opens.value);
    done.textContent = "The close and the phases have moved with the opening.";
  }
  return box(
    "card stack",
    form("inline", send, timeField("Move the sale to", opens), submit("Move all times", "")),
    done,
  );
}
