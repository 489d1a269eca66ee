// The two things that a check can say: a finding about the sale, or that it cannot start.

/** @import { Finding, Kind, Words } from "./types" */

/** @param {Kind} kind @param {Words} words @returns {Finding} */
export const finding = (kind, words) => ({ kind, words });

/** @param {Finding[]} findings */
export const hasFailed = (findings) => findings.some(({ kind }) => kind === "failed");

/** Something that the reader gave, or did not give, keeps the check from starting. It says nothing about the shop. */
export class CannotCheck extends Error {
  /** @param {Words} words */
  constructor(words) {
    super("the check cannot start");
    this.words = words;
  }
}
