// Calls to a node. A call gives its answer or throws a `Problem`, and no call waits or repeats without bound.

/**
 * @typedef {{item: string, quantity: number, price: number}} Line
 * @typedef {{id: string, title: string, price: number, availability: "available" | "all_held" | "sold_out",
 *   available?: number}} Item
 * @typedef {"scheduled" | "open" | "paused" | "halted" | "closed"} Phase
 * @typedef {{id: string, title: string, state: Phase, opens_at: string, closes_at: string | null, currency: string,
 *   currency_decimals?: number, limit_per_buyer: number | null, checkout: "hold" | "instant",
 *   admission: "race" | "draw", challenge: boolean,
 *   line?: {reached: Record<string, number>, queued?: string[], drawn?: boolean}, items: Item[]}} Sale
 * @typedef {{id: string, activity: string, status: "held" | "confirmed" | "expired" | "released" | "refunded",
 *   lines: Line[], total: number, created_at: string, expires_at: string, refunds: {lines: Line[]}[],
 *   rejected_payments: {repaid: boolean}[]}} Reservation
 * @typedef {{id: string, status: "waiting" | "served" | "withdrawn" | "lost", rank: number | null,
 *   ahead: number | null, reason: string | null, lines: Line[]}} Entry
 * @typedef {{buyer: string, token: string}} Session
 * @typedef {{method?: string, token?: string, key?: string, body?: object, cache?: RequestCache}} Options
 */

const TRIES = 4;
const PATIENCE_MS = 10_000;
const FIRST_BACK_OFF_MS = 500;
const LARGEST_PAGE = 1000;

export class Problem extends Error {
  /** @param {string} code @param {number} [status] 0 if nothing came back */
  constructor(code, status = 0, retryAfterMs = 0) {
    super(code);
    this.code = code;
    this.status = status;
    this.retryAfterMs = retryAfterMs;
  }

  /** Whether the same request may get another answer. Such a problem says nothing of what an earlier try did. */
  get isPassing() {
    return [0, 408, 429].includes(this.status) || this.status >= 500;
  }
}

/** Waits for one to two times `ms`, so that a crowd does not come back all at once. @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms * (1 + Math.random())));

/** One try. @param {string} url @param {Options} [options] @returns {Promise<any>} */
export async function call(url, { method, token, key, body, cache } = {}) {
  const headers = {
    ...(token && { Authorization: `Bearer ${token}` }),
    ...(key && { "Idempotency-Key": key }),
    ...(body && { "Content-Type": "application/json" }),
  };
  const signal = AbortSignal.timeout(PATIENCE_MS);
  let response;
  try {
    response = await fetch(url, { method, headers, body: JSON.stringify(body), cache, signal });
    if (response.ok) return await response.json();
  } catch {
    throw new Problem("unavailable");
  }
  // A proxy's error page is not JSON.
  const { code = response.status >= 500 ? "unavailable" : "unknown" } = await response.json().catch(() => ({}));
  throw new Problem(code, response.status, 1000 * Number(response.headers.get("Retry-After")) || 0);
}

/** Every page of one of a buyer's lists. @param {string} url @param {string} list @param {string} token */
export async function readAll(url, list, token) {
  let page = await call(`${url}/${list}`, { token });
  const all = page[list];
  while (page.next_cursor) {
    page = await call(`${url}/${list}?limit=${LARGEST_PAGE}&cursor=${page.next_cursor}`, { token });
    all.push(...page[list]);
  }
  return all;
}

/** A few tries, of a request that is safe to repeat. @param {string} url @param {Options} options */
export async function insist(url, options) {
  for (let tries = 1; ; tries++) {
    try {
      return await call(url, options);
    } catch (error) {
      if (!(error instanceof Problem && error.isPassing) || tries === TRIES) throw error;
      if (error.retryAfterMs > PATIENCE_MS) throw error;
      await pause(Math.max(error.retryAfterMs, FIRST_BACK_OFF_MS * 2 ** (tries - 1)));
    }
  }
}
