// What creating and editing share: a form whose draft survives, and which sends nothing until it has been reviewed.

import { ask } from "../parts/dialog.js";
import { box, button, el, go, note } from "../parts/dom.js";
import { draftStore } from "../parts/drafts.js";
import { form, submit } from "../parts/form.js";
import { hasCode } from "../parts/problem.js";
import { editor } from "./editor.js";

/** @import { Plan } from "./plan.js" */
/** @typedef {{base: Plan, texts: Plan, reason?: string}} Draft */

/**
 * @param {object} page
 * @param {string} page.name The draft's.
 * @param {Draft} page.fresh What the form holds if there is no draft.
 * @param {string} [page.now] The node's time, if the sale exists.
 * @param {string} page.cancelTo
 * @param {HTMLElement} [page.reasonField]
 * @param {(plan: Plan, base: Plan) => Promise<unknown>} page.review
 */
export function planForm({ name, fresh, now, cancelTo, reasonField, review }) {
  const store = draftStore(name);
  /** @type {Draft | null} */
  const draft = store.read();
  let { base } = draft ?? fresh;
  let fields = editor(base, (draft ?? fresh).texts, now);
  const reason = reasonField?.querySelector("input");
  if (reason) reason.value = draft?.reason ?? "";
  const save = () => store.write({ base, texts: fields.texts(), reason: reason?.value });

  /** @param {string} to */
  function leave(to) {
    store.clear();
    go(to);
  }

  const startAgain = button("Start again", () => leave(location.hash));
  const restored = draft
    ? box("card bar", note("This is what you typed earlier. It has not been sent."), startAgain)
    : "";
  const actions = box(
    "actions",
    submit("Review"),
    button("Cancel", () => leave(cancelTo)),
  );
  const last = reasonField ? box("card stack", reasonField, actions) : actions;
  const node = form("stack narrow", () => review(fields.read(), base), restored, fields.node, last);
  // The browser cannot point at a field that is folded away, so the editor makes all the checks.
  node.noValidate = true;
  node.addEventListener("input", save);

  return {
    node,
    leave,
    texts: () => fields.texts(),
    /** @type {(texts: Plan, newBase?: Plan) => void} */
    refill(texts, newBase = base) {
      const old = fields.node;
      base = newBase;
      fields = editor(base, texts, now);
      old.replaceWith(fields.node);
      save();
    },
  };
}

/**
 * Asks before sending. A refusal that the form must mend closes the dialog and is thrown, for the form to show.
 * @param {HTMLElement} root
 * @param {Parameters<typeof ask>[1]} question
 * @returns {Promise<boolean>} Whether it was done.
 */
export async function confirmPlan(root, { fields = [], send, ...question }) {
  // The keyboard must be able to scroll a long preview.
  const preview = el(
    "div",
    { className: "preview stack", role: "group", ariaLabel: "Preview", tabIndex: 0 },
    ...fields,
  );
  const outcome = await ask(root, {
    ...question,
    fields: [preview],
    async send(...given) {
      try {
        await send(...given);
        return true;
      } catch (error) {
        if (hasCode(error, "invalid")) return error;
        throw error;
      }
    },
  });
  if (outcome instanceof Error) throw outcome;
  return outcome === true;
}
