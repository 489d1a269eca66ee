// Shows this node's own OpenAPI document. Nothing is sent to any other host, and no key outlives the page.

/** @type {(options: Record<string, unknown>) => void} */
const showReference = Reflect.get(window, "SwaggerUIBundle");

const spec = await fetch("openapi.json")
  .then((response) => (response.ok ? response.json() : undefined))
  .catch(() => undefined);

if (spec) {
  // The document cannot know a proxy's prefix, and "Try it out" would send its key to the path without it.
  const servers = [{ url: new URL(".", location.href).href.slice(0, -1) }];
  showReference({ spec: { ...spec, servers }, dom_id: "#reference", validatorUrl: null, deepLinking: true });
} else {
  document.querySelector("#failure")?.removeAttribute("hidden");
}

export {};
