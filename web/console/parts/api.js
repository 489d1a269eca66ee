// Calls the node, and knows whether it answers. The key lasts as long as the tab and travels only in a header, so no
// other site can make the browser send it.

import { find, withQuery } from "./dom.js";
import { Problem } from "./problem.js";

const KEY = "doorbuster-key";
const PATIENCE_MS = 8_000;
/** For calls that read a whole log. */
export const LONG_PATIENCE_MS = 600_000;

/** Fires `change` on signing in or out, with the reason if it was not the user's wish. */
export const session = new EventTarget();

export const hasKey = () => KEY in sessionStorage;

/** @param {string} key */
export function signIn(key) {
  sessionStorage.setItem(KEY, key);
  session.dispatchEvent(new CustomEvent("change", { detail: "" }));
}

export function signOut(reason = "") {
  sessionStorage.removeItem(KEY);
  session.dispatchEvent(new CustomEvent("change", { detail: reason }));
}

/** @param {number} ms */
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @type {Promise<void> | undefined} */
let outage;

/** Waits for the end of an outage, if there is one. */
export const reachable = async () => outage;

async function sitOutOutage() {
  const isUp = () =>
    fetch("healthz", { signal: AbortSignal.timeout(PATIENCE_MS) }).then(
      ({ ok }) => ok,
      () => false,
    );
  find("#banner").hidden = false;
  do await sleep(1000);
  while (!(await isUp()));
  find("#banner").hidden = true;
  outage = undefined;
}

/**
 * @typedef {object} Options
 * @property {import("./dom.js").Query} [query]
 * @property {object} [body] Makes it a POST. A Blob goes as it is, and anything else as JSON.
 * @property {string} [method] In place of that.
 * @property {Record<string, string>} [headers]
 * @property {string} [key] In place of the session's.
 * @property {AbortSignal} [signal]
 * @property {number} [patienceMs]
 */

/**
 * Gives the whole answer, as JSON or else as a Blob, or throws a Problem.
 * @param {string} path Under `v1/`.
 * @param {Options} options
 * @returns {Promise<any>}
 */
export async function call(path, { query, body, method, headers, key, signal, patienceMs = PATIENCE_MS } = {}) {
  const credential = key ?? sessionStorage.getItem(KEY);
  const isFile = body instanceof Blob;
  const type = isFile ? "application/octet-stream" : "application/json";
  let problem;
  try {
    const response = await fetch(withQuery(`v1/${path}`, query), {
      method: method ?? (body ? "POST" : "GET"),
      body: isFile ? body : JSON.stringify(body),
      headers: { Authorization: `Bearer ${credential}`, "Content-Type": type, ...headers },
      signal: AbortSignal.any([AbortSignal.timeout(patienceMs), ...(signal ? [signal] : [])]),
    });
    if (response.ok) return await (headers?.Accept ? response.blob() : response.json());
    problem = await response.json();
  } catch {
    signal?.throwIfAborted();
  }
  // No answer, half of one, or a proxy's error page.
  if (!problem?.code) {
    outage ??= sitOutOutage();
    const advice = body ? " It may have been done; sending it again from here is safe." : "";
    throw new Problem({ code: "unreachable", detail: `The server did not answer in full.${advice}` });
  }
  if (problem.code === "unauthenticated" && credential === sessionStorage.getItem(KEY)) {
    signOut("The server no longer accepts your key. Sign in again.");
  }
  throw new Problem(problem);
}

/** `crypto.randomUUID` is missing on a plain http origin. */
const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * Gives a `call` for one form's changes. Every try has the same Idempotency-Key until one succeeds, so a change whose
 * reply was lost is not made again.
 * @returns {typeof call}
 */
export function changeCaller() {
  let idempotencyKey = randomKey();
  return async (path, options) => {
    const answer = await call(path, {
      ...options,
      headers: { ...options?.headers, "Idempotency-Key": idempotencyKey },
    });
    idempotencyKey = randomKey();
    return answer;
  };
}
