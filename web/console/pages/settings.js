// An activity's settings: to read, and for an admin to edit. An edit sends only what the admin changed, and is held
// back if somebody else has changed the same setting since the form was filled.

import { openActivity } from "../parts/activity.js";
import { call } from "../parts/api.js";
import { box, el, withQuery } from "../parts/dom.js";
import { field, input } from "../parts/form.js";
import { refresher } from "../parts/list.js";
import { Problem, invalid } from "../parts/problem.js";
import { codeCards } from "../settings/codes.js";
import { differenceTable, differences, inWords, patchOf, rebase } from "../settings/difference.js";
import { textsOf } from "../settings/editor.js";
import { planOf, standing } from "../settings/plan.js";
import { confirmPlan, planForm } from "../settings/review.js";
import { summary } from "../settings/summary.js";

/** @import { Difference } from "../settings/difference.js" */
/** @import { Plan } from "../settings/plan.js" */
/** @import { View } from "../types" */

const NEW_STANDINGS = {
  open: "With these times the sale is open at once.",
  over: "With these times the sale is over at once.",
  later: "With these times the sale is not open now.",
};

/** @param {View} view */
const fetchPlan = async ({ activity, signal }) => planOf(await call(`activities/${activity}/settings`, { signal }));

/** @param {View} view */
export async function showSettings(view) {
  const { root, signal, activity } = view;
  const isAdmin = view.caller.role === "admin";
  const actions = [
    el("a", { href: withQuery("#/new", { from: activity }), className: "button" }, "Copy this sale"),
    el("a", { href: `#/activities/${activity}/settings/edit`, className: "button primary" }, "Edit settings"),
  ];
  await openActivity(view, "Settings", isAdmin ? actions : []);
  const cards = box("stack");
  const fresh = refresher(async () => {
    const plan = await fetchPlan(view);
    const { sections, lists } = summary(plan);
    cards.replaceChildren(...lists, box("pair", ...sections));
    return plan;
  }, signal);
  const plan = await fresh.reload();
  root.append(fresh.node, cards, ...(isAdmin ? codeCards(view, plan, fresh.refresh) : []));
}

/** @param {View} view */
export async function showEdit(view) {
  const { root, signal, activity } = view;
  await openActivity(view, "Settings");
  if (view.caller.role !== "admin") throw new Problem({ code: "forbidden", detail: "Only an admin edits settings." });
  const back = `#/activities/${activity}/settings`;
  const reason = input("reason", { spellcheck: true, ariaRequired: "true" });

  /**
   * Gives the plan as it is now, and as it would be. After a clash the form begins from the former, so that an admin
   * who has been told can replace the other's value.
   * @type {(mine: Difference[], base: Plan) => Promise<{current: Plan, merged: Plan}>}
   */
  async function checkForClashes(mine, base) {
    const current = await fetchPlan(view);
    const { merged, clashes } = rebase(mine, base, current);
    if (!clashes.length) return { current, merged };
    page.refill(textsOf(merged, current), current);
    const told = clashes.map((clash) => {
      const [setting, from, to] = inWords(clash, base, current);
      return `${setting} went from “${from}” to “${to}”.`;
    });
    const advice = "Nothing was saved. Review again to replace that with yours, or cancel.";
    throw invalid("", `The sale has been changed since you began. ${told.join(" ")} ${advice}`);
  }

  /** @type {(plan: Plan, base: Plan) => Promise<void>} */
  async function review(plan, base) {
    const mine = differences(base, plan);
    const { current, merged } = await checkForClashes(mine, base);
    const found = differences(current, merged);
    if (!found.length) throw invalid("", "Nothing differs from the sale's settings.");
    if (!reason.value.trim()) throw invalid(reason.name, "Say why, for the log.");
    const { now } = await call("time", { signal });
    const isRisky = standing(merged, now) !== standing(current, now);
    const body = { ...patchOf(found), reason: reason.value.trim() };
    const isDone = await confirmPlan(root, {
      title: "Save these changes?",
      action: "Save",
      effect: isRisky
        ? NEW_STANDINGS[standing(merged, now)]
        : "They apply at once. Holds and orders keep their prices.",
      isRisky,
      fields: [differenceTable(found, current, merged)],
      async send(sendChange) {
        await checkForClashes(found, current);
        await sendChange(`activities/${activity}`, { method: "PATCH", body, signal });
      },
    });
    if (isDone) page.leave(back);
  }

  const [base, { now }] = await Promise.all([fetchPlan(view), call("time", { signal })]);
  const reasonField = field("Reason", reason, "It stays in the log, with your key's name.");
  const fresh = { base, texts: textsOf(base, base) };
  const page = planForm({ name: `settings:${activity}`, fresh, now, cancelTo: back, reasonField, review });
  root.append(page.node);
}
