// Reads a list of codes that was pasted or picked: one on each line, as a text editor or a spreadsheet saves a column.
// A message names a line and never quotes it, because codes are secrets.

import { invalid } from "../parts/problem.js";

const HEADER = /^([a-z]+[ _])?codes?$/i;
const MANGLED = /^\d([.,]\d+)?E\+\d+$/i;

/** @type {(file: Blob, field: string) => Promise<string>} */
export async function decode(file, field) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const start = [...bytes.subarray(0, 4)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
  if (["504b0304", "d0cf11e0"].includes(start)) {
    throw invalid(field, "This is a workbook or an archive. Paste the column of codes instead.");
  }
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[start.slice(0, 4)] ?? "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text;
  } catch {
    // The message below fits this too.
  }
  throw invalid(field, "This file is not text in UTF-8. Save it as UTF-8, or paste the codes instead.");
}

/** @type {(text: string, field: string) => string[]} Without repeats. */
export function parseCodes(text, field) {
  const codes = new Set();
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const refusal = (/** @type {string} */ cause) => invalid(field, `Line ${index + 1} ${cause}`);
    if (/^sep=.$/i.test(line.trim())) continue;
    // A spreadsheet ends a row with a separator for each empty column, and quotes a cell that has one.
    const cell = line.replace(/(?<![\s,;])[\s,;]+$/, "").trim();
    const quoted = /^"((?:[^"]|"")*)"$/.exec(cell)?.[1];
    const code = quoted?.replaceAll('""', '"').trim() ?? cell;
    if (HEADER.test(code) && codes.size) throw refusal("looks like a header. Delete it, and any title above it.");
    if (!code || HEADER.test(code)) continue;
    if (quoted === undefined && code.startsWith('"')) throw refusal("opens a quote that does not end with the line.");
    const hasColumns = quoted === undefined && /[,;|\t]/.test(code);
    if (hasColumns) throw refusal("has several columns. Give the column of codes alone.");
    if (MANGLED.test(code)) throw refusal("is a number that a spreadsheet has shortened. Format it as text.");
    if (new TextEncoder().encode(code).length > 255) throw refusal("is longer than a code's 255 bytes.");
    if (/\p{Cc}/u.test(code)) throw refusal("has a control character.");
    codes.add(code);
  }
  if (!codes.size) throw invalid(field, "There are no codes here.");
  return [...codes];
}
