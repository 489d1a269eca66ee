// Checks a receipt by itself, and against the latest checkpoint of its log.

import { finding } from "./findings.js";
import { isSignedBy, nameOfReceipt, parseHash } from "./formats.js";
import { includesLeaf, isPrefixOf, treeEndingWith } from "./merkle.js";
import { isAboutABuyer, isPersonalPartIntact, readBuyer, readClaim } from "./payloads.js";

/** @import { Tree } from "./merkle.js" */
/** @import { Checkpoint, Evidence, Finding, Key, Receipt } from "./types" */
/** @typedef {{checkpoint: Checkpoint, evidence: Evidence}} Latest a checkpoint whose signature is good */

/** @param {Receipt} receipt @param {Key[]} keys @returns {"wrongKey" | "altered" | null} */
export function faultOf(receipt, keys) {
  const { event, index, path, checkpoint } = receipt;
  if (!isSignedBy(checkpoint, keys)) return "wrongKey";
  const isInPlace = event.seq === index + 1 && event.activity === checkpoint.activity;
  if (!isInPlace || !includesLeaf(checkpoint, event.hash, index, path)) return "altered";
  return isAboutABuyer(event) && !isPersonalPartIntact(receipt) ? "altered" : null;
}

/**
 * What has become of a genuine receipt's event. Only a new origin, which a halt starts, may lack what an older one had.
 * @param {Receipt} receipt @param {Latest | null} latest
 * @returns {"kept" | "keptThroughHalt" | "survived" | "lost" | "rewritten" | "unknown"}
 */
export function fateOf(receipt, latest) {
  const { event, index, path, checkpoint } = receipt;
  if (!latest) return "unknown";
  /** Null if the shop gave no proof either way. @param {Tree} tree */
  const isKept = (tree) => {
    const proof = tree.size < latest.checkpoint.size ? latest.evidence.proofs[tree.size] : [];
    return proof ? isPrefixOf(tree, latest.checkpoint, proof.map(parseHash)) : null;
  };
  const isSameOrigin = checkpoint.origin === latest.checkpoint.origin;
  const isAllKept = isKept(checkpoint);
  if (isAllKept === null) return "unknown";
  if (isAllKept) return isSameOrigin ? "kept" : "keptThroughHalt";
  if (isSameOrigin && checkpoint.size <= latest.checkpoint.size) return "rewritten";
  // Saved evidence may simply be older than the receipt.
  if (!latest.evidence.fetched_after.includes(nameOfReceipt(receipt))) return "unknown";
  if (isSameOrigin) return "rewritten";
  // The receipt is known not to fit the new log, so an event that the shop does not prove to be there counts as lost.
  return isKept(treeEndingWith(checkpoint, event.hash, index, path)) ? "survived" : "lost";
}

/** @type {Record<ReturnType<typeof fateOf>, Finding["kind"]>} */
const KIND_OF_FATE = {
  kept: "proved",
  keptThroughHalt: "proved",
  survived: "caution",
  unknown: "caution",
  lost: "failed",
  rewritten: "failed",
};

/**
 * What a genuine receipt says, and whether the log still says it.
 * @param {Receipt} receipt @param {Latest | null} latest
 */
export function describeReceipt(receipt, latest) {
  const { event } = receipt;
  const fate = fateOf(receipt, latest);
  const findings = [
    finding("proved", (t) => t.receipt.genuine(event.seq, event.activity)),
    finding(KIND_OF_FATE[fate], (t) => t.fates[fate]),
  ];
  if (!isAboutABuyer(event)) return [...findings, finding("yours", (t) => t.receipt.other(event.type, event.at))];

  const { id, lines } = readClaim(event);
  const buyer = readBuyer(receipt);
  const goods = lines.map(({ item, quantity }) => `${item} × ${quantity}`).join(", ");
  return [
    ...findings,
    finding("yours", (t) => t.receipt.says(t.happenings[event.type], goods, event.at)),
    finding("yours", (t) => (buyer === null ? t.receipt.nameless(id) : t.receipt.named(buyer, id))),
    finding("unproved", (t) => t.unproved.later),
  ];
}
