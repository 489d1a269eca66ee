// Checks a round of a drand beacon.

import { bigEndian, hashOf } from "./bytes.js";
import { bls12_381, hexToBytes } from "./noble.js";

/** @typedef {{public_key: string, genesis_time: number, period: number, round: number}} Round */

/** The published values of quicknet. They are never taken from the shop. */
const QUICKNET = {
  public_key:
    "83cf0f2896adee7eb8b5f01fcad3912212c437e0073e911fb90022d3e760183c8c4b450b6a0a6c3ac6a5776a2d1064510d1fec758c921cc2" +
    "2b0e17e63aaf4bcb5ed66304de9cf809bd274ca73bab4af5a6e9c76a4bc09e76eae8991ef5ece45a",
  genesis_time: 1_692_803_367,
  period: 3,
};
const BLS_DOMAIN = "BLS_SIG_BLS12381G1_XMD:SHA-256_SSWU_RO_NUL_";

/** @param {Omit<Round, "round">} left @param {Omit<Round, "round">} right */
export const isSameChain = (left, right) =>
  left.public_key === right.public_key && left.genesis_time === right.genesis_time && left.period === right.period;

/** @param {Round} round */
export const isQuicknet = (round) => isSameChain(round, QUICKNET);

/** When the beacon publishes the round, in milliseconds since 1970. @param {Round} round */
export const roundTime = ({ genesis_time, period, round }) => 1000 * (genesis_time + (round - 1) * period);

/** @param {Round} round @param {string} signature in hex */
export function isRoundSigned({ public_key, round }, signature) {
  // Another spelling of the same signature would give another seed, and so let the shop choose among many.
  if (!/^[0-9a-f]{96}$/.test(signature)) return false;
  const { hash, verify } = bls12_381.shortSignatures;
  try {
    return verify(hexToBytes(signature), hash(hashOf(bigEndian(round, 8)), BLS_DOMAIN), hexToBytes(public_key));
  } catch {
    // The library throws if the bytes are no point of the curve.
    return false;
  }
}
