// Parses keys, checkpoints and receipts, which docs/reference/proofs.md specifies. Each parser throws on a text of any
// other form. Editors and mail programs change white space, so the lines that were signed are put together again.

import { areEqual, fromBase64, hashOf, utf8 } from "./bytes.js";
import { bytesToHex, ed25519, hexToBytes } from "./noble.js";
import { Reader } from "./reader.js";

/** @import { Checkpoint, Key, LogEvent, Receipt } from "./types" */

const RECEIPT_HEADER = "c2sp.org/tlog-proof@v1";
const EVENT_TAG = "doorbuster.event.v1";
const ED25519 = 1;

/** @param {string} text */
const linesOf = (text) =>
  text
    .split(/[\r\n]/)
    .map((line) => line.trim())
    .filter(Boolean);

/** @param {string} line */
const isSignatureLine = (line) => line.startsWith("— ");

/** @param {RegExp} pattern @param {string | undefined} line @returns {string[]} the pattern's groups */
function groupsOf(pattern, line) {
  const found = pattern.exec(line ?? "");
  if (!found) throw new SyntaxError(`a line does not match ${pattern}`);
  return found.slice(1);
}

/** @param {string} line */
export const parseHash = (line) => fromBase64(groupsOf(/^([A-Za-z0-9+/]{43}=)$/, line)[0]);

/** @param {string} text @returns {Key} */
export function parseKey(text) {
  const [name, id, encoded] = groupsOf(/^([^\s+]+)\+([0-9a-f]{8})\+([A-Za-z0-9+/]{44})$/, text.trim());
  const bytes = fromBase64(encoded);
  const isWhole = bytes[0] === ED25519 && areEqual(hashOf(utf8(`${name}\n`), bytes).subarray(0, 4), hexToBytes(id));
  if (!isWhole) throw new SyntaxError("the key does not match its id");
  return { name, id: hexToBytes(id), publicKey: bytes.subarray(1) };
}

/** @param {string} note @returns {Checkpoint} */
export function parseCheckpoint(note) {
  const [origin, size, root, ...signatures] = linesOf(note);
  return {
    origin,
    activity: groupsOf(/\/([^/]+)\/\d+-[0-9a-f]{16}$/, origin)[0],
    size: Number(groupsOf(/^([1-9]\d{0,14})$/, size)[0]),
    root: parseHash(root),
    text: `${origin}\n${size}\n${root}\n`,
    signatures: signatures.map((line) => {
      const [name, encoded] = groupsOf(/^— (\S+) (\S+)$/, line);
      return { name, bytes: fromBase64(encoded) };
    }),
  };
}

/** @param {Checkpoint} checkpoint @param {Key[]} keys */
export function isSignedBy({ text, signatures }, keys) {
  return keys.some(({ name, id, publicKey }) => {
    const own = signatures.find((signature) => signature.name === name && areEqual(signature.bytes.subarray(0, 4), id));
    return (
      own?.bytes.length === 4 + 64 && ed25519.verify(own.bytes.subarray(4), utf8(text), publicKey, { zip215: false })
    );
  });
}

/** @param {Uint8Array} bytes those that the event's hash covers @returns {LogEvent} */
function parseEvent(bytes) {
  const reader = new Reader(bytes);
  const name = () => new TextDecoder().decode(reader.sized());
  if (name() !== EVENT_TAG) throw new SyntaxError("it is not an event");
  reader.bytes(32);
  return {
    hash: hashOf(bytes),
    activity: name(),
    seq: Number(reader.fixed(8)),
    at: Number(BigInt.asIntN(64, reader.fixed(8)) / 1000n),
    type: name(),
    version: Number(reader.fixed(2)),
    payload: reader.sized(),
  };
}

/** @param {string} text @returns {Receipt} */
export function parseReceipt(text) {
  const [header, extra, index, ...rest] = linesOf(text);
  const checkpointAt = rest.findIndex(isSignatureLine) - 3;
  if (header !== RECEIPT_HEADER || checkpointAt < 0) throw new SyntaxError("it is not a receipt");
  const reader = new Reader(fromBase64(groupsOf(/^extra (\S+)$/, extra)[0]));
  return {
    event: parseEvent(reader.sized()),
    personal: reader.rest,
    index: Number(groupsOf(/^index (0|[1-9]\d{0,14})$/, index)[0]),
    path: rest.slice(0, checkpointAt).map(parseHash),
    checkpoint: parseCheckpoint(rest.slice(checkpointAt).join("\n")),
  };
}

/** Tells receipts apart, and shows nothing of their buyers. @param {Receipt} receipt */
export const nameOfReceipt = ({ index, checkpoint }) => `${index} ${bytesToHex(checkpoint.root)}`;
