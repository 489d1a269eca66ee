// Checks a draw: that its record holds together, that it is the one in the signed log, and that an entry is in it.

import { isQuicknet, isRoundSigned, isSameChain, roundTime } from "./beacon.js";
import { hashOf } from "./bytes.js";
import { finding, hasFailed } from "./findings.js";
import { parseReceipt } from "./formats.js";
import { bytesToHex, hexToBytes } from "./noble.js";
import { checkedOrder, digestOf, isRemoved, passedOver, removedAhead } from "./order.js";
import { isKnownVersion, readClaim, readDrawn, readPromise, readSealed } from "./payloads.js";
import { fateOf, faultOf } from "./receipts.js";

/** @import { Latest } from "./receipts.js" */
/** @import { DrawEntry, DrawRecord, Evidence, Finding, Key, LogEvent, Report } from "./types" */
/** @typedef {{promise?: LogEvent, sealed?: LogEvent, drawn?: LogEvent}} Steps those that are proved to be in the log */

/**
 * @param {Evidence} evidence @param {DrawRecord} record @param {Key[]} keys @param {Latest | null} latest
 * @param {LogEvent | null} entered the reader's own entry, from a genuine receipt
 * @returns {Report}
 */
export function checkDraw(evidence, record, keys, latest, entered) {
  const { findings, order } = checkRecord(record);
  const signed = checkSteps(evidence, keys, latest);
  findings.push(...checkRandomness(record), ...signed.findings);
  if (record.digest) findings.push(finding("randomness", (t) => t.draw.fingerprint(String(record.digest))));
  if (!hasFailed(signed.findings)) findings.push(...compareWithLog(record, signed.steps));
  for (const { from, to, entries } of record.moves) {
    findings.push(finding("caution", (t) => t.draw.moved(Date.parse(from), Date.parse(to), entries)));
  }
  const isSound = !hasFailed(findings);
  if (entered) findings.push(...findEntry(entered, record, signed.steps, isSound));
  else findings.push(finding("unproved", (t) => t.unproved.ownEntry));
  for (const limit of /** @type {const} */ (["onlySeal", "people", "keptOut", "outcomes", "willing", "edits"])) {
    findings.push(finding("unproved", (t) => t.unproved[limit]));
  }
  return { findings, order: isSound ? order : null };
}

/** @param {DrawRecord} record @returns {Report} */
function checkRecord(record) {
  const { commitment, digest, secret, count, entries } = record;
  /** @param {Finding} only */
  const stopWith = (only) => ({ findings: [only], order: null });
  if (digest === null && record.closed) return stopWith(finding("caution", (t) => t.draw.closed));
  if (digest === null) return stopWith(finding("caution", (t) => t.draw.notSealed(Date.parse(record.opens_at))));
  if (entries.length !== count || digestOf(entries) !== digest)
    return stopWith(finding("failed", (t) => t.draw.entriesDiffer));
  if (secret === null) return stopWith(finding("caution", (t) => t.draw.notDrawn(count)));
  if (bytesToHex(hashOf(hexToBytes(secret))) !== commitment)
    return stopWith(finding("failed", (t) => t.draw.wrongSecret));
  const order = checkedOrder(record);
  if (!order) return stopWith(finding("failed", (t) => t.draw.wrongOrder));
  const [skipped] = passedOver(order);
  if (skipped) return stopWith(finding("failed", (t) => t.draw.passedOver(Number(skipped.rank))));
  const findings = [finding("proved", (t) => t.draw.rightOrder(count))];
  const removed = removedAhead(record, order);
  if (removed.length) findings.push(finding("caution", (t) => t.draw.removed(removed.length, Number(removed[0].rank))));
  return { findings, order };
}

/** @param {DrawRecord} record @returns {Finding[]} */
function checkRandomness({ beacon, secret, randomness, randomness_source: source, opens_at }) {
  if (!beacon && source === null && randomness !== null) return [finding("failed", (t) => t.beacon.unpromised)];
  if (!beacon) {
    return [
      finding("caution", (t) => t.beacon.none),
      finding("randomness", (t) => (source === null ? t.beacon.secretOnly : t.beacon.typed(source, randomness))),
    ];
  }
  const { round } = beacon;
  const dueAt = roundTime(beacon);
  const isPublic = isQuicknet(beacon);
  const findings = [finding("randomness", (t) => t.beacon.round(isPublic, round, dueAt))];
  if (!isPublic) findings.push(finding("caution", (t) => t.beacon.other));
  if (!(dueAt > Date.parse(opens_at))) findings.push(finding("failed", (t) => t.beacon.tooEarly(round)));
  if (secret === null) return findings;
  if (!isRoundSigned(beacon, randomness ?? "")) return [...findings, finding("failed", (t) => t.beacon.wrong(round))];
  return [
    ...findings,
    finding("randomness", (t) => t.beacon.value(String(randomness))),
    finding("proved", (t) => t.beacon.right(isPublic, round)),
  ];
}

/**
 * Checks the receipts of the draw's own events.
 * @param {Evidence} evidence @param {Key[]} keys @param {Latest | null} latest
 */
