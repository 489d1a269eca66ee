// The form for a new activity. It turns prices and times into the API's terms, and leaves the rules to the node.

import { changeCaller } from "../parts/api.js";
import { box, button, card, el, go, heading } from "../parts/dom.js";
import { field, form, input, select, submit, timeField, timeInput } from "../parts/form.js";
import { CURRENCIES, parsePrice } from "../parts/money.js";
import { Problem } from "../parts/problem.js";
import { readTime } from "../parts/time.js";

/** @import { Currency, View } from "../types" */

/** @type {(name: string, properties: Partial<HTMLInputElement>) => HTMLInputElement} */
const count = (name, properties) => input(name, { type: "number", min: "1", max: "1000000000", ...properties });

/** @param {View} view */
export function showCreate({ root, signal, caller }) {
  heading(root, { title: "New activity", about: "Rate limits and the other settings start at their defaults." });
  if (caller.role !== "admin") throw new Problem({ code: "forbidden", detail: "Only an admin creates activities." });

  const currency = currencyFields();
  const [id, title] = [input("id", { required: true }), input("title")];
  const [opens, closes] = [timeInput("opens_at"), timeInput("closes_at")];
  const limit = count("limit_per_buyer", { value: "1" });
  const hold = count("hold_seconds", { value: "900", required: true });
  const checkout = select("checkout", [["hold", "Hold, then pay"], ["instant", "Instant, with no payment"]]);
  const admission = select("admission", [["race", "Race: first come, first served"], ["draw", "Draw at the opening"]]);
  const [waitingList, challenge, listed] = ["waiting_list", "challenge", "listed"].map((name) =>
    input(name, { type: "checkbox" }),
  );
  const items = itemRows();
  const sendChange = changeCaller();

  async function create() {
    const body = {
      id: id.value.trim(),
      title: title.value.trim() || undefined,
      ...currency.read(),
      opens_at: readTime(opens),
      closes_at: readTime(closes),
      items: items.read(currency.read()),
      limit_per_buyer: limit.value ? limit.valueAsNumber : null,
      hold_seconds: hold.valueAsNumber,
      checkout: checkout.value,
      admission: admission.value,
      waiting_list: waitingList.checked,
      challenge: challenge.checked,
      listed: listed.checked,
    };
    await sendChange("activities", { body, signal }).catch((error) => {
      throw error.code === "activity_exists" ? Object.assign(error, { field: "id" }) : error;
    });
    go(`#/activities/${body.id}`);
  }

  const sale = box(
    "fields",
    field("Id", id, "Letters, digits and . _ - only. It is in the sale's URLs for good."),
    field("Title", title, "What buyers see. Empty: the id."),
    timeField("Opens", opens, "Empty: now."),
    timeField("Closes", closes, "Empty: never."),
    ...currency.fields,
  );
  const rules = box(
    "fields",
    field("Limit per buyer", limit, "Units over all items. Empty: no limit."),
    field("Seconds to pay", hold, "Then an unpaid hold goes back on sale."),
    field("Checkout", checkout),
    field("Admission", admission),
    field("Waiting list", waitingList, "In a race, buyers may wait for returned units."),
    field("Challenge", challenge, "Each buyer's browser solves a puzzle, which slows bots."),
    field("Listed", listed, "Anyone can find it in the public list."),
  );
  const actions = box("actions", submit("Create activity"), el("a", { href: "#/", className: "button" }, "Cancel"));
  root.classList.add("narrow");
  root.append(form("stack", create, card("Sale", sale), card("Items", items.node), card("Rules", rules), actions));
}

/** A currency of ISO 4217 is chosen from a list. Any other, such as a shop's points, needs a code and its decimals. */
function currencyFields() {
  const names = new Intl.DisplayNames("en", { type: "currency", fallback: "none" });
  const standard = select("standard_currency", [["", "Choose…"]]);
  standard.append(...CURRENCIES.map((value) => el("option", { value }, `${value} ${names.of(value) ?? ""}`)));
  standard.append(el("option", { value: "other" }, "Other, such as points…"));
  standard.required = true;
  const code = input("currency", { required: true, pattern: "[A-Za-z]{3}" });
  const decimals = count("currency_decimals", { required: true, min: "0", max: "8" });
  const ownFields = [
    field("Code", code, "Three letters, such as PTS."),
    field("Decimals", decimals, "How many digits a price has after the point, from 0 to 8."),
  ];
  const isOwn = () => standard.value === "other";

  function showOwnFields() {
    for (const node of ownFields) node.hidden = !isOwn();
    // A form does not check a disabled field.
    for (const control of [code, decimals]) control.disabled = !isOwn();
  }

  /** @returns {Currency} */
  function read() {
    if (!isOwn()) return { currency: standard.value };
    return { currency: code.value.toUpperCase(), currency_decimals: decimals.valueAsNumber };
  }

  standard.onchange = showOwnFields;
  showOwnFields();
  return { fields: [field("Currency", standard, "Write prices as on a price tag, not in cents."), ...ownFields], read };
}

function itemRows() {
  const list = box("stack");
  /** @type {{node: HTMLElement, inputs: Record<"id" | "title" | "price" | "stock", HTMLInputElement>}[]} */
  const rows = [];

  /** Gives each input the name by which the node would refuse it. */
  function renumber() {
    rows.forEach(({ node, inputs }, index) => {
      node.ariaLabel = `Item ${index + 1}`;
      for (const [name, control] of Object.entries(inputs)) control.name = `items[${index}].${name}`;
    });
  }

  function add() {
    const id = input("", { required: true });
    const [title, price] = [input(""), input("", { required: true, inputMode: "decimal" })];
    const stock = count("", { required: true, min: "0" });
    const remove = button("Remove", () => {
      rows.splice(rows.indexOf(row), 1);
      node.remove();
      renumber();
      more.focus();
    });
    const fields = [field("Item id", id), field("Item title", title), field("Price", price), field("Stock", stock)];
    const node = list.appendChild(el("div", { className: "item", role: "group" }, ...fields, remove));
    const row = { node, inputs: { id, title, price, stock } };
    rows.push(row);
    renumber();
    return id;
  }

  /** @param {Currency} currency */
  const read = (currency) =>
    rows.map(({ inputs: { id, title, price, stock } }) => ({
      id: id.value.trim(),
      title: title.value.trim() || undefined,
      price: parsePrice(price.value, currency, price.name),
      stock: stock.valueAsNumber,
    }));

  const more = button("Add an item", () => add().focus());
  add();
  return { node: box("stack", list, box("actions", more)), read };
}
