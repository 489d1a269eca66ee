// Fetches a sale's evidence from its node's public routes. No request has a credential, or any part of the receipt but
// the sale's id and two sizes of its log.

import { CannotCheck } from "./findings.js";
import { nameOfReceipt, parseCheckpoint, parseReceipt } from "./formats.js";
import { passedOver } from "./order.js";

/** @import { DrawRecord, Evidence, Receipt } from "./types" */

export const EVIDENCE_FORMAT = "doorbuster.evidence.v1";
const TRIES = 4;
const TIMEOUT_MS = 30_000;
/** A public reply may be cached for this long. */
const RETRY_MS = 1000;
const PAGE_SIZE = 10_000;
const MOST_ENTRIES = 5_000_000;

/** The node answered with an error, or did not answer. */
class Refusal extends Error {}

const waitToRetry = () => new Promise((resolve) => setTimeout(resolve, RETRY_MS));

/** @param {string} url @returns {Promise<string>} */
async function fetchText(url) {
  for (let tries = 1; ; tries++) {
    let response;
    try {
      response = await fetch(url, { cache: "no-store", credentials: "omit", signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (response.ok) return await response.text();
    } catch {
      throw new Refusal("unreachable");
    }
    if (tries === TRIES || ![429, 503].includes(response.status)) {
      const problem = await response.json().catch(() => ({}));
      throw new Refusal(problem?.code ?? `HTTP ${response.status}`);
    }
    await waitToRetry();
  }
}

/** @param {string} url */
const fetchJson = async (url) => JSON.parse(await fetchText(url));

/** Null if the node gives none. @param {string} node */
export const fetchKey = (node) =>
  fetchText(`${node}/v1/verifier-key`).then(
    (text) => text.trim(),
    () => null,
  );

/** @param {string} url the activity's @param {(read: number, count: number) => void} onPage */
async function fetchPages(url, onPage) {
  /** @type {DrawRecord} */
  const record = await fetchJson(`${url}/draw?limit=${PAGE_SIZE}`);
  const isPaged = Boolean(record.next_cursor);
  while (record.next_cursor && record.entries.length < Math.min(record.count, MOST_ENTRIES)) {
    onPage(record.entries.length, record.count);
    const page = await fetchJson(`${url}/draw?limit=${PAGE_SIZE}&cursor=${encodeURIComponent(record.next_cursor)}`);
    for (const entry of page.entries) record.entries.push(entry);
    record.next_cursor = page.entries.length ? page.next_cursor : null;
  }
  return { record, isPaged };
}

/** @param {string} url the activity's @param {(read: number, count: number) => void} onPage */
async function fetchDraw(url, onPage) {
  const { record, isPaged } = await fetchPages(url, onPage);
  // The queue moves while the pages are read, so an entry on an early page may only seem to have been passed over.
  const doubtful = new Map(
    isPaged && record.secret ? passedOver(record.entries).map((entry) => [entry.id, entry]) : [],
  );
  if (!doubtful.size) return record;
  for (const { id, status, outcome } of (await fetchPages(url, onPage)).record.entries) {
    Object.assign(doubtful.get(id) ?? {}, { status, outcome });
  }
  return record;
}

/**
 * A cache may still have a checkpoint from before a fresh receipt, which would look like a log that has shrunk.
 * @param {string} url the activity's @param {Receipt[]} receipts
 */
async function fetchCheckpoint(url, receipts) {
  for (let tries = 1; ; tries++) {
    const note = await fetchText(`${url}/checkpoint`);
    const { size } = parseCheckpoint(note);
    if (tries === TRIES || receipts.every(({ checkpoint }) => checkpoint.size <= size)) return note;
    await waitToRetry();
  }
}

/** @param {Evidence} evidence @param {string} url the activity's @param {Receipt | null} receipt */
async function addLog(evidence, url, receipt) {
  const receipts = evidence.draw_events.flatMap((event) => (event.receipt ? [parseReceipt(event.receipt)] : []));
  if (receipt) receipts.push(receipt);
  evidence.checkpoint = await fetchCheckpoint(url, receipts);
  evidence.fetched_after = receipts.map(nameOfReceipt);
  const latest = parseCheckpoint(evidence.checkpoint);
  const sizes = receipts.flatMap(({ checkpoint, index }) =>
    checkpoint.origin === latest.origin ? [checkpoint.size] : [checkpoint.size, index + 1],
  );
  for (const size of new Set(sizes.filter((size) => size < latest.size))) {
    evidence.proofs[size] = (await fetchJson(`${url}/consistency?from=${size}&to=${latest.size}`)).proof;
  }
}

/**
 * @param {string} node @param {string} activity @param {Receipt | null} receipt
 * @param {(read: number, count: number) => void} onPage
 */
export async function gather(node, activity, receipt, onPage) {
  const url = `${node}/v1/activities/${encodeURIComponent(activity)}`;
  /** @type {Evidence} */
  const evidence = {
    format: EVIDENCE_FORMAT,
    activity,
    fetched_at: new Date().toISOString(),
    key: await fetchKey(node),
    checkpoint: null,
    proofs: {},
    fetched_after: [],
    draw: null,
    draw_events: [],
    refusal: null,
  };
  /** @param {unknown} error */
  const noteRefusal = (error) => {
    if (!(error instanceof Refusal)) throw error;
    evidence.refusal ??= error.message;
  };
  try {
    evidence.draw = await fetchDraw(url, onPage);
    evidence.draw_events = (await fetchJson(`${url}/draw/events`)).events;
  } catch (error) {
    // A sale that is no draw has no record. A receipt that shows otherwise is dealt with by the checks.
    const isNoDraw = !evidence.draw && error instanceof Refusal && error.message === "not_found";
    if (!isNoDraw) noteRefusal(error);
  }
  await addLog(evidence, url, receipt).catch(noteRefusal);

  const { refusal } = evidence;
  if (!receipt && !evidence.draw) throw new CannotCheck((t) => (refusal ? t.refused(refusal) : t.cannot.noDraw));
  return evidence;
}
