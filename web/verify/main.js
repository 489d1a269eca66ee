// Runs a check when the reader asks, and saves the page and the evidence.
//
// The node joins this module and all that it imports into one inline script, so that the page is one file. Each import
// must therefore be on one line and rename nothing, and no two modules may have the same name at their top level.

import { check } from "./check.js";
import { en } from "./en.js";
import { CannotCheck, finding } from "./findings.js";
import { fetchKey, gather } from "./gather.js";
import { readEvidenceFile, readKeys, readReceiptFile, readSale } from "./inputs.js";
import { download, element, showFindings, showLabels, showVerdict } from "./view.js";
import { zh } from "./zh.js";

/** @import { Evidence, Report, Words } from "./types" */

/** The page before anything is shown on it, so that a saved copy has nothing of the reader's. */
const blankPage = /** @type {HTMLElement} */ (document.documentElement.cloneNode(true));
/** What "Save this page" wrote into this copy, if it is one. */
const noted = document.documentElement.dataset;
const query = new URLSearchParams(location.search);
const isServed = location.protocol.startsWith("http") && /\/verify$/.test(location.pathname);
const homeNode = noted.node ?? (isServed ? readSale(location.href, "").node : "");

const shown = {
  texts: (query.get("lang") ?? navigator.languages.find((tag) => /^(en|zh)\b/.test(tag)))?.startsWith("zh") ? zh : en,
  /** What the page is doing, while it is. */
  progress: /** @type {Words | null} */ (null),
  complaint: /** @type {Words | null} */ (null),
  report: /** @type {Report | null} */ (null),
  evidence: /** @type {Evidence | null} */ (null),
  isKeyFromShop: false,
};

function render() {
  const { texts: t, progress, complaint, report } = shown;
  showLabels(t);
  showFindings(t, report);
  element("fields").disabled = Boolean(progress);
  element("save-evidence").hidden = !shown.evidence?.checkpoint && !shown.evidence?.draw;
  if (progress) return showVerdict("", progress(t));
  if (complaint) return showVerdict("", t.verdicts.unchecked, complaint(t));
  if (!report) return showVerdict("", "");
  const worst = ["failed", "caution"].map((kind) => report.findings.find((each) => each.kind === kind)).find(Boolean);
  if (worst?.kind === "failed") return showVerdict("failed", t.verdicts.failed, t.advice.failed);
  if (worst) return showVerdict("caution", t.verdicts.caution, t.advice.caution);
  showVerdict("proved", t.verdicts.proved, shown.isKeyFromShop ? t.advice.provedByShopsKey : t.advice.proved);
}

/** @param {Partial<typeof shown>} changes */
function update(changes) {
  Object.assign(shown, changes);
  render();
}

/** @param {string} ownKey @param {Evidence | null} evidence @param {string | null} node null for a file's evidence */
function describeSources(ownKey, evidence, node) {
  /** @type {Words[]} */
  const sources = [];
  const shopKey = evidence?.key;
  if (ownKey === noted.key) sources.push((t) => t.source.notedKey(Date.parse(noted.keyAt ?? ""), ownKey));
  else if (ownKey) sources.push((t) => t.source.ownKey(ownKey));
  else if (shopKey) sources.push((t) => (node === null ? t.source.filedKey(shopKey) : t.source.shopKey(shopKey)));
  if (ownKey && shopKey && !ownKey.split(/\s+/).includes(shopKey)) sources.push((t) => t.source.otherKey(shopKey));
  if (evidence && node === null) sources.push((t) => t.source.file(Date.parse(evidence.fetched_at)));
  if (node && (evidence?.checkpoint || evidence?.draw)) sources.push((t) => t.source.node(node));
  if (node && new URL(node).origin === location.origin) sources.push((t) => t.source.page);
  return sources.map((words) => finding("source", words));
}

async function checkForm() {
  const [receiptFile] = element("receipt").files ?? [];
  const [evidenceFile] = element("evidence").files ?? [];
  const ownKey = element("key").value.trim();
  const keys = readKeys(ownKey);
  const receipt = receiptFile ? await readReceiptFile(receiptFile) : null;
  const filed = evidenceFile ? await readEvidenceFile(evidenceFile) : null;
  const sale = readSale(element("sale").value, homeNode);
  const activity = filed?.activity ?? (sale.activity || receipt?.checkpoint.activity);
  if (!activity || (!receipt && !filed?.draw && !sale.node)) throw new CannotCheck((t) => t.cannot.nothing);
  if (receipt && receipt.checkpoint.activity !== activity) {
    throw new CannotCheck((t) => t.cannot.otherSale(receipt.checkpoint.activity, activity));
  }
  if (!receipt && filed && !filed.draw) throw new CannotCheck((t) => t.cannot.noDraw);

  /** @type {(read: number, count: number) => void} */
  const onPage = (read, count) => update({ progress: (t) => t.reading(read, count) });
  const evidence = filed ?? (sale.node ? await gather(sale.node, activity, receipt, onPage) : null);
  const report = check(receipt, evidence, keys);
  report.findings.push(...describeSources(ownKey, evidence, filed ? null : sale.node));
  return { report, evidence, isKeyFromShop: !ownKey };
}

/** Saves a copy that knows the node and has its key, so that the shop cannot offer that copy another key later. */
async function savePage() {
  const ownKey = element("key").value.trim();
  readKeys(ownKey);
  const { node, activity } = readSale(element("sale").value, homeNode);
  const key = ownKey || (node && (await fetchKey(node)));
  const keyAt = key === noted.key ? noted.keyAt : new Date().toISOString();
  const copy = /** @type {HTMLElement} */ (blankPage.cloneNode(true));
  Object.assign(copy.dataset, node && { node, activity }, key && { key, keyAt });
  download("verify.html", "text/html", `<!doctype html>\n${copy.outerHTML}`);
  return {};
}

/** @param {() => Promise<Partial<typeof shown>>} action */
async function run(action) {
  update({ progress: (t) => t.working, complaint: null });
  try {
    update({ ...(await action()), progress: null });
  } catch (error) {
    // Any other error comes from an answer or a file of the wrong form, which must never pass for a verdict.
    /** @type {Words} */
    const complaint = error instanceof CannotCheck ? error.words : (t) => t.cannot.malformed(String(error));
    update({ complaint, progress: null });
  }
}

async function runCheck() {
  update({ report: null, evidence: null });
  await run(checkForm);
  element("verdict").focus();
}

element("form").addEventListener("submit", (event) => {
  event.preventDefault();
  runCheck();
});
// A verdict must not stay beside a file or a key that it is not about.
element("form").addEventListener("input", () => update({ report: null, complaint: null, evidence: null }));
element("language").addEventListener("click", () => update({ texts: shown.texts === en ? zh : en }));
element("save-page").addEventListener("click", () => run(savePage));
element("save-evidence").addEventListener("click", () => {
  download(`${shown.evidence?.activity}-evidence.json`, "application/json", JSON.stringify(shown.evidence));
});

// A link may name a sale of this node. It can give neither another node nor a key, which would pass for the reader's.
element("sale").value = /^[^:/]+$/.exec(query.get("activity") ?? noted.activity ?? "")?.[0] ?? "";
element("key").value = noted.key ?? "";
render();
