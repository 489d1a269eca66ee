// Times as the user reads and types them: in the browser's zone. The API gets and gives UTC.

import { Problem } from "./problem.js";

export const ZONE = new Intl.DateTimeFormat().resolvedOptions().timeZone;

/** @type {(options: Intl.DateTimeFormatOptions) => (time: string | number) => string} */
function formatter(options) {
  const format = new Intl.DateTimeFormat([], { hour: "2-digit", minute: "2-digit", hourCycle: "h23", ...options });
  return (time) => format.format(new Date(time));
}

const DAY = /** @type {const} */ ({ year: "numeric", month: "short", day: "numeric", timeZoneName: "short" });

export const formatTime = formatter({ ...DAY, second: "2-digit" });
export const formatInstant = formatter({ ...DAY, second: "2-digit", fractionalSecondDigits: 3 });
export const formatClock = formatter({ second: "2-digit" });
export const formatDay = formatter({ month: "short", day: "numeric" });

/** @param {string} time As the value of a `datetime-local` input. */
export function toLocal(time) {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 19);
}

/**
 * Reads a `datetime-local` input. Of a time that comes twice, as the clocks go back, it gives the first.
 * @param {{value: string, name: string}} input
 */
export function readTime({ value, name }) {
  if (!value) return undefined;
  const time = new Date(value).toJSON();
  // Date moves a time that the clocks skip, and says nothing.
  if (!time || !toLocal(time).startsWith(value.slice(0, 16))) {
    throw new Problem({ code: "invalid", field: name, detail: `There is no such time in ${ZONE}.` });
  }
  return time;
}
