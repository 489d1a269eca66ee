// Checks a payment provider's file against the orders. The node reads the file, and changes nothing.

import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { badge, box, button, card, el, facts, heading, note, withQuery } from "../parts/dom.js";
import { keepDraft } from "../parts/drafts.js";
import { fileInput, pickedFile, save } from "../parts/files.js";
import { field, form, input, select, submit, textarea } from "../parts/form.js";
import { inFormWords } from "../parts/messages.js";
import { formatCount } from "../parts/money.js";
import { Problem, invalid } from "../parts/problem.js";
import { table } from "../parts/table.js";
import { formatTime } from "../parts/time.js";

/** @import { Schemas, Status, View } from "../types" */

const MAX_MEBIBYTES = 16;
const SHOWN_FINDINGS = 500;

/**
 * The node's advice is for a command line. What is left of its flags after these becomes the fields' labels.
 * @type {[RegExp, string][]}
 */
const ADVICE = [
  [/leave out --amounts minor/, "set --amounts to major units"],
  [/give --amounts (\w+)/, "set --amounts to $1 units"],
  [/--decimal-mark \. or --decimal-mark ,/, "--decimal-mark"],
  [/name their activities, or give --other-sales/, "tick their activities, or --other-sales"],
  [/(give )?(--(?:meaning|ignore-column|refund-column)) ("(?:[^"\\]|\\.)*")/g, "put $3 in $2"],
  [/'(--[a-z-]+) <[^>]*>'/, "$1"],
  [/expected COLUMN:VALUE=MEANING.*/, "write it like Status:offen=paid, with paid, refund, reversed or ignored"],
  [/give (?=--)/g, "fill in "],
];

/** @param {View} view */
export async function showReconcile({ root, signal }) {
  heading(root, {
    title: "Reconcile",
    about: "Compare your payment provider's file with the orders. It changes nothing.",
  });
  const activities = await allActivities(signal);
  if (!activities.length) return root.append(box("card empty", "There is no activity yet."));
  const ticks = activities.map(({ id }) => input("activities", { type: "checkbox", value: id }));
  const labels = activities.map(({ id, title }) => (id === title ? id : `${title} (${id})`));
  const choices = box("choices", ...ticks.map((tick, index) => field(labels[index], tick)));
  const file = fileInput("file", { required: true });
  const options = readingOptions();
  const result = el("div", { className: "stack", role: "status" });

  /** @param {string} text */
  const reword = (text) =>
    inFormWords(
      ADVICE.reduce((text, [from, to]) => text.replace(from, to), text),
      question,
    );

  async function compare() {
    result.replaceChildren();
    const ids = ticks.filter(({ checked }) => checked).map(({ value }) => value);
    if (!ids.length) throw invalid("", "Tick each activity whose payments are in the file.");
    const body = await pickedFile(file, MAX_MEBIBYTES);
    const name = file.files?.[0].name ?? "";
    const query = { activities: ids.join(), ...options.read() };
    try {
      const verdict = await call("reconciliations", { query, body, signal, patienceMs: LONG_PATIENCE_MS });
      result.replaceChildren(...tell(verdict, name, reword));
      result.scrollIntoView({ block: "nearest" });
    } catch (error) {
      if (!(error instanceof Problem && ["file", "query"].includes(error.field ?? ""))) throw error;
      options.node.open ||= error.message.includes("--");
      throw invalid("file", sentence(reword(error.message.replace(/^(file|query): /, ""))));
    }
  }

  const question = form(
    "card stack",
    compare,
    el("fieldset", {}, el("legend", {}, "Activities in the file"), choices),
    field("File", file, `As you downloaded it: CSV, .xlsx or zip, up to ${MAX_MEBIBYTES} MiB.`),
    options.node,
    box("actions", submit("Compare")),
  );
  keepDraft(question, "reconcile");
  // An option from an earlier file would otherwise act unseen.
  options.node.open = Object.values(options.read()).some((value) => value.length);
  root.append(question, result);
}

