// Asks for a key, and keeps it only once the node has said that it is one.

import { call, signIn } from "../parts/api.js";
import { box, el, heading } from "../parts/dom.js";
import { field, form, input, submit } from "../parts/form.js";
import { Problem } from "../parts/problem.js";

/** @type {(root: HTMLElement, reason: string) => void} */
export function showSignIn(root, reason) {
  const key = input("key", { type: "password", required: true });
  const refusal = (/** @type {string} */ detail) => new Problem({ code: "invalid", field: "key", detail });

  async function check() {
    const given = key.value.trim();
    if (!/^[ -~]+$/.test(given)) throw refusal("A key has only ASCII letters, digits and signs.");
    const { role } = await call("caller", { key: given }).catch((error) => {
      throw error.code === "unauthenticated" ? refusal("The server does not know this key.") : error;
    });
    if (role === "buyer") throw refusal("This is a buyer's token. The console needs an admin, auditor or shop key.");
    signIn(given);
  }

  const panel = root.appendChild(box("card sign-in"));
  heading(panel, { title: "Sign in", about: "An admin key runs sales. An auditor or shop key only looks." });
  const hint = el("span", {}, "Kept until you close this tab. On a local node, run ", el("code", {}, "doorbuster env"));
  panel.append(
    el("p", { className: "warning", role: "alert" }, reason),
    form("stack", check, field("Key", key, hint), submit("Sign in")),
  );
  key.focus();
}
