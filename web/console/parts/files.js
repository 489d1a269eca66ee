// Files that the user saves, and files that the user picks.

import { LONG_PATIENCE_MS, call } from "./api.js";
import { el } from "./dom.js";
import { input } from "./form.js";
import { invalid } from "./problem.js";

/** @import { Query } from "./dom.js" */

/** @type {(content: Blob, name: string) => void} */
export function save(content, name) {
  const href = URL.createObjectURL(content);
  el("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/**
 * Nothing is offered for saving until the last byte is here, so a transfer that breaks leaves no file.
 * @param {string} path
 * @param {{type: string, name: string, query?: Query, signal: AbortSignal}} file
 */
export async function download(path, { type, name, query, signal }) {
  save(await call(path, { query, headers: { Accept: type }, patienceMs: LONG_PATIENCE_MS, signal }), name);
}

/** @type {(name: string, properties?: Partial<HTMLInputElement>) => HTMLInputElement} */
export const fileInput = (name, properties) => input(name, { type: "file", ...properties });

/**
 * The bytes of the picked file, which `call` sends as they are if they are its `body`.
 * @param {HTMLInputElement} control
 * @param {number} maxMebibytes
 */
export async function pickedFile({ files, name }, maxMebibytes) {
  const file = files?.[0];
  if (!file) throw invalid(name, "Choose a file.");
  if (file.size > maxMebibytes * 2 ** 20) throw invalid(name, `This file is larger than ${maxMebibytes} MiB.`);
  // A file that has changed since it was picked cannot be read, which would otherwise look like an outage.
  const bytes = await file.arrayBuffer().catch(() => {
    throw invalid(name, "This file has changed or gone since it was chosen. Choose it again.");
  });
  return new Blob([bytes]);
}
