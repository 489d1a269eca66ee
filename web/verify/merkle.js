// Checks the two proofs of an RFC 6962 tree. Both follow the RFC's definitions, which split a tree at the largest power
// of two below its size, and so use up a proof from its end.

import { areEqual, hashOf } from "./bytes.js";

/** @typedef {{size: number, root: Uint8Array}} Tree */

/** @param {Uint8Array} leaf */
const leafHashOf = (leaf) => hashOf(Uint8Array.of(0), leaf);

/** @param {Uint8Array} left @param {Uint8Array} right */
const parentHash = (left, right) => hashOf(Uint8Array.of(1), left, right);

/** How many leaves the left subtree has. @param {number} size at least 2 */
function leftSize(size) {
  let left = 1;
  while (left * 2 < size) left *= 2;
  return left;
}

/**
 * The root that a path leads to, or null if the path has the wrong length.
 * @param {Uint8Array} leafHash @param {number} index @param {number} size @param {Uint8Array[]} path
 * @returns {Uint8Array | null}
 */
function rootByPath(leafHash, index, size, path) {
  const sibling = path.at(-1);
  if (size === 1 || !sibling) return size === 1 && !sibling ? leafHash : null;
  const left = leftSize(size);
  if (index < left) {
    const below = rootByPath(leafHash, index, left, path.slice(0, -1));
    return below && parentHash(below, sibling);
  }
  const below = rootByPath(leafHash, index - left, size - left, path.slice(0, -1));
  return below && parentHash(sibling, below);
}

/** @param {Tree} tree @param {Uint8Array} leaf @param {number} index @param {Uint8Array[]} path */
export function includesLeaf({ size, root }, leaf, index, path) {
  const found = index < size && rootByPath(leafHashOf(leaf), index, size, path);
  return Boolean(found && areEqual(found, root));
}

/**
 * The roots that a proof gives a subtree, when it had `oldSize` leaves and now. Null if the proof has the wrong length.
 * @param {number} oldSize @param {number} size @param {Uint8Array[]} proof
 * @param {Uint8Array | null} oldRoot given while the subtree holds all of the old tree, whose root no proof repeats
 * @returns {{before: Uint8Array, after: Uint8Array} | null}
 */
function rootsByProof(oldSize, size, proof, oldRoot) {
  if (oldSize === size) {
    const [only, ...extra] = oldRoot ? [oldRoot, ...proof] : proof;
    return only && !extra.length ? { before: only, after: only } : null;
  }
  const sibling = proof.at(-1);
  if (!sibling) return null;
  const left = leftSize(size);
  if (oldSize <= left) {
    const below = rootsByProof(oldSize, left, proof.slice(0, -1), oldRoot);
    return below && { before: below.before, after: parentHash(below.after, sibling) };
  }
  const below = rootsByProof(oldSize - left, size - left, proof.slice(0, -1), null);
  return below && { before: parentHash(sibling, below.before), after: parentHash(sibling, below.after) };
}

/**
 * Whether the newer tree begins with all of the older one.
 * @param {Tree} older @param {Tree} newer @param {Uint8Array[]} proof
 */
export function isPrefixOf(older, newer, proof) {
  const roots = older.size <= newer.size && rootsByProof(older.size, newer.size, proof, older.root);
  return Boolean(roots && areEqual(roots.before, older.root) && areEqual(roots.after, newer.root));
}

/**
 * The tree as it was when a leaf was its last. Its root needs only the hashes of the path that lie to the left.
 * @param {Tree} tree @param {Uint8Array} leaf @param {number} index @param {Uint8Array[]} path one that is valid
 * @returns {Tree}
 */
export function treeEndingWith({ size }, leaf, index, path) {
  const toTheLeft = [];
  let start = 0;
  let end = size;
  for (const sibling of [...path].reverse()) {
    const middle = start + leftSize(end - start);
    if (index < middle) {
      end = middle;
    } else {
      start = middle;
      toTheLeft.push(sibling);
    }
  }
  return { size: index + 1, root: toTheLeft.reduceRight((right, left) => parentHash(left, right), leafHashOf(leaf)) };
}
