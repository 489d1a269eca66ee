// A draw that waits for its randomness: the value of a named source, or a round that the node cannot fetch.

import { call } from "../parts/api.js";
import { ask } from "../parts/dialog.js";
import { box, button, card, el } from "../parts/dom.js";
import { field, input, textarea } from "../parts/form.js";
import { formatCount } from "../parts/money.js";
import { invalid } from "../parts/problem.js";
import { formatTime } from "../parts/time.js";

/** @import { Schemas, Status, View } from "../types" */

/** @param {View} view */
export function drawCard({ root, activity, signal, caller }) {
  const path = `activities/${activity}/draw`;
  const content = box("stack");
  const node = card("The draw is waiting", content);
  node.hidden = true;
  let isSealed = false;

  /** @type {(title: string, effect: string, fields: HTMLElement[], read: () => object) => HTMLElement | string} */
  function poster(title, effect, fields, read) {
    const send = () => call(path, { body: read(), signal });
    const open = () => ask(root, { title, action: "Make the draw", effect, isRisky: true, fields, send });
    return caller.role === "admin" ? box("actions", button(title, open)) : "";
  }

  /** @param {string} source */
  function forSource(source) {
    const value = input("randomness", { required: true, pattern: ".*\\S.*" });
    const effect = "This decides the draw for good, and buyers see the value. Copy it exactly.";
    return [
      el("p", {}, `It is made when an admin posts the value of “${source}”.`),
      poster("Post the randomness", effect, [field("Value", value)], () => ({ randomness: value.value.trim() })),
    ];
  }

  /** @param {Schemas["DrawBeacon"]} beacon */
  function forBeacon({ name, chain_hash, round, round_at }) {
    const answer = textarea("signature", { required: true, rows: 4 });
    const relay = el(
      "a",
      { href: `https://api.drand.sh/${chain_hash}/public/${round}`, target: "_blank" },
      "open the round",
    );
    const how = name === "quicknet" ? relay : "fetch the round from your beacon";
    function read() {
      const signature = /(?<=^|"signature"\s*:\s*")[0-9a-f]{96}(?=$|")/i.exec(answer.value.trim())?.[0];
      if (!signature) throw invalid(answer.name, "Paste the relay's whole answer, or its signature of 96 hex digits.");
      return { signature };
    }
    const due = `Round ${round} decides it, and comes on ${formatTime(round_at)}.`;
    const effect = "The node checks the signature, so no other value can decide the draw.";
    return [
      el("p", {}, `${due} If the node cannot fetch it, `, how, " and post it here."),
      poster("Post the round", effect, [field("The round, or its signature", answer)], read),
    ];
  }

  /** @type {(status: Status, now: string) => Promise<void>} */
  async function refresh({ line, opens_at }, now) {
    if (isSealed || line?.drawn !== false || Date.parse(now) < Date.parse(opens_at)) return;
    /** @type {Schemas["DrawRecord"]} */
    const { digest, secret, count, beacon, randomness_source } = await call(path, { query: { limit: 1 }, signal });
    isSealed = Boolean(digest);
    const way = beacon ? forBeacon(beacon) : randomness_source ? forSource(randomness_source) : [];
    content.replaceChildren(el("p", {}, `Entries sealed: ${formatCount(count)}.`), ...way);
    node.hidden = !isSealed || Boolean(secret) || !way.length;
  }

  return {
    node,
    refresh,
    show: (/** @type {Status} */ { line }) => line?.drawn && node.toggleAttribute("hidden", true),
  };
}
