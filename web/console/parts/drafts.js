// What was typed and not yet sent. It is kept in the tab, so it outlives a reload and a new sign-in, and no more.

/** @param {string} name */
export function draftStore(name) {
  const key = `doorbuster-draft:${name}`;
  return {
    /** @returns {any} */
    read: () => JSON.parse(sessionStorage.getItem(key) ?? "null"),
    /** @param {unknown} draft */
    write(draft) {
      try {
        sessionStorage.setItem(key, JSON.stringify(draft));
      } catch {
        // The tab's storage is full. An older draft must not come back as if it were the latest.
        sessionStorage.removeItem(key);
      }
    },
    clear: () => sessionStorage.removeItem(key),
  };
}

/**
 * Fills a form's named fields from its draft, and keeps the draft from then on. Passwords and files are left out.
 * @param {HTMLFormElement} form
 * @param {string} name Unique in the console, such as `blocks:${activity}`.
 * @returns {() => void} Forgets the draft. Call it once the form has been sent.
 */
export function keepDraft(form, name) {
  const store = draftStore(name);
  const controls = () =>
    /** @type {HTMLInputElement[]} */ ([...form.elements]).filter(
      (control) => control.name && !["password", "file"].includes(control.type),
    );
  const property = (/** @type {HTMLInputElement} */ control) => (control.type === "checkbox" ? "checked" : "value");
  // Checkboxes may share a name.
  const key = (/** @type {HTMLInputElement} */ it) => (it.type === "checkbox" ? `${it.name}=${it.value}` : it.name);
  const draft = store.read() ?? {};
  for (const control of controls().filter((it) => key(it) in draft)) {
    Reflect.set(control, property(control), draft[key(control)]);
    for (const type of ["input", "change"]) control.dispatchEvent(new Event(type));
  }
  form.addEventListener("input", () =>
    store.write(Object.fromEntries(controls().map((it) => [key(it), it[property(it)]]))),
  );
  return store.clear;
}
