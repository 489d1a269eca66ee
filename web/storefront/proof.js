// Lets a buyer save their receipts, links to the node's page that checks them, and warns of a draw with no beacon.

import { Problem, insist } from "./api.js";
import { element, rows, show, write } from "./dom.js";
import { goods, language, texts } from "./language.js";
import { state } from "./state.js";

/** @import { Sale } from "./api.js" */

/** The code of the refusal that the last request for a receipt met. */
let refusal = "";

/** @param {Sale} sale */
export function renderProof(sale) {
  const t = texts();
  const beacon = sale.line?.beacon;
  show("no-beacon", beacon && beacon !== "quicknet");
  write("no-beacon", beacon === "other" ? t.otherBeacon : t.noBeacon);

  const records = [
    ...state.entries.map(({ id, lines }) => ({ path: `entries/${id}`, label: t.entryFor(goods(sale, lines)) })),
    ...state.reservations.map(({ id, lines }) => ({
      path: `reservations/${id}`,
      label: t.orderFor(goods(sale, lines)),
    })),
  ];
  const list = rows("receipts", "receipt", records.length);
  records.forEach(({ path, label }, index) => {
    const [what, save] = list[index].children;
    write(what, label);
    write(save, t.saveReceipt);
    save.setAttribute("value", path);
  });
  show("receipts-hint", records.length);
  const refusals = /** @type {Record<string, string>} */ (t.refusals);
  write("receipt-refusal", refusal && records.length ? (refusals[refusal] ?? refusals.unknown) : "");
  write("verify", sale.admission === "draw" ? t.checkDraw : t.checkReceipt);
  const query = new URLSearchParams({ activity: sale.id, lang: language() });
  element("verify").setAttribute("href", `${state.node}/verify?${query}`);
}

/** @param {string} url the activity's @param {string} path the record's, under it @param {string} token */
export async function saveReceipt(url, path, token) {
  refusal = "";
  try {
    const receipt = await insist(`${url}/${path}/receipt`, { token, isText: true });
    // As text/plain, some browsers would add `.txt` to the name.
    const href = URL.createObjectURL(new Blob([receipt], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: `receipt-${path.split("/")[1]}.tlog-proof` }).click();
    URL.revokeObjectURL(href);
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    refusal = error.code;
  }
}
