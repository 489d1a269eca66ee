// Imports of unit codes and access codes. The node skips codes that it has, so an import is safe to repeat.

import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { ask } from "../parts/dialog.js";
import { box, card, el, facts, note, update } from "../parts/dom.js";
import { fileInput, pickedFile } from "../parts/files.js";
import { field, form, input, select, submit, textarea } from "../parts/form.js";
import { formatCount } from "../parts/money.js";
import { invalid } from "../parts/problem.js";
import { decode, parseCodes } from "./code-list.js";

/** @import { Plan } from "./plan.js" */
/** @import { View } from "../types" */

/** Codes of the greatest length then still fit in a request. */
const BATCH_SIZE = 5000;
const MAX_MEBIBYTES = 64;

/**
 * @param {View} view
 * @param {object} kind
 * @param {string} kind.title
 * @param {string} kind.about
 * @param {HTMLElement[]} kind.fields
 * @param {() => {route: string, body: object, effect: string}} kind.read
 * @param {() => Promise<unknown>} onImported
 */
function importCard({ root, signal, activity }, { title, about, fields, read }, onImported) {
  const [pasted, file] = [textarea("codes", { rows: 3 }), fileInput("file")];
  const result = el("p", { role: "status" });

  async function readCodes() {
    if (!file.value) return parseCodes(pasted.value, pasted.name);
    if (pasted.value.trim()) throw invalid(pasted.name, "Paste codes or choose a file, not both.");
    return parseCodes(await decode(await pickedFile(file, MAX_MEBIBYTES), file.name), file.name);
  }

  async function review() {
    const codes = await readCodes();
    const { route, body, effect } = read();
    let [sent, added] = [0, 0];
    const found = facts({ Codes: formatCount(codes.length), First: codes[0], Last: codes[codes.length - 1] });
    /**
     * Another try goes on where the last one stopped.
     * @type {(sendChange: unknown, reason: string) => Promise<void>}
     */
    async function send(_sendChange, reason) {
      for (; sent < codes.length; sent += BATCH_SIZE) {
        const batch = { ...body, codes: codes.slice(sent, sent + BATCH_SIZE), reason };
        added += (await call(`activities/${activity}/${route}`, { body: batch, signal, patienceMs: LONG_PATIENCE_MS }))
          .added;
      }
    }
    await ask(root, {
      title: `Import ${title.toLowerCase()}`,
      action: "Import",
      effect,
      fields: [found],
      needsReason: true,
      send,
    });
    if (!sent) return;
    const done = Math.min(sent, codes.length);
    const rest = done < codes.length ? ` Not sent: ${formatCount(codes.length - done)}.` : "";
    update(result, `Added: ${formatCount(added)}. Already there: ${formatCount(done - added)}.${rest}`);
    if (!rest) pasted.value = file.value = "";
    await onImported();
  }

  const sources = [
    field("Codes", pasted, "One on each line."),
    field("Or a file", file, "Text or CSV, with one column."),
  ];
  const actions = box("actions", submit("Review the import", ""), result);
  return card(title, note(about), form("stack", review, box("fields", ...fields, ...sources), actions));
}

/** @type {(view: View, plan: Plan, onImported: () => Promise<unknown>) => HTMLElement[]} */
export function codeCards(view, { items, phases }, onImported) {
  const imported = items.filter(({ codes }) => codes === "imported");
  const item = select(
    "item",
    imported.map(({ id }) => [id, id]),
  );
  const future = phases.filter(({ starts_at }) => Date.parse(starts_at) > Date.now());
  const phase = select("phase", [["", "At once"]]);
  phase.append(...future.map(({ id }) => el("option", { value: id }, `When the phase ${id} starts`)));
  const unitCodes = {
    title: "Unit codes",
    about: "Each new code adds a unit to its item, and goes to the buyer who pays for it.",
    fields: [field("For the item", item), field("The units come", phase)],
    read: () => ({
      route: `items/${item.value}/codes`,
      body: { phase: phase.value || undefined },
      effect: `Each adds a unit of ${item.value}, ${phase.value ? `when the phase ${phase.value} starts` : "at once"}.`,
    }),
  };

  const tier = input("tier", { required: true, pattern: ".*\\S.*" });
  const uses = input("uses", { type: "number", min: "1", max: "1000000000", value: "1", required: true });
  const accessCodes = {
    title: "Access codes",
    about: "A code gives its buyer a tier. Codes cannot be read back, and Changes lists the imports.",
    fields: [field("Tier", tier), field("Uses of each code", uses)],
    read: () => ({
      route: "access-codes",
      body: { tier: tier.value.trim(), uses: uses.valueAsNumber },
      effect: `Each gives the tier “${tier.value.trim()}”. Uses of each: ${uses.value}. They cannot be taken back.`,
    }),
  };
  return [...(imported.length ? [unitCodes] : []), accessCodes].map((kind) => importCard(view, kind, onImported));
}
