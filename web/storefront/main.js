// Keeps the state current, and carries out what the buyer asks, one action at a time.
// A crowd polls only the public status, which a CDN can serve. A buyer's own records are read when there is cause.

import { Problem, call, insist, pause, readAll } from "./api.js";
import * as attempt from "./attempt.js";
import { chosenLine, holdToChange, isExactly, unanswered } from "./basket.js";
import { setClock } from "./clock.js";
import { element, field } from "./dom.js";
import { switchLanguage } from "./language.js";
import { isOwnStale } from "./polling.js";
import { guardPresses, renewRun, spendRun } from "./presses.js";
import { saveReceipt } from "./proof.js";
import { noteRefusal, reviewRefusal } from "./refusal.js";
import { noteStatus, phaseToBuyIn } from "./schedule.js";
import * as shop from "./shop.js";
import { amountDue, haveItem, hold, holds, questioned, setRecords, state, story, waitingEntries } from "./state.js";
import { thisTab } from "./storage.js";
import { render } from "./view.js";

/** @import { Line, Sale, Session } from "./api.js" */
/** @import { Busy } from "./state.js" */

const POLL_MS = 1000;
const TROUBLED_POLL_MS = 2500;
const TICK_MS = 200;
/** After these refusals nothing was bought and the wish stands, so a buyer who goes on pressing tries again. */
const NOT_YET = ["not_open", "paused", "halted", "all_held"];

/** The activity's. */
let url = "";
/** Counts the changes to the buyer's records, so that a slow read cannot undo a newer one. */
let ownVersion = 0;

/** @param {RequestCache} [cache] */
async function readSale(cache) {
  /** @type {Sale} */
  const sale = await call(url, { cache });
  noteStatus(sale);
  if (state.sale && !state.busy) reviewRefusal(sale, state.sale);
  state.sale = sale;
  state.asksForCode ||= Boolean(phaseToBuyIn(sale)?.tiers);
  state.choice ||= (sale.items.find((item) => item.availability === "available") ?? sale.items[0]).id;
  return sale;
}

/** @param {Sale} sale @param {Session} session */
async function readOwn(sale, session) {
  const [version, before, { token }] = [++ownVersion, story(), session];
  // Entries first: one that is served then has its reservation in the second answer.
  const entries = sale.line || waitingEntries().length ? await readAll(url, "entries", token) : state.entries;
  const reservations = await readAll(url, "reservations", token);
  if (version !== ownVersion) return;
  setRecords(entries, reservations);
  Object.assign(state, { ownReadAt: performance.now(), saleAtOwnRead: sale });
  if (story() !== before) Object.assign(state, { refusal: "", newsAt: performance.now() });
  settleAttempts(sale, session);
}

/** Forgets the attempts whose outcome the buyer's records show. @param {Sale} sale @param {Session} session */
function settleAttempts(sale, session) {
  // An item is offered only to a buyer who neither holds it nor waits for it, so either one answers the attempt.
  const item = attempt.pending(sale, session, "purchase")?.lines[0].item;
  if (item && haveItem([...holds(), ...waitingEntries()], item)) attempt.forget(sale, session, "purchase");
  const change = attempt.pending(sale, session, "change");
  const held = hold();
  if (change && (!held || held.id !== change.hold || isExactly(held, change.lines[0]))) endChange();
}

function endChange() {
  state.changeAbout = "";
  if (state.sale && state.session) attempt.forget(state.sale, state.session, "change");
}

function doubtOwn() {
  ownVersion++;
  state.ownReadAt = null;
}

/** @param {RequestCache} [cache] */
async function refresh(cache) {
  try {
    if (!url) {
      const found = await shop.findSale();
      [state.node, url] = [found.node, `${found.node}/v1/activities/${encodeURIComponent(found.activity)}`];
    }
    await setClock(state.node);
    const sale = await readSale(cache);
    if (state.session && isOwnStale(sale)) await readOwn(sale, state.session);
    state.trouble = "";
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    if (error.status === 401) signOut(error.code);
    else state.trouble = error.status === 404 ? "missing" : "offline";
  }
}

/** @param {Busy} busy @param {() => Promise<unknown>} action */
async function act(busy, action) {
  if (state.busy) return;
  Object.assign(state, { busy, busySince: performance.now(), refusal: "" });
  render();
  const before = story();
  const problem = await action().then(() => undefined, asProblem);
  const refusal = problem?.code ?? "";
  // A refusal may hide a change, such as an earlier try that won. These two, which most of a crowd gets, cannot.
  if (refusal !== "sold_out" && refusal !== "all_held") doubtOwn();
  await refresh("no-cache");
  state.busy = "";
  // News replaces a refusal, unless the refusal is about that news.
  const isTold = story() === before || refusal === "total_changed" || refusal === "underpaid";
  if (problem && isTold) noteRefusal(problem, busy);
  state.asksForCode ||= busy === "buying" && (refusal === "not_eligible" || refusal === "phase_tier");
  // The quiet moment starts when the buyer can see the outcome, however long that took.
  if (busy === "buying" && NOT_YET.includes(state.refusal)) renewRun();
  else spendRun({ wasPurchase: busy === "buying" });
  render();
}

/** @param {unknown} error */
function asProblem(error) {
  if (error instanceof Problem) return error;
  reportError(error);
  return new Problem("unknown");
}

function signOut(refusal = "") {
  shop.signOut();
  doubtOwn();
  Object.assign(state, { session: null, reservations: [], entries: [], changeAbout: "", quantity: 1 });
  Object.assign(state, { refusal, refused: "signing", nextAt: "", hasTakenBack: false });
  field("access-code").value = "";
}

