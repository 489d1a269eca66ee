// Keeps the state current, and carries out what the buyer asks, one action at a time.
// A crowd polls only the public status, which a CDN can serve. A buyer's own records are read when there is cause.

import { Problem, call, insist, pause, readAll } from "./api.js";
import * as attempt from "./attempt.js";
import { setClock } from "./clock.js";
import { switchLanguage } from "./language.js";
import { guardPresses, renewRun, spendRun } from "./presses.js";
import * as shop from "./shop.js";
import {
  chosenItem,
  hasTurnCome,
  haveItem,
  hold,
  holds,
  phase,
  questioned,
  state,
  story,
  waitingEntries,
} from "./state.js";
import { element, render } from "./view.js";

/** @import { Sale, Session } from "./api.js" */
/** @import { Busy } from "./state.js" */

const POLL_MS = 1000;
const TROUBLED_POLL_MS = 2500;
const TICK_MS = 200;
/** The status does not show an entry that the line has dropped, so a waiting buyer also asks this often. */
const ENTRY_FRESH_MS = 60_000;
/** While the line moves, a buyer asks sooner the fewer are ahead, so only its front adds to the node's load. */
const FRESH_MS_FOR_EACH_AHEAD = 1000;
/** After these refusals nothing was bought and the wish stands, so a buyer who goes on pressing tries again. */
const NOT_YET = ["not_open", "paused", "halted", "all_held"];

/** The activity's. */
let url = "";
let node = "";
/** Counts the changes to the buyer's records, so that a slow read cannot undo a newer one. */
let ownVersion = 0;

/** @param {RequestCache} [cache] */
async function readSale(cache) {
  /** @type {Sale} */
  const sale = await call(url, { cache });
  if (state.sale && phase(state.sale) !== phase(sale) && !state.busy) state.refusal = "";
  state.sale = sale;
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
  Object.assign(state, { entries, reservations, ownReadAt: performance.now(), lineAtOwnRead: lineOf(sale) });
  if (story() !== before) state.refusal = "";
  // An item is offered only to a buyer who neither holds it nor waits for it, so either one answers the attempt.
  const item = attempt.pending(sale, session)?.lines[0].item;
  if (item && haveItem([...holds(), ...waitingEntries()], item)) attempt.forget(sale, session);
}

/** @param {Sale} sale */
const lineOf = (sale) => JSON.stringify(sale.line ?? null);

function doubtOwn() {
  ownVersion++;
  state.ownReadAt = null;
}

/** @param {Sale} sale */
function isOwnStale(sale) {
  if (state.ownReadAt === null || hold()) return true;
  const age = performance.now() - state.ownReadAt;
  const hasLineMoved = lineOf(sale) !== state.lineAtOwnRead;
  return waitingEntries().some((entry) => {
    if (age > ENTRY_FRESH_MS || hasTurnCome(sale, entry)) return true;
    return hasLineMoved && entry.ahead !== null && age > entry.ahead * FRESH_MS_FOR_EACH_AHEAD;
  });
}

/** @param {RequestCache} [cache] */
async function refresh(cache) {
  try {
    if (!url) {
      const found = await shop.findSale();
      [node, url] = [found.node, `${found.node}/v1/activities/${encodeURIComponent(found.activity)}`];
    }
    await setClock(node);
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
  Object.assign(state, { busy, refusal: "" });
  render();
  const before = story();
  const refusal = await action().then(() => "", codeOf);
  // A refusal may hide a change, such as an earlier try that won. These two, which most of a crowd gets, cannot.
  if (refusal !== "sold_out" && refusal !== "all_held") doubtOwn();
  await refresh("no-cache");
  state.busy = "";
  if (refusal && story() === before) state.refusal = refusal;
  // The quiet moment starts when the buyer can see the outcome, however long that took.
  if (NOT_YET.includes(state.refusal)) renewRun();
  else spendRun({ wasPurchase: busy === "buying" });
  render();
}

/** @param {unknown} error */
function codeOf(error) {
  if (error instanceof Problem) return error.code;
  reportError(error);
  return "unknown";
}

function signOut(refusal = "") {
  shop.signOut();
  doubtOwn();
  Object.assign(state, { session: null, reservations: [], entries: [], refusal });
}

function buy() {
  const { sale, session } = state;
  if (!sale || !session) return;
  act("buying", () => {
    const current = attempt.pending(sale, session) ?? attempt.begin(sale, session, chosenItem(sale));
    state.choice = current.lines[0].item;
    return attempt.send(url, sale, session, current);
  });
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
// Whoever types a name has a new wish.
on("name", "input", renewRun);
element("items").addEventListener("change", ({ target }) => {
  Object.assign(state, { choice: /** @type {HTMLInputElement} */ (target).value, refusal: "" });
  render();
});
on("language", "click", switchLanguage);
on("sign-out", "click", () => signOut());
on("sign-in", "submit", () =>
  act("working", async () => {
    await shop.signIn(/** @type {HTMLInputElement} */ (element("name")).value.trim());
    state.session = shop.session();
  }),
);
on("choose", "submit", buy);
onBuyerClick("pay", "paying", async (session) => {
  const held = hold();
  if (held) await shop.pay(held, session);
});
on("cancel", "click", () => (state.questionAbout = hold()?.id ?? ""));
on("line", "click", ({ target }) => target instanceof HTMLButtonElement && (state.questionAbout = target.value));
on("keep", "click", () => (state.questionAbout = ""));
// Escape, or a phone's Back.
on("question", "cancel", () => (state.questionAbout = ""));
onBuyerClick("give-up", "working", giveUp);

render();
await refresh();
if (state.sale && state.session && attempt.pending(state.sale, state.session)) buy();
setInterval(render, TICK_MS);
for (;;) {
  render();
  await pause(state.trouble ? TROUBLED_POLL_MS : POLL_MS);
  if (!state.busy) await refresh();
}
