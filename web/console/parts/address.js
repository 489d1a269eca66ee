// The query in the page's address, where a page keeps what a reload or a shared link must bring back.

export function readAddress() {
  const [path, query] = (location.hash || "#/").split(/\?(.*)/);
  return { path, query: new URLSearchParams(query) };
}

/**
 * Sets some of the query's fields, without showing the page afresh. An empty value takes its field out.
 * @param {Record<string, string | string[] | undefined>} fields
 */
export function remember(fields) {
  const { path, query } = readAddress();
  for (const [name, values] of Object.entries(fields)) {
    query.delete(name);
    for (const value of [values].flat()) if (value) query.append(name, value);
  }
  history.replaceState(null, "", query.size ? `${path}?${query}` : path);
}
