// The dialogs that add, change and delete a webhook. Each gives the webhook as it then is, or nothing if cancelled.

import { ask } from "../parts/dialog.js";
import { field, input } from "../parts/form.js";
import { formatCount } from "../parts/money.js";
import { hasCode, invalid } from "../parts/problem.js";

/** @import { View, Webhook } from "../types" */
/** @typedef {(view: View, webhook: Webhook) => Promise<Webhook | undefined>} Question */

/**
 * A query may hold the receiver's secret, and this page may be on a shared screen.
 * @param {string} url
 */
export const shownUrl = (url) => url.replace(/\?.*/, "?…");

const urlInput = () => input("url", { type: "url", required: true, placeholder: "https://" });

/** @type {(view: View) => Promise<Webhook | undefined>} */
export function askToAdd({ root, signal }) {
  const url = urlInput();
  const types = input("types");
  return ask(root, {
    title: "Add a webhook",
    action: "Add",
    effect: "It is sent each later event of every activity, with buyers' ids.",
    fields: [field("URL", url), field("Event types", types, "Such as confirmed, payment_rejected. Empty: all.")],
    async send(sendChange) {
      const wanted = types.value.split(/[\s,]+/).filter(Boolean);
      const body = { url: url.value.trim(), types: wanted.length ? wanted : undefined };
      return sendChange("webhooks", { body, signal }).catch((error) => {
        const [, index] = (hasCode(error, "invalid") && /^types\[(\d+)\]/.exec(error.field ?? "")) || [];
        throw index ? invalid("types", error.message.replace(`${error.field}:`, `“${wanted[+index]}”`)) : error;
      });
    },
  });
}

/** @type {(view: View, id: string, read: () => object) => Parameters<typeof ask>[1]["send"]} */
const patch =
  ({ signal }, id, read) =>
  (sendChange) =>
    sendChange(`webhooks/${id}`, { method: "PATCH", body: read(), signal });

/** @type {Question} */
export function askForUrl(view, { id }) {
  const url = urlInput();
  return ask(view.root, {
    title: "Change the URL",
    effect: "All that it is still owed goes to the new URL.",
    fields: [field("New URL", url)],
    send: patch(view, id, () => ({ url: url.value.trim() })),
  });
}

/** @type {Question} */
export const askForSecret = (view, { id, url }) =>
  ask(view.root, {
    title: "Replace the secret",
    effect: `Deliveries to ${shownUrl(url)} are signed with the old secret too, but only for 24 hours.`,
    send: patch(view, id, () => ({ new_secret: true })),
  });

/** @type {Question} */
export const askToSuspend = (view, { id, url }) =>
  ask(view.root, {
    title: "Suspend the webhook",
    effect: `${shownUrl(url)} is sent nothing until you enable it. All that it is owed is kept.`,
    send: patch(view, id, () => ({ enabled: false })),
  });

/** @type {Question} */
export function askToDelete({ root, signal }, { id, url, backlog, dead_letters }) {
  const owed = formatCount((backlog ?? 0) + (dead_letters ?? 0));
  return ask(root, {
    title: "Delete the webhook",
    effect: `${shownUrl(url)} is never sent the events that it is owed: ${owed} at the last refresh.`,
    isRisky: true,
    send: (sendChange) => sendChange(`webhooks/${id}`, { method: "DELETE", signal }),
  });
}
