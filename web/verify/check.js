// Runs every check that the reader's receipt and the shop's evidence allow. It uses neither the network nor the page.

import { checkDraw } from "./draws.js";
import { CannotCheck, finding } from "./findings.js";
import { isSignedBy, parseCheckpoint, parseKey } from "./formats.js";
import { isAboutABuyer, readClaim } from "./payloads.js";
import { describeReceipt, faultOf } from "./receipts.js";

/** @import { Latest } from "./receipts.js" */
/** @import { Evidence, Finding, Key, Receipt, Report } from "./types" */

/** @param {Receipt | null} receipt @param {Evidence | null} evidence @param {Key[]} ownKeys @returns {Report} */
export function check(receipt, evidence, ownKeys) {
  const keys = ownKeys.length || !evidence?.key ? ownKeys : [parseKey(evidence.key)];
  const refusal = evidence?.refusal;
  if (receipt && !keys.length) {
    throw new CannotCheck((t) => (refusal ? `${t.refused(refusal)} ${t.cannot.noKey}` : t.cannot.noKey));
  }
  const { latest, findings } = checkLatest(evidence, keys);

  const fault = receipt && faultOf(receipt, keys);
  if (fault) findings.unshift(finding("failed", (t) => t.receipt[fault]));
  const genuine = fault ? null : receipt;
  if (genuine) findings.push(...describeReceipt(genuine, latest));
  if (refusal) findings.push(finding("caution", (t) => t.refused(refusal)));
  if (latest || genuine) findings.push(finding("unproved", (t) => t.unproved.sameLog));

  const entered = genuine?.event.type === "entered" && isAboutABuyer(genuine.event) ? genuine.event : null;
  if (!evidence?.draw) {
    // An entry of a waiting list has its rank from the start. One without is a draw's, whose record must be shown.
    if (entered && readClaim(entered).rank === null) findings.push(finding("caution", (t) => t.entry.noRecord));
    return { findings: [...findings, finding("unproved", (t) => t.unproved.rest)], order: null };
  }
  const draw = checkDraw(evidence, evidence.draw, keys, latest, entered);
  return { findings: [...findings, ...draw.findings], order: draw.order };
}

/** @param {Evidence | null} evidence @param {Key[]} keys @returns {{latest: Latest | null, findings: Finding[]}} */
function checkLatest(evidence, keys) {
  if (!evidence?.checkpoint || !keys.length) return { latest: null, findings: [] };
  const checkpoint = parseCheckpoint(evidence.checkpoint);
  if (!isSignedBy(checkpoint, keys)) return { latest: null, findings: [finding("failed", (t) => t.log.wrongKey)] };
  if (checkpoint.activity !== evidence.activity) {
    return { latest: null, findings: [finding("failed", (t) => t.log.otherSale(checkpoint.activity))] };
  }
  return { latest: { checkpoint, evidence }, findings: [] };
}
