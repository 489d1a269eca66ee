// Solves an ALTCHA challenge: finds the counter for which PBKDF2(nonce ‖ counter, salt) starts with `keyPrefix`.
// WebCrypto derives off the page's thread, so no worker is needed. The search ends when the challenge expires.

import { Problem } from "./api.js";
import { now } from "./clock.js";

/** @typedef {{nonce: string, salt: string, cost: number, keyLength: number, keyPrefix: string,
 *   expiresAt: number}} Puzzle */

const BATCH = 100;

/** @param {string} hex */
const fromHex = (hex) => Uint8Array.from(hex.match(/../g) ?? [], (pair) => parseInt(pair, 16));

/** @param {ArrayBuffer} bytes */
const toHex = (bytes) => Array.from(new Uint8Array(bytes), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** @param {Puzzle} puzzle @param {number} counter */
async function derive({ nonce, salt, cost, keyLength }, counter) {
  const password = fromHex(nonce + counter.toString(16).padStart(8, "0"));
  const key = await crypto.subtle.importKey("raw", password, "PBKDF2", false, ["deriveBits"]);
  const method = { name: "PBKDF2", hash: "SHA-256", salt: fromHex(salt), iterations: cost };
  return { counter, derivedKey: toHex(await crypto.subtle.deriveBits(method, key, 8 * keyLength)) };
}

/** Gives a reservation's `proof`. @param {{parameters: Puzzle}} challenge */
export async function solve(challenge) {
  const puzzle = challenge.parameters;
  for (let first = 0; now() < 1000 * puzzle.expiresAt; first += BATCH) {
    const tries = await Promise.all(Array.from({ length: BATCH }, (_, index) => derive(puzzle, first + index)));
    const solution = tries.find(({ derivedKey }) => derivedKey.startsWith(puzzle.keyPrefix));
    if (solution) return btoa(JSON.stringify({ challenge, solution }));
  }
  throw new Problem("challenge_required", 403);
}
