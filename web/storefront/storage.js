// The browser's storage, where it is allowed. A browser that blocks cookies throws at any use of it, and a full one at
// a write, so the page goes by its own copy, and needs the storage only to outlive a reload.

/** @param {"sessionStorage" | "localStorage"} name */
function storage(name) {
  /** @type {Map<string, string | null>} */
  const copy = new Map();
  return {
    /** @param {string} key */
    get(key) {
      if (copy.has(key)) return copy.get(key) ?? null;
      try {
        return window[name].getItem(key);
      } catch {
        return null;
      }
    },
    /** @param {string} key @param {string | null} value null removes it */
    set(key, value) {
      copy.set(key, value);
      try {
        if (value === null) window[name].removeItem(key);
        else window[name].setItem(key, value);
      } catch {
        // The copy serves until the page is closed.
      }
    },
  };
}

export const thisTab = storage("sessionStorage");
export const thisBrowser = storage("localStorage");
