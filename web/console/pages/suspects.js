// Accounts that share a device, an address or an identity, and the block list that an admin may put them on.

import { openActivity } from "../parts/activity.js";
import { LONG_PATIENCE_MS, call } from "../parts/api.js";
import { ask } from "../parts/dialog.js";
import { badge, box, buyerLink, card, el, note, rowButton } from "../parts/dom.js";
import { download } from "../parts/files.js";
import { field, form, input, submit, textarea } from "../parts/form.js";
import { pagedTable } from "../parts/list.js";
import { explain } from "../parts/messages.js";
import { formatCount } from "../parts/money.js";
import { hasCode, invalid } from "../parts/problem.js";

/** @import { Query } from "../parts/dom.js" */
/** @import { Schemas, View } from "../types" */
/** @typedef {Schemas["SuspectGroup"]} Group */

const SHOWN_BUYERS = 6;
const KINDS = new Map([
  ["device", "Device"],
  ["client_ip", "Address"],
]);

/** @param {View} view */
export async function showSuspects(view) {
  const { root, signal, activity, caller } = view;
  await openActivity(view, "Suspects");
  const path = `activities/${activity}/suspects`;
  const isAdmin = caller.role === "admin";
  const told = el("p", { role: "status", tabIndex: -1 });
  const read = (/** @type {Query} */ query) => call(path, { query, signal, patienceMs: LONG_PATIENCE_MS });

  /** @type {(route: "blocks" | "unblocks", group?: Group) => Promise<void>} */
  async function change(route, group) {
    told.replaceChildren();
    try {
      // A list names only the first accounts of a large group.
      const isCut = group && group.buyers.length < group.accounts;
      const outcome = await askToChangeBlocks(view, route, isCut ? (await read({ group: group.id })).groups[0] : group);
      if (outcome) told.textContent = outcome;
      await list.reload();
      if (outcome) told.focus();
    } catch (error) {
      told.append(` ${explain(error)}`);
    }
  }

  /** @param {Group} group */
  const buttons = (group) =>
    box(
      "actions",
      group.buyers.some((it) => !it.blocked) || group.buyers.length < group.accounts
        ? rowButton("Block", () => change("blocks", group), "risky")
        : "",
      group.buyers.some((it) => it.blocked) ? rowButton("Unblock", () => change("unblocks", group)) : "",
    );

  const kinds = el("datalist", { id: "kinds" }, ...[...KINDS].map(([value, text]) => el("option", { value }, text)));
  const kind = input("kind", { placeholder: "Anything" });
  kind.setAttribute("list", kinds.id);
  const size = input("min_accounts", { type: "number", min: "2", placeholder: "2" });
  const list = await pagedTable({
    async fetchPage(query) {
      if (!size.validity.valid) throw invalid("min_accounts", "“Fewest accounts” must be 2 or more.");
      const page = await read(query);
      return { entries: page.groups, next: page.next_cursor };
    },
    filters: [field("What they share", kind), field("Fewest accounts", size)],
    columns: ["Shared", ["Accounts", "labelled"], ["Buyers", "wide"], ...(isAdmin ? ["Block list"] : [])],
    row: (/** @type {Group} */ group) => [
      el("strong", {}, KINDS.get(group.kind) ?? group.kind),
      formatCount(group.accounts),
      members(activity, group),
      ...(isAdmin ? [buttons(group)] : []),
    ],
    empty: "No two accounts with a hold or an entry share a device, an address or an identity.",
    signal,
  });

  const saveFile = () =>
    download(path, { type: "text/csv", name: `${activity}-suspects.csv`, query: list.filter(), signal });
  const actions = box(
    "actions",
    isAdmin ? rowButton("Block buyers", () => change("blocks")) : "",
    isAdmin ? rowButton("Unblock buyers", () => change("unblocks")) : "",
    form("", saveFile, submit("Download CSV", "")),
  );
  const about = note(
    "The largest groups come first. A household or a mobile network shares an address too, so look first.",
  );
  root.append(box("bar files", about, actions), told, card("Accounts that belong together", list.node, kinds));
}

/** @type {(activity: string, group: Group) => HTMLElement} */
function members(activity, { buyers, accounts }) {
  const rows = buyers.map(({ buyer, holds, entries, paid, blocked }) => {
    const counts = Object.entries({ holds, entries, paid }).filter(([, count]) => count);
    const summary = el("small", {}, counts.map(([name, count]) => `${name}: ${formatCount(count)}`).join(", "));
    return box("", buyerLink(activity, buyer), " ", summary, " ", blocked ? badge("blocked") : "");
  });
  if (accounts <= SHOWN_BUYERS) return box("", ...rows);
  const summary = el("summary", {}, `${formatCount(accounts - SHOWN_BUYERS)} more`);
  const rest = note(accounts > buyers.length ? "The CSV has the rest." : "");
  return box("", ...rows.slice(0, SHOWN_BUYERS), el("details", {}, summary, ...rows.slice(SHOWN_BUYERS), rest));
}

/**
 * Gives what was done, in words, or undefined if nothing was.
 * @type {(view: View, route: "blocks" | "unblocks", group?: Group) => Promise<string | undefined>}
 */
function askToChangeBlocks({ root, signal, activity }, route, group) {
  const isBlocking = route === "blocks";
  const offered = new Set(group?.buyers.filter(({ blocked }) => blocked !== isBlocking).map(({ buyer }) => buyer));
  const ids = textarea("buyers", { required: true, rows: 7, value: [...offered].join("\n") });
  const release = input("release_holds", { type: "checkbox" });
  const hint = [
    "One on each line.",
    group && "Delete any that you want to leave as they are.",
    group && group.buyers.length < group.accounts && `These are among the first ${formatCount(group.buyers.length)}.`,
  ];

  /** @type {Parameters<typeof ask>[1]["send"]} */
  async function send(sendChange, reason) {
    // Spaces are a slip in a pasted id, but part of an id that the node gave.
    const lines = ids.value.split("\n").map((line) => (offered.has(line) ? line : line.trim()));
    const buyers = [...new Set(lines.filter(Boolean))];
    if (!buyers.length) throw invalid("buyers", "Name at least one buyer.");
    const body = { buyers, reason, ...(isBlocking && { release_holds: release.checked }) };
    /** @type {Schemas["BlocksChanged"]} */
    const { changed, released, blocked } = await sendChange(`activities/${activity}/${route}`, { body, signal }).catch(
      (error) => {
        const [, index] = (hasCode(error, "invalid") && /^buyers\[(\d+)\]/.exec(error.field ?? "")) || [];
        if (!index) throw error;
        throw invalid("buyers", error.message.replace(`${error.field}:`, `Line ${lines.indexOf(buyers[+index]) + 1}`));
      },
    );
    const holds = release.checked ? ` Holds released: ${formatCount(released)}.` : "";
    const done = isBlocking ? "Newly blocked" : "Unblocked";
    return `${done}: ${formatCount(changed)}.${holds} Blocked now: ${formatCount(blocked)}.`;
  }

  return ask(root, {
    title: isBlocking ? "Block these buyers" : "Unblock these buyers",
    effect: isBlocking
      ? "They can no longer reserve or enter in this sale. Paid orders stay."
      : "They can reserve again.",
    isRisky: isBlocking,
    fields: [
      field("Buyer ids", ids, hint.filter(Boolean).join(" ")),
      isBlocking ? field("Release their unpaid holds too", release) : "",
    ],
    needsReason: true,
    send,
  });
}
