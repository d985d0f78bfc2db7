// @ts-check
"use strict";

/** @typedef {{url: string, status: number, text: string, data: string, obj?: any}} Answer */

/** @type {(options: object) => any} */
const createUi = Reflect.get(window, "SwaggerUIBundle");

/**
 * Signing in on this page also authorizes it, so that nobody has to copy the token.
 * @param {Answer} answer
 * @returns {Answer}
 */
function adoptNewSession(answer) {
  const token = answer.obj?.token;
  if (token && answer.status === 201 && /\/v1\/clients\/[^/]+\/sessions$/.test(answer.url)) {
    const schema = { type: "http", scheme: "bearer" };
    ui.authActions.authorizeWithPersistOption({ token: { name: "token", schema, value: token } });
  }
  return answer;
}

/**
 * Points the Authorize button at the issuer of the client that this page was opened for.
 * @param {Answer} answer
 * @returns {Answer}
 */
function chooseIssuer(answer) {
  const flow = answer.obj?.components?.securitySchemes?.sign_in?.flows?.authorizationCode;
  if (flow) {
    const client = new URLSearchParams(location.search).get("client") ?? "";
    const issuer = new URL(`oidc/${/^[\w-]+$/.test(client) ? client : "system"}`, location.href);
    Object.assign(flow, { authorizationUrl: `${issuer}/authorize`, tokenUrl: `${issuer}/token` });
    answer.text = answer.data = JSON.stringify(answer.obj);
  }
  return answer;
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
  oauth2RedirectUrl: new URL("docs/oauth2-redirect.html", location.href).href,
  responseInterceptor: (/** @type {Answer} */ answer) => chooseIssuer(adoptNewSession(answer)),
});
ui.initOAuth({
  clientId: "ebl-docs",
  scopes: ["ebl"],
  usePkceWithAuthorizationCodeGrant: true,
  // Its Logout button only forgets the token, so without this nobody else could sign in.
  additionalQueryStringParams: { prompt: "login" },
});
