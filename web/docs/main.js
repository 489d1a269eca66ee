// Shows this node's own OpenAPI document. Nothing is sent to any other host, and no key outlives the page.

/** @type {(options: Record<string, unknown>) => void} */
const showReference = Reflect.get(window, "SwaggerUIBundle");

showReference({ url: "openapi.json", dom_id: "#reference", validatorUrl: null, deepLinking: true });