/** @param {Sale} sale @param {Session} session */
async function buy(sale, session) {
  const wish = { lines: [chosenLine(sale)], access_code: field("access-code").value.trim() || undefined };
  const current = attempt.pending(sale, session, "purchase") ?? attempt.begin(sale, session, wish);
  choose(current.lines[0]);
  state.asksForCode ||= Boolean(current.access_code);
  try {
    await attempt.send(url, sale, session, current);
  } catch (error) {
    const isTakenBack = error instanceof Problem && error.isPassing && !attempt.pending(sale, session, "purchase");
    throw isTakenBack ? new Problem("taken_back") : error;
  }
  // The code's use is taken, so to send it with the next purchase could only get that refused.
  field("access-code").value = "";
}

/** A try may have arrived although its answer did not, so the buyer's records are read before they can buy again. */
function takeBack() {
  if (!state.sale || !state.session) return;
  attempt.forget(state.sale, state.session, "purchase");
  doubtOwn();
  Object.assign(state, { hasTakenBack: true, newsAt: performance.now() });
  noteRefusal(new Problem("taken_back"), "buying");
  spendRun();
}

/** @param {Session} session */
async function pay(session) {
  const held = hold();
  if (!held) return;
  // A checkout may leave the page, and its payment may be heard of only after the hold has expired.
  thisTab.set("paying", held.id);
  try {
    await shop.pay(held, amountDue(held), session);
  } catch (error) {
    if (error instanceof Problem && !error.isPassing) thisTab.set("paying", null);
    throw error;
  }
}

/** The node swaps the lines in one step, so a refusal leaves the hold. @param {Sale} sale @param {Session} session */
async function change(sale, session) {
  const held = holdToChange(sale);
  if (!held) return;
  const current = unanswered(sale) ?? attempt.begin(sale, session, { lines: [chosenLine(sale)], hold: held.id });
  choose(current.lines[0]);
  state.changeAbout = held.id;
  await attempt.send(url, sale, session, current);
  endChange();
}

/** @param {Line} line */
function choose({ item, quantity }) {
  Object.assign(state, { choice: item, quantity, refusal: "" });
}

function submitChoice() {
  const { sale, session } = state;
  if (!sale || !session) return;
  if (holdToChange(sale)) act("changing", () => change(sale, session));
  else act("buying", () => buy(sale, session));
}

/** @param {number} by */
function stepQuantity(by) {
  if (state.sale) Object.assign(state, { quantity: chosenLine(state.sale).quantity + by, refusal: "" });
}

/** Cancels the hold, or withdraws the entry, that the buyer was asked about. @param {Session} session */
async function giveUp({ token }) {
  const record = questioned();
  state.questionAbout = "";
  render();
  if (!record) return;
  if (record.status === "held") await insist(`${url}/reservations/${record.id}/release`, { method: "POST", token });
  else await insist(`${url}/entries/${record.id}`, { method: "DELETE", token });
}

/** @param {string} id @param {string} type @param {(event: Event) => unknown} handle */
function on(id, type, handle) {
  element(id).addEventListener(type, (event) => {
    event.preventDefault();
    handle(event);
    render();
  });
}

/** @param {string} id @param {Busy} busy @param {(session: Session) => Promise<unknown>} action */
function onBuyerClick(id, busy, action) {
  on(id, "click", () => act(busy, async () => state.session && action(state.session)));
}

guardPresses(element("sale"), render);
guardPresses(element("account"), render);
// Whoever types a name or a code has a new wish, and what was wrong with the old one is past.
for (const id of ["name", "access-code"]) {
  on(id, "input", () => {
    renewRun();
    if (["bad_name", "code_invalid", "code_used"].includes(state.refusal)) state.refusal = "";
  });
}
element("items").addEventListener("change", ({ target }) => {
  Object.assign(state, { choice: /** @type {HTMLInputElement} */ (target).value, refusal: "" });
  render();
});
on("language", "click", switchLanguage);
on("sign-out", "click", () => signOut());
on("sign-in", "submit", () =>
  act("signing", async () => {
    await shop.signIn(field("name").value.trim());
    state.session = shop.session();
  }),
);
on("choose", "submit", submitChoice);
on("take-back", "click", takeBack);
on("fewer", "click", () => stepQuantity(-1));
on("more", "click", () => stepQuantity(1));
on("have-code", "click", () => {
  state.asksForCode = true;
  render();
  element("access-code").focus();
});
on("change", "click", () => {
  const held = hold();
  if (!held) return;
  choose(held.lines[0]);
  state.changeAbout = held.id;
});
on("keep-hold", "click", () => {
  endChange();
  state.refusal = "";
});
onBuyerClick("pay", "paying", pay);
on("cancel", "click", () => (state.questionAbout = hold()?.id ?? ""));
on("line", "click", ({ target }) => target instanceof HTMLButtonElement && (state.questionAbout = target.value));
on("receipts", "click", ({ target }) => {
  if (target instanceof HTMLButtonElement && state.session) saveReceipt(url, target.value, state.session.token);
});
on("keep", "click", () => (state.questionAbout = ""));
// Escape, or a phone's Back.
on("question", "cancel", () => (state.questionAbout = ""));
onBuyerClick("give-up", "working", giveUp);

render();
await refresh();
if (state.sale && unanswered(state.sale)) submitChoice();
setInterval(render, TICK_MS);
for (;;) {
  render();
  await pause(state.trouble ? TROUBLED_POLL_MS : POLL_MS);
  if (!state.busy) await refresh();
}
