// Small conversions between bytes and text.

import { bytesToHex, concatBytes, sha256 } from "./noble.js";

/** @param {string} text */
export const utf8 = (text) => new TextEncoder().encode(text);

/** Throws if the text is not base64. @param {string} text */
export const fromBase64 = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));

/** @param {Uint8Array[]} parts */
export const hashOf = (...parts) => sha256(concatBytes(...parts));

/** @param {Uint8Array} left @param {Uint8Array} right */
export const areEqual = (left, right) => bytesToHex(left) === bytesToHex(right);

/** @param {number | bigint} value @param {number} length in bytes, at most 8 */
export function bigEndian(value, length) {
  const bytes = new Uint8Array(8);
  new DataView(bytes.buffer).setBigUint64(0, BigInt(value));
  return bytes.slice(8 - length);
}
