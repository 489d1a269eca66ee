// The refusal that the buyer's last action met: what it says, and for how long it is true.

import { chosenItem, chosenLine } from "./basket.js";
import { moment, texts } from "./language.js";
import { saleState } from "./schedule.js";
import { hold, nextChance, state } from "./state.js";

/** @import { Problem, Sale } from "./api.js" */
/** @import { Busy } from "./state.js" */

/** A status may be older than a refusal, so one that never agreed with it overrules it only after this long. */
const STATUS_LAG_MS = 3000;

let shownAt = 0;
let retryAfterMs = 0;
let hasStatusAgreed = false;

/** @param {Sale} sale */
const isAsAvailable = (sale) => chosenItem(sale).availability === state.refusal;
/** @param {Sale} sale */
const isInThatState = (sale) => saleState(sale) === state.refusal;
const mustStillWait = () => performance.now() - shownAt < Math.max(retryAfterMs, STATUS_LAG_MS);

/** The refusals that the page can judge for itself. @type {Record<string, (sale: Sale) => boolean>} */
const IS_STILL_TRUE = {
  all_held: isAsAvailable,
  sold_out: isAsAvailable,
  off_sale: isAsAvailable,
  paused: isInThatState,
  halted: isInThatState,
  closed: isInThatState,
  not_open: (sale) => saleState(sale) === "scheduled",
  not_enough_stock: (sale) => (chosenItem(sale).obtainable ?? 0) < chosenLine(sale).quantity,
  rate_limited: mustStillWait,
  too_many_guesses: mustStillWait,
};

/** Any other refusal may rest on these. @param {Sale} sale */
function rulesOf(sale) {
  const limits = [sale.limit_per_buyer, sale.max_per_order, chosenItem(sale).limit_per_buyer];
  return [saleState(sale), sale.phase?.id, sale.phase?.tiers, sale.phase?.limit_per_buyer, ...limits].join();
}

/** @param {Problem} problem @param {Busy} refused the action that met it */
export function noteRefusal(problem, refused) {
  Object.assign(state, { refusal: problem.code, nextAt: problem.nextAt, refused });
  shownAt = performance.now();
  retryAfterMs = problem.retryAfterMs;
  hasStatusAgreed = Boolean(state.sale && IS_STILL_TRUE[problem.code]?.(state.sale));
}

/** Drops the refusal if a new status shows that it no longer holds. @param {Sale} sale @param {Sale} before */
export function reviewRefusal(sale, before) {
  const isTrue = IS_STILL_TRUE[state.refusal]?.(sale);
  const isOverruled = isTrue === false && (hasStatusAgreed || performance.now() - shownAt > STATUS_LAG_MS);
  hasStatusAgreed ||= isTrue === true;
  const haveRulesChanged = !isTrue && rulesOf(sale) !== rulesOf(before);
  const isOutdated = state.nextAt ? !nextChance() : haveRulesChanged;
  if (isOverruled || isOutdated) state.refusal = "";
}

export function refusalText() {
  if (!state.refusal) return "";
  const t = texts();
  const isChange = state.refused === "changing";
  /** @type {Record<string, string>} */
  const words = { ...t.refusals, ...(isChange && t.changeRefusals) };
  const reassurance = isChange && hold() && t.holdStands;
  const advice = nextChance() && t.tryAgainAt(moment(nextChance()));
  return [words[state.refusal] ?? words.unknown, reassurance, advice].filter(Boolean).join(t.space);
}