/** @param {string} text */
const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}.`;

/** @param {AbortSignal} signal */
async function allActivities(signal) {
  /** @type {Status[]} */
  const all = [];
  let cursor;
  do {
    /** @type {{activities: Status[], next_cursor?: string}} */
    const page = await call("activities", { query: { cursor, limit: 1000 }, signal });
    all.push(...page.activities);
    cursor = page.next_cursor;
  } while (cursor);
  return all;
}

/** The flags of `doorbuster reconcile`. An empty field is the flag's default. */
function readingOptions() {
  const otherSales = input("other_sales", { type: "checkbox" });
  const fields = box(
    "fields",
    field("Column of refs", input("ref_column"), "Its header. Empty: the provider's, or payment_ref."),
    field("Column of amounts", input("amount_column"), "Its header. Empty: the provider's, or amount."),
    field("Column of refunds", input("refund_column"), "Its header, if refunded amounts have a column."),
    field(
      "Unit of amounts",
      select("amounts", [
        ["", "Major units, such as 89.00"],
        ["minor", "Minor units, such as 8900"],
      ]),
    ),
    field(
      "Decimal mark",
      select("decimal_mark", [
        ["", "As the file shows"],
        [".", "Point: 1,234.50"],
        [",", "Comma: 1.234,50"],
      ]),
    ),
    field(
      "Decimals of the currency",
      input("decimals", { type: "number", min: "0", max: "8" }),
      "Empty: the activity's.",
    ),
    field(
      "Meanings",
      textarea("meaning", { rows: 2 }),
      "One on each line, such as Status:offen=paid (or refund, reversed or ignored).",
    ),
    field("Columns to ignore", textarea("ignore_column", { rows: 2 }), "One header on each line."),
    field(
      "A payment should equal",
      select("expect", [
        ["", "What the order received"],
        ["total", "The order's total, less its discount"],
        ["paid-amount", "The amount that it was confirmed with"],
      ]),
    ),
    field(
      "Leave out other sales",
      otherSales,
      "Rows that no order has are skipped, and so a lost payment goes unnoticed.",
    ),
  );

  /** @param {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} control */
  function valueOf(control) {
    if (control === otherSales) return otherSales.checked ? "true" : "";
    // The node's advice has the value in quotes, which are easily copied with it.
    const values = control.value.split("\n").map((line) => line.trim().replace(/^"(.*)"$/, "$1"));
    return values.filter(Boolean);
  }

  const controls = /** @type {const} */ (["input", "select", "textarea"]).flatMap((tag) => [
    ...fields.querySelectorAll(tag),
  ]);
  return {
    node: el("details", {}, el("summary", {}, "How to read the file"), fields),
    read: () => Object.fromEntries(controls.map((control) => [control.name, valueOf(control)])),
  };
}

/** @type {(verdict: Schemas["Reconciliation"], name: string, reword: (text: string) => string) => HTMLElement[]} */
function tell(verdict, name, reword) {
  const { ok, layout, rows, orders, activities, checked, not_checked, findings, hint } = verdict;
  const title = ok ? "The file and the orders agree" : "The file and the orders disagree";
  const summary = box(
    "card stack",
    el("h2", { className: ok ? "passed" : "failed" }, title),
    hint ? el("p", { className: "warning" }, sentence(reword(hint))) : "",
    facts({
      File: `${name}, read as ${layout} · rows: ${formatCount(rows)}`,
      Orders: `${formatCount(orders)} in ${activities.map(({ activity }) => activity).join(", ")}`,
      "As of": formatTime(Date.now()),
      Checked: checked.join(", "),
      "Not checked": box("", ...not_checked.map((text) => el("p", {}, reword(text)))),
    }),
  );
  if (ok) return [summary];

  const list = table(["Finding", "Payment", ["Rows", "labelled"], "Orders", ["Detail", "wide"]]);
  // A finding does not say which activity its order is in.
  const link = (/** @type {string} */ id) =>
    box("", el("a", { href: withQuery("#/search", { q: id }) }, el("code", {}, id)));
  const shown = findings.slice(0, SHOWN_FINDINGS);
  list.fill(
    shown.map((it) => [
      badge(it.kind),
      it.payment_ref ?? "",
      it.rows.join(", "),
      box("", ...it.orders.map(link)),
      it.detail,
    ]),
  );
  const saveAll = () =>
    save(new Blob([JSON.stringify(verdict, null, 2)], { type: "application/json" }), "reconciliation.json");
  const cut = findings.length > shown.length ? ` The first ${formatCount(shown.length)} are shown.` : "";
  const bar = box("bar", note(`${formatCount(findings.length)} in all.${cut}`), button("Download as JSON", saveAll));
  return [summary, card("Findings", bar, list.node)];
}
