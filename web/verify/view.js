// Shows the labels and the verdict. It only ever gives elements text, so nothing that a shop sends can become markup.

import { resultOf } from "./draws.js";

/** @import { DrawEntry, Kind, Report, Texts } from "./types" */

/** @type {Kind[]} */
const KINDS = ["failed", "caution", "yours", "proved", "randomness", "source", "unproved"];
const MOST_LISTED = 1000;

/** @param {string} id */
export const element = (id) => /** @type {HTMLInputElement} */ (document.getElementById(id));

/** @param {string} tag @param {(Node | string)[]} children */
function make(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

/** @param {Texts} t */
export function showLabels(t) {
  document.documentElement.lang = t.tag;
  document.title = t.labels.title;
  for (const [name, text] of Object.entries(t.labels)) {
    document.querySelectorAll(`[data-text=${name}]`).forEach((label) => (label.textContent = text));
  }
  Object.assign(element("language"), { textContent: t.other.name, lang: t.other.tag });
}

/** @param {string} tone @param {string} title @param {string} [text] */
export function showVerdict(tone, title, text = "") {
  element("verdict").dataset.tone = tone;
  element("verdict").replaceChildren(...(title ? [make("h2", title), make("p", text)] : []));
}

/** @param {Texts} t @param {Report | null} report */
export function showFindings(t, report) {
  element("report").hidden = !report;
  const findings = report?.findings ?? [];
  const hasFailure = findings.some(({ kind }) => kind === "failed");
  for (const kind of KINDS) {
    const items = findings.filter((each) => each.kind === kind).map(({ words }) => make("li", words(t)));
    element(kind).hidden = !items.length || (hasFailure && kind === "unproved");
    element(kind)
      .querySelector("ul")
      ?.replaceChildren(...items);
  }
  element("results").hidden = !report?.order;
  element("result-lists").replaceChildren(...resultLists(t, report?.order ?? []));
}

/** @param {Texts} t @param {DrawEntry[]} order */
function resultLists(t, order) {
  const results = /** @type {ReturnType<typeof resultOf>[]} */ (Object.keys(t.groups));
  return results.flatMap((result) => {
    const entries = order.filter((entry) => resultOf(entry) === result);
    if (!entries.length && result !== "won") return [];
    const rows = entries
      .slice(0, MOST_LISTED)
      .map(({ rank, id }) => make("li", make("b", t.rank(Number(rank))), make("code", id)));
    const summary = make(
      "summary",
      make("span", t.groups[result]),
      " ",
      make("b", entries.length.toLocaleString(t.tag)),
    );
    const more = entries.length > MOST_LISTED ? [make("p", t.andMore(entries.length - MOST_LISTED))] : [];
    return [make("details", summary, make("ol", ...rows), ...more)];
  });
}

/** @param {string} name @param {string} type @param {string} text */
export function download(name, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
