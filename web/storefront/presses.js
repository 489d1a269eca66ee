// Makes one wish one call. Taps, clicks and keys that follow each other closely, or a key that is held, are one *run*.
// A run is spent once it has started an action, or once the buttons have changed under it, and the rest of it does
// nothing. A press on a disabled button spends nothing, so a buyer who hammers Buy still buys as the sale opens.

/** This long after the last press, and after the last change of the buttons, a press is a new wish. */
const QUIET_MS = 1000;

let isSpent = false;
let hasTriedToBuy = false;
/** On the monotonic clock. */
let lastAt = -Infinity;

/** Whether a press at this moment would do nothing. */
export const isRunSpent = () => isSpent && performance.now() - lastAt < QUIET_MS;

/** Ignores presses until the buyer has left off for a moment. */
export function spendRun({ wasPurchase = false } = {}) {
  isSpent = true;
  hasTriedToBuy ||= wasPurchase;
  lastAt = performance.now();
}

/** Lets the next press count, however soon it comes. */
export function renewRun() {
  isSpent = false;
  hasTriedToBuy = false;
}

/**
 * Goes by when the press was made, since a busy phone may deliver it much later.
 * @param {Event} event @param {boolean} isRepeat whether the system, which knows its user's pace, calls it a repeat
 */
function notePress({ timeStamp }, isRepeat) {
  if (!isRepeat && timeStamp - lastAt >= QUIET_MS) renewRun();
  lastAt = Math.max(lastAt, timeStamp);
}

/**
 * Stops the presses in `area` that must not count, before any handler or form sees them.
 * @param {HTMLElement} area @param {() => void} onStopped shows that the run goes on
 */
export function guardPresses(area, onStopped) {
  area.addEventListener("keydown", (event) => {
    if (event.key === "Enter" || event.key === " ") notePress(event, event.repeat);
  });
  // A tap, a key on a button, Enter in a form and a screen reader's command all end in a click.
  area.addEventListener(
    "click",
    (event) => {
      notePress(event, event.detail > 1);
      const button = /** @type {Element} */ (event.target).closest("button");
      // A buyer may go from signing in, or from a reload, to hammering Buy without a break.
      if (button?.hasAttribute("data-not-open") && !hasTriedToBuy) renewRun();
      if (!button || (!isSpent && button.ariaDisabled !== "true")) return;
      event.preventDefault();
      event.stopPropagation();
      onStopped();
    },
    { capture: true },
  );
}
