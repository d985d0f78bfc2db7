// @ts-check
"use strict";

/** @typedef {{url: string, status: number, obj?: {token?: string}}} Answer */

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

const ui = createUi({
  url: "openapi.json",
  dom_id: "#docs",
  validatorUrl: null,
  persistAuthorization: true,
  tryItOutEnabled: true,
  deepLinking: true,
  docExpansion: "none",
  defaultModelsExpandDepth: 0,
  responseInterceptor: adoptNewSession,
});
