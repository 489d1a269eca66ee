// Shows this node's own OpenAPI document. Nothing is sent to any other host, and no key outlives the page.

/** @type {(options: Record<string, unknown>) => void} */
const showReference = Reflect.get(window, "SwaggerUIBundle");

/** A link inside a button is lost to a screen reader. Opening a route still puts it in the address. */
const noLinksInButtons = () => ({
  wrapComponents: {
    DeepLink: (/** @type {unknown} */ link, /** @type {any} */ system) => (/** @type {object} */ props) =>
      system.React.createElement(link, { ...props, enabled: false }),
  },
});

/** Swagger UI leaves these without a name, or out of a keyboard's reach. */
function mendControls() {
  document.querySelector("#servers")?.setAttribute("aria-label", "Server");
  for (const body of document.querySelectorAll(".body-param__text")) body.setAttribute("aria-label", "Request body");
  for (const code of document.querySelectorAll("pre.microlight")) code.setAttribute("tabindex", "0");
}

const spec = await fetch("openapi.json")
  .then((response) => (response.ok ? response.json() : undefined))
  .catch(() => undefined);

if (spec) {
  // The document cannot know a proxy's prefix, and "Try it out" would send its key to the path without it.
  const servers = [{ url: new URL(".", location.href).href.slice(0, -1) }];
  new MutationObserver(mendControls).observe(document.body, { childList: true, subtree: true });
  const options = { dom_id: "#reference", validatorUrl: null, deepLinking: true, plugins: [noLinksInButtons] };
  showReference({ spec: { ...spec, servers }, ...options });
} else {
  document.querySelector("#failure")?.removeAttribute("hidden");
}

export {};
