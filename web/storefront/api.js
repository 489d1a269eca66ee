// Calls to a node. A call gives its answer or throws a `Problem`, and no call waits or repeats without bound.

/**
 * @typedef {{item: string, quantity: number, price: number, codes?: string[], void_codes?: string[]}} Line
 * @typedef {{id: string, title: string, price: number, limit_per_buyer?: number, codes?: "generated" | "imported",
 *   availability: "available" | "all_held" | "sold_out" | "off_sale", available?: number, held?: number,
 *   obtainable?: number}} Item
 * @typedef {"scheduled" | "open" | "paused" | "halted" | "closed"} SaleState
 * @typedef {{id: string, starts_at: string, ends_at: string | null, tiers: string[] | null,
 *   limit_per_buyer: number | null}} Phase
 * @typedef {{id: string, title: string, state: SaleState, opens_at: string, closes_at: string | null, currency: string,
 *   currency_decimals?: number, limit_per_buyer: number | null, max_per_order?: number, checkout: "hold" | "instant",
 *   admission: "race" | "draw", challenge: boolean, phase: Phase | null, next_phase: Phase | null,
 *   restocked_later?: string[],
 *   line?: {reached: Record<string, number>, queued?: string[], drawn?: boolean,
 *   beacon?: "quicknet" | "other" | "none"}, seq?: number, items: Item[],
 *   quotas?: {items: string[], available?: number, held?: number}[]}} Sale
 * @typedef {{id: string, activity: string, status: "held" | "confirmed" | "expired" | "released" | "refunded",
 *   lines: Line[], total: number, discount: number, created_at: string, expires_at: string, phase?: string,
 *   refunds: {lines: Line[], amount: number, payment_ref: string | null}[], part_payments: {amount: number}[],
 *   rejected_payments: {repaid: boolean}[]}} Reservation
 * @typedef {{id: string, status: "waiting" | "served" | "withdrawn" | "lost", rank: number | null,
 *   ahead: number | null, reason: string | null, reservation: string | null, lines: Line[]}} Entry
 * @typedef {{code?: string, field?: string, limit?: string, phase?: string, next_at?: string}} ProblemBody
 * @typedef {{buyer: string, token: string}} Session
 * @typedef {{method?: string, token?: string, key?: string, body?: object, cache?: RequestCache,
 *   isText?: boolean}} Options
 */

const TRIES = 4;
/** How long a call waits for its answer: the least at first, and up to the most on a connection that proves slow. */
const LEAST_TIMEOUT_MS = 4000;
const MOST_TIMEOUT_MS = 16_000;
const LONGEST_RETRY_AFTER_MS = 10_000;
const FIRST_BACK_OFF_MS = 500;
const LARGEST_PAGE = 1000;

/** How long the last call of each method and URL took, or waited in vain. @type {Map<string, number>} */
const lastTook = new Map();

export class Problem extends Error {
  /** @param {string} code @param {number} [status] 0 if nothing came back */
  constructor(code, status = 0, retryAfterMs = 0, nextAt = "") {
    super(code);
    this.code = code;
    this.status = status;
    this.retryAfterMs = retryAfterMs;
    /** When a phase starts that may lift the refusal. */
    this.nextAt = nextAt;
  }

  /** Whether the same request may get another answer. Such a problem says nothing of what an earlier try did. */
  get isPassing() {
    // To send a wrong access code again would only use up the buyer's next guess.
    if (this.code === "too_many_guesses") return false;
    return [0, 408, 429].includes(this.status) || this.status >= 500;
  }
}

/** Waits for one to two times `ms`, so that a crowd does not come back all at once. @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms * (1 + Math.random())));

/** One try. @param {string} url @param {Options} [options] @returns {Promise<any>} */
export async function call(url, { method, token, key, body, cache, isText } = {}) {
  const headers = {
    ...(token && { Authorization: `Bearer ${token}` }),
    ...(key && { "Idempotency-Key": key }),
    ...(body && { "Content-Type": "application/json" }),
  };
  const target = `${method} ${url}`;
  const timeout = Math.min(Math.max(2 * (lastTook.get(target) ?? 0), LEAST_TIMEOUT_MS), MOST_TIMEOUT_MS);
  const signal = AbortSignal.timeout(Math.ceil(timeout));
  const sentAt = performance.now();
  let response;
  try {
    response = await fetch(url, { method, headers, body: JSON.stringify(body), cache, signal });
    if (response.ok) return await (isText ? response.text() : response.json());
  } catch {
    throw new Problem("unavailable");
  } finally {
    lastTook.set(target, performance.now() - sentAt);
  }
  // A proxy's error page is not JSON.
  /** @type {ProblemBody} */
  const problem = await response.json().catch(() => ({}));
  const code = exactCode(problem) ?? (response.status >= 500 ? "unavailable" : "unknown");
  throw new Problem(code, response.status, 1000 * Number(response.headers.get("Retry-After")) || 0, problem.next_at);
}

/** The node's code, or one of the page's own where a buyer needs to be told more. @param {ProblemBody} problem */
function exactCode({ code, field, limit, phase, next_at }) {
  if (code === "rate_limited" && limit === "access_code") return "too_many_guesses";
  if (code === "invalid" && field === "access_code") return "code_invalid";
  if (code === "invalid" && field === "lines") return "too_many_units";
  if (code === "limit_reached" && phase) return "phase_limit";
  return code === "not_eligible" && next_at ? "phase_tier" : code;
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

/**
 * A few tries, of a request that is safe to repeat.
 * @param {string} url @param {Options} options
 * @param {() => boolean} [isWanted] asked before each try
 */
export async function insist(url, options, isWanted = () => true) {
  for (let tries = 1; isWanted(); tries++) {
    try {
      return await call(url, options);
    } catch (error) {
      if (!(error instanceof Problem && error.isPassing) || tries === TRIES) throw error;
      if (error.retryAfterMs > LONGEST_RETRY_AFTER_MS) throw error;
      await pause(Math.max(error.retryAfterMs, FIRST_BACK_OFF_MS * 2 ** (tries - 1)));
    }
  }
  throw new Problem("taken_back");
}
