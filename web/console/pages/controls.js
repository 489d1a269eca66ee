// An admin's changes to a running sale. Each is confirmed in a dialog, needs a reason, and is safe to send again.

import { changeCaller } from "../parts/api.js";
import { box, button, el, find, note, update } from "../parts/dom.js";
import { field, form, input, select, submit } from "../parts/form.js";
import { Problem } from "../parts/problem.js";

/** @import { Status, View } from "../types" */

const SWITCHES = {
  pause: ["Pause the sale", "Nobody can reserve until you resume. Holds can still be paid for, and still expire."],
  resume: ["Resume the sale", "Buyers can reserve again at once, if the sale is within its times."],
  close: ["Close for good", "Closing is final: the sale can never be opened again. Holds can still be paid for."],
};
const AFTER_A_HALT = "The log has lost events. Withdraw the units of lost reservations first, or they are sold again.";
const DONE_BEFORE = "An earlier try went through, with other values. Cancel, and check the sale.";

/**
 * @param {View} view
 * @param {(status: Status) => void} onChanged
 */
export function controls({ root, signal, activity }, onChanged) {
  /** @type {Status} */
  let status;
  const isStopped = () => ["paused", "halted"].includes(status.state);

  /**
   * @param {string} route
   * @param {string[]} words The action's name, and what it will do.
   * @param {{fields?: HTMLElement[], read?: () => object}} more
   */
  function ask(route, [title, effect], { fields = [], read } = {}) {
    const isRisky = route === "close" || effect === AFTER_A_HALT;
    const sendChange = changeCaller();
    const dialog = el("dialog", { ariaLabel: title });
    const reason = input("reason", { required: true, pattern: ".*\\S.*", spellcheck: true });
    let isSending = false;
    async function send() {
      const body = { ...read?.(), reason: reason.value.trim() };
      isSending = true;
      try {
        const changed = await sendChange(`activities/${activity}/${route}`, { body, signal });
        dialog.close();
        onChanged(changed);
      } catch (error) {
        const isDone = error instanceof Problem && error.code === "key_reused";
        throw isDone ? new Problem({ code: error.code, detail: DONE_BEFORE }) : error;
      } finally {
        isSending = false;
      }
    }
    const parts = [
      el("h2", {}, title),
      isRisky ? el("p", { className: "warning" }, effect) : note(effect),
      ...fields,
      field("Reason", reason, "It stays in the log, with your key's name."),
      box("actions", submit(title, isRisky ? "danger" : "primary"), button("Cancel", () => dialog.close())),
    ];
    dialog.append(form("stack", send, ...parts));
    // A change that is on its way cannot be called back, and only this dialog can tell of it or safely repeat it.
    dialog.onclose = () => (isSending && dialog.isConnected ? dialog.showModal() : dialog.remove());
    // The second half of a double click lands on the backdrop, and would take the focus from the first field.
    dialog.addEventListener("mousedown", (event) => event.target === dialog && event.preventDefault());
    root.appendChild(dialog).showModal();
  }

  function askToAdjust() {
    const item = select("item", status.items.map(({ id, title }) => [id, id === title ? id : `${title} (${id})`]));
    const change = input("change", { type: "number", required: true, min: "-1000000000", max: "1000000000" });
    ask("stock-adjustments", ["Adjust stock", "Added units go on sale at once. Only available units can be taken."], {
      fields: [field("Item", item), field("Change", change, "Such as 50 to add, or -10 to take away.")],
      read: () => ({ item: item.value, change: change.valueAsNumber }),
    });
  }

  function askToToggle() {
    if (!isStopped()) return ask("pause", SWITCHES.pause);
    ask("resume", status.state === "halted" ? ["Resume the halted sale", AFTER_A_HALT] : SWITCHES.resume);
  }

  const toggle = button("", askToToggle);
  const close = button("Close", () => ask("close", SWITCHES.close), "risky");
  const node = box("actions", toggle, button("Adjust stock", askToAdjust), close);
  return {
    node,
    /** @param {Status} latest */
    show(latest) {
      status = latest;
      update(toggle, isStopped() ? "Resume" : "Pause");
      if (status.state === "closed" && node.matches(":focus-within")) find("h1").focus();
      node.toggleAttribute("hidden", status.state === "closed");
    },
  };
}
