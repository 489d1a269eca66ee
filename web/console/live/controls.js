// An admin's changes to a running sale. Each is confirmed in a dialog, needs a reason, and is safe to send again.

import { ask } from "../parts/dialog.js";
import { box, button, find, update } from "../parts/dom.js";
import { field, input, select } from "../parts/form.js";

/** @import { Status, View } from "../types" */

const SWITCHES = {
  pause: {
    title: "Pause the sale",
    effect: "Nobody can reserve until you resume. Holds can still be paid for, and still expire.",
  },
  resume: { title: "Resume the sale", effect: "Buyers can reserve again at once, if the sale is within its times." },
  close: {
    title: "Close for good",
    effect: "Closing is final: the sale can never be opened again. Holds can still be paid for.",
    isRisky: true,
  },
};

/**
 * @param {View} view
 * @param {(status: Status) => void} onChanged
 */
export function controls({ root, signal, activity }, onChanged) {
  /** @type {Status} */
  let status;

  /**
   * @param {string} route
   * @param {Omit<Parameters<typeof ask>[1], "send">} question
   * @param {() => object} [read]
   */
  async function change(route, question, read) {
    const answer = await ask(root, {
      ...question,
      needsReason: true,
      send: (sendChange, reason) =>
        sendChange(`activities/${activity}/${route}`, { body: { ...read?.(), reason }, signal }),
    });
    if (answer?.state) onChanged(answer);
  }

  /** @returns {[string, string][]} */
  const items = () => status.items.map(({ id, title }) => [id, id === title ? id : `${title} (${id})`]);

  function adjust() {
    const item = select("item", items());
    const units = input("change", { type: "number", required: true, min: "-1000000000", max: "1000000000" });
    const question = {
      title: "Adjust stock",
      effect: "Added units go on sale at once. Only available units can be taken.",
      fields: [field("Item", item), field("Change", units, "Such as 50 to add, or -10 to take away.")],
    };
    change("stock-adjustments", question, () => ({ item: item.value, change: units.valueAsNumber }));
  }

  function releaseHolds() {
    const item = select("item", [["", "All items"], ...items()]);
    const effect = "Unpaid holds end, and their units go back on sale. A later payment for one must be given back.";
    const question = { title: "Release holds", effect, isRisky: true, fields: [field("Holds of", item)] };
    change("release-holds", question, () => ({ item: item.value || undefined }));
  }

  function endHalt() {
    // A halt that comes while the dialog is open has lost other sales, and must not be ended unseen.
    const halt = status.halt?.seq;
    const isDone = input("made_up", { type: "checkbox", required: true });
    const question = {
      title: "Resume the halted sale",
      effect: "The log has lost events. Withdraw the units of lost reservations first, or they are sold again.",
      isRisky: true,
      fields: [field("I have made up for the lost sales", isDone)],
    };
    change("resume", question, () => ({ halt }));
  }

  function askToToggle() {
    const route = status.state === "paused" ? "resume" : "pause";
    change(route, SWITCHES[route]);
  }

  const toggle = button("", askToToggle);
  const release = button("Release holds", releaseHolds);
  const stock = button("Adjust stock", adjust);
  const close = button("Close", () => change("close", SWITCHES.close), "risky");
  const node = box("actions", toggle, stock, release, close);
  return {
    node,
    adjust,
    endHalt,
    /** @param {Status} latest */
    show(latest) {
      status = latest;
      update(toggle, status.state === "paused" ? "Resume" : "Pause");
      const isClosed = status.state === "closed";
      const unwanted = new Map([
        [toggle, isClosed || status.state === "halted"],
        [stock, isClosed],
        [release, isClosed && !status.items.some(({ held }) => held > 0)],
        [close, isClosed],
      ]);
      for (const [control, isHidden] of unwanted) {
        if (isHidden && control === document.activeElement) find("h1").focus();
        control.toggleAttribute("hidden", isHidden);
      }
    },
  };
}
