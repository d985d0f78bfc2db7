// Starts Swagger UI for the client that the page's query names.

import { filterPlugin } from "./filter.js";
import { sessionPlugin } from "./session.js";

/** @typedef {{url: string, status: number, text: string, data: string, obj?: any}} Answer */

/** @type {(options: object) => any} */
const createUi = Reflect.get(window, "SwaggerUIBundle");

const client = new URLSearchParams(location.search).get("client")?.match(/^[\w-]+$/)?.[0];

/**
 * Points the Authorize button at the chosen client's issuer, and fills in each `client` field.
 * @param {Answer} answer The OpenAPI document.
 */
function applyClient(answer) {
  const issuer = new URL(`oidc/${client ?? "system"}`, location.href);
  const flow = answer.obj.components.securitySchemes.sign_in.flows.authorizationCode;
  Object.assign(flow, { authorizationUrl: `${issuer}/authorize`, tokenUrl: `${issuer}/token` });
  for (const operation of Object.values(answer.obj.paths).flatMap(Object.values)) {
    for (const parameter of operation.parameters ?? []) {
      if (parameter.in === "path" && parameter.name === "client") parameter.example = client;
    }
  }
  answer.text = answer.data = JSON.stringify(answer.obj);
}

/**
 * @param {Answer} answer
 * @returns {Answer}
 */
function responseInterceptor(answer) {
  const path = new URL(answer.url, location.href).pathname;
  if (answer.status === 200 && answer.url === new URL("openapi.json", location.href).href) {
    applyClient(answer);
  } else if (answer.status === 201 && /\/v1\/clients\/[^/]+\/sessions$/.test(path)) {
    // Signing in on this page also authorizes it, so that nobody has to copy the token.
    const token = { name: "token", schema: { type: "http", scheme: "bearer" }, value: answer.obj.token };
    ui.authActions.authorizeWithPersistOption({ token });
  } else if (answer.status === 401 || (answer.status === 204 && path.includes("/session"))) {
    ui.checkToken();
  }
  return answer;
}

/**
 * Swagger UI would read a CSV file as text, which drops its byte order mark.
 * @param {string} url
 * @param {RequestInit} request
 * @returns {Promise<Response>}
 */
async function userFetch(url, request) {
  const response = await fetch(url, request);
  const isFile = response.headers.get("content-disposition")?.startsWith("attachment");
  return isFile ? Object.assign(response, { text: () => response.blob() }) : response;
}

const ui = createUi({
  url: "openapi.json",
  dom_id: "#docs",
  validatorUrl: null,
  persistAuthorization: true,
  tryItOutEnabled: true,
  deepLinking: true,
  docExpansion: "none",
  defaultModelsExpandDepth: 0,
  filter: true,
  oauth2RedirectUrl: new URL("docs/oauth2-redirect.html", location.href).href,
  plugins: [filterPlugin, sessionPlugin],
  requestInterceptor: (/** @type {object} */ request) => Object.assign(request, { userFetch }),
  responseInterceptor,
  onComplete: () => ui.checkToken(),
});
ui.initOAuth({
  clientId: "ebl-docs",
  scopes: ["ebl"],
  usePkceWithAuthorizationCodeGrant: true,
  // Its token has all of a user's rights, so a session that some app began is not enough.
  additionalQueryStringParams: { prompt: "login" },
});
/** @type {HTMLInputElement} */ (document.getElementById("client")).value = client ?? "";
