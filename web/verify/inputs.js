// Turns what the reader gave into what the checks take, or says in plain words what is wrong with it.

import { CannotCheck } from "./findings.js";
import { parseKey, parseReceipt } from "./formats.js";
import { EVIDENCE_FORMAT } from "./gather.js";

/** @import { Evidence, Words } from "./types" */

const MOST_RECEIPT_BYTES = 2 ** 20;
/** A browser cannot hold a much longer string. */
const MOST_EVIDENCE_BYTES = 500 * 2 ** 20;

/**
 * Unlike `File.text`, a `FileReader` heeds a byte order mark, and so reads what Notepad saves as UTF-16.
 * @param {File} file @returns {Promise<string>}
 */
function textOfFile(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(new CannotCheck((t) => t.cannot.unreadable(file.name)));
    reader.readAsText(file);
  });
}

/** @template T @param {() => T} parse @param {Words} complaint */
function parsedOr(parse, complaint) {
  try {
    return parse();
  } catch {
    throw new CannotCheck(complaint);
  }
}

/** @param {File} file */
export async function readReceiptFile(file) {
  const text = file.size <= MOST_RECEIPT_BYTES ? await textOfFile(file) : "";
  return parsedOr(
    () => parseReceipt(text),
    (t) => t.cannot.notAReceipt(file.name),
  );
}

/** @param {File} file @returns {Promise<Evidence>} */
export async function readEvidenceFile(file) {
  if (file.size > MOST_EVIDENCE_BYTES) throw new CannotCheck((t) => t.cannot.tooLarge(file.name));
  const text = await textOfFile(file);
  /** @type {Words} */
  const complaint = (t) => t.cannot.notEvidence(file.name);
  const evidence = parsedOr(() => JSON.parse(text), complaint);
  if (evidence?.format !== EVIDENCE_FORMAT) throw new CannotCheck(complaint);
  return evidence;
}

/** There may be several, from a shop that has changed its key. @param {string} text */
export function readKeys(text) {
  if (text.includes("PRIVATE+KEY+")) throw new CannotCheck((t) => t.cannot.secretKey);
  return parsedOr(
    () => text.split(/\s+/).filter(Boolean).map(parseKey),
    (t) => t.cannot.notAKey,
  );
}

/**
 * Finds the node and the activity in a sale's id, or in the address of its API, of its `/verify` or of its node.
 * @param {string} text @param {string} usualNode that of an id alone, or "" if there is none
 */
export function readSale(text, usualNode) {
  const given = text.trim();
  if (!/[:/]/.test(given)) return { node: usualNode, activity: given };
  const url = parsedOr(
    () => new URL(given.includes("://") ? given : `https://${given}`),
    (t) => t.cannot.notAnAddress,
  );
  if (!["http:", "https:"].includes(url.protocol)) throw new CannotCheck((t) => t.cannot.notAnAddress);
  const [prefix, underActivities] = url.pathname.split("/v1/activities/");
  return {
    node: url.origin + prefix.replace(/(\/verify)?\/?$/, ""),
    activity: underActivities?.split("/")[0] ?? url.searchParams.get("activity") ?? "",
  };
}
