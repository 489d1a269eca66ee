// A change that is confirmed in a dialog. It is safe to send again, and the dialog stays until it has been answered.

import { changeCaller } from "./api.js";
import { box, button, el, note } from "./dom.js";
import { field, form, input, submit } from "./form.js";
import { Problem, hasCode } from "./problem.js";

/** @import { Child } from "./dom.js" */

const DONE_BEFORE = "An earlier try went through, with other values. Cancel, and check what it did.";

/**
 * @param {HTMLElement} root The page's, so that the dialog leaves with it.
 * @param {object} question
 * @param {string} question.title
 * @param {string} [question.action] The button's text, if it is not the title.
 * @param {Child} [question.effect] What it will do.
 * @param {boolean} [question.isRisky]
 * @param {Child[]} [question.fields]
 * @param {boolean} [question.needsReason]
 * @param {(sendChange: ReturnType<typeof changeCaller>, reason: string) => Promise<unknown>} question.send
 * @returns {Promise<any>} Once the dialog has closed: what `send` gave, or undefined if it was cancelled.
 */
export function ask(root, { title, action = title, effect = "", isRisky, fields = [], needsReason, send }) {
  const sendChange = changeCaller();
  const dialog = el("dialog", { ariaLabel: title });
  const reason = input("reason", { required: true, pattern: ".*\\S.*", spellcheck: true });
  let isSending = false;
  /** @type {unknown} */
  let answer;

  async function confirm() {
    isSending = true;
    try {
      answer = await send(sendChange, reason.value.trim());
      dialog.close();
    } catch (error) {
      throw hasCode(error, "key_reused") ? new Problem({ code: error.code, detail: DONE_BEFORE }) : error;
    } finally {
      isSending = false;
    }
  }

  const cancel = button("Cancel", () => dialog.close());
  const parts = [
    el("h2", {}, title),
    isRisky ? el("p", { className: "warning" }, effect) : note(effect),
    ...fields,
    needsReason ? field("Reason", reason, "It stays in the log, with your key's name.") : "",
    box("actions", submit(action, isRisky ? "danger" : "primary"), cancel),
  ];
  dialog.append(form("stack", confirm, ...parts));
  // With nothing to type, the focus would be on the confirming button, where a second Enter would press it.
  cancel.autofocus = !dialog.querySelector("input, select, textarea");
  // The second half of a double click must not confirm, nor take the focus from the first field.
  dialog.addEventListener("mousedown", (event) => event.target === dialog && event.preventDefault());
  dialog.addEventListener("click", (event) => event.detail > 1 && isButton(event) && stop(event), { capture: true });
  root.appendChild(dialog).showModal();

  return new Promise((resolve) => {
    dialog.onclose = () => {
      // A change that is on its way cannot be called back, and only this dialog can tell of it or safely repeat it.
      if (isSending && dialog.isConnected) return dialog.showModal();
      dialog.remove();
      resolve(answer);
    };
  });
}

/** @param {Event} event */
const isButton = ({ target }) => target instanceof HTMLButtonElement;

/** @param {Event} event */
function stop(event) {
  event.preventDefault();
  event.stopPropagation();
}