function checkSteps({ activity, draw_events }, keys, latest) {
  /** @type {Steps} */
  const steps = {};
  /** @param {Finding} only */
  const stopWith = (only) => ({ steps: /** @type {Steps} */ ({}), findings: [only] });
  for (const { type, receipt: text } of keys.length ? draw_events : []) {
    const step = type === "created" || type === "edited" ? "promise" : type;
    if (step !== "promise" && step !== "sealed" && step !== "drawn") continue;
    // Only the last promise counts, so an earlier one must not stand in for one that has no receipt.
    delete steps[step];
    if (text === null) continue;
    const receipt = parseReceipt(text);
    const { event } = receipt;
    const fault = faultOf(receipt, keys);
    if (fault === "wrongKey") return stopWith(finding("failed", (t) => t.draw.wrongKey));
    const fate = fault ? null : fateOf(receipt, latest);
    if (!fate || fate === "lost" || fate === "rewritten" || event.type !== type || event.activity !== activity) {
      return stopWith(finding("failed", (t) => t.draw.notInLog));
    }
    if (fate !== "unknown" && isKnownVersion(event)) steps[step] = event;
  }
  return { steps, findings: [] };
}

/** @param {DrawRecord} record @param {Steps} steps @returns {Finding[]} */
function compareWithLog(record, { promise, sealed, drawn }) {
  const findings = [];
  const opensAt = Date.parse(record.opens_at);
  const dueAt = record.beacon ? roundTime(record.beacon) : Infinity;
  if (promise && !isAsPromised(record, promise)) findings.push(finding("failed", (t) => t.draw.notAsPromised));
  else if (promise && promise.at >= dueAt) findings.push(finding("failed", (t) => t.draw.promisedLate));
  if (sealed && record.digest !== null) {
    const { count, digest } = readSealed(sealed);
    if (count !== record.count || digest !== record.digest) findings.push(finding("failed", (t) => t.draw.notAsSealed));
  }
  if (drawn && record.secret !== null) {
    const { secret, randomness } = readDrawn(drawn);
    const isSame = secret === record.secret && randomness === record.randomness;
    if (!isSame) findings.push(finding("failed", (t) => t.draw.notAsDrawn));
  }
  const seqs = [promise, sealed, drawn].flatMap((event) => event?.seq ?? []);
  const isInOrder = seqs.every((seq, index) => index === 0 || seqs[index - 1] < seq);
  if (!isInOrder || (sealed && sealed.at < opensAt)) findings.push(finding("failed", (t) => t.draw.outOfOrder));
  if (findings.length) return findings;

  const isAllSigned = promise && (sealed || record.digest === null) && (drawn || record.secret === null);
  if (!isAllSigned) return [finding("caution", (t) => t.draw.unsigned)];
  findings.push(finding("proved", (t) => (record.secret === null ? t.draw.signedSoFar : t.draw.signed)));
  if (!sealed || !record.beacon) return findings;
  if (sealed.at >= dueAt) return [...findings, finding("caution", (t) => t.draw.sealedLate(sealed.at))];
  if (drawn && drawn.at < dueAt) return [...findings, finding("caution", (t) => t.draw.drawnEarly)];
  return [
    ...findings,
    finding("proved", (t) => t.draw.sealedInTime(sealed.at)),
    finding("unproved", (t) => t.unproved.clock),
  ];
}

/** @param {DrawRecord} record @param {LogEvent} promise */
function isAsPromised(record, promise) {
  const { opensAt, draw, beacon } = readPromise(promise);
  const isSameRound =
    beacon && record.beacon
      ? isSameChain(beacon, record.beacon) && beacon.round === record.beacon.round
      : !beacon && !record.beacon;
  const isSameDraw = draw?.commitment === record.commitment && draw.source === record.randomness_source;
  return isSameRound && isSameDraw && opensAt === Date.parse(record.opens_at);
}

/**
 * @param {LogEvent} entered @param {DrawRecord} record @param {Steps} steps
 * @param {boolean} isSound whether the record passed its checks, so that its word on the entry means something
 * @returns {Finding[]}
 */
function findEntry(entered, record, { promise, sealed }, isSound) {
  const { id, rank } = readClaim(entered);
  if (rank !== null || (sealed && sealed.seq < entered.seq)) return [finding("yours", (t) => t.entry.late)];
  const findings = [];
  if (promise && promise.seq > entered.seq && !record.moves.length) {
    findings.push(finding("failed", (t) => t.entry.hiddenChange));
  }
  if (record.digest === null) return findings;
  const entry = record.entries.find((candidate) => candidate.id === id);
  if (!entry) return [...findings, finding("failed", (t) => t.entry.missing)];
  if (!isSound) return findings;
  findings.push(finding("proved", (t) => t.entry.included));
  if (record.secret === null) return findings;
  return [
    ...findings,
    finding("yours", (t) => t.entry.drew(Number(entry.rank), record.count, t.results[resultOf(entry)])),
  ];
}

/** What an entry came to. Only those who hold or have paid are winners. @param {DrawEntry} entry */
export function resultOf(entry) {
  const { status, outcome } = entry;
  if (isRemoved(entry)) return "removed";
  if (status !== "served") return status === "waiting" || status === "withdrawn" ? status : "lost";
  return outcome === "holding" || outcome === "paid" ? "won" : outcome === "refunded" ? "refunded" : "forfeited";
}
