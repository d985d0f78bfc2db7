// OpenID Connect with the openid-client package as the app, and Chromium as its user on a phone.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import * as oidc from "openid-client";

import { ACME, PASSWORD, PHONE, arrive, mailedLink, openPage, serve, startWithAcme, totp } from "./support.mjs";

const LATENCY = 1000;

/** Fills in fields from the focused one on, by keyboard alone. */
async function type(page, ...texts) {
  await page.locator("input:focus").waitFor();
  for (const [place, text] of texts.entries()) {
    await page.keyboard.insertText(text);
    await page.keyboard.press(place + 1 < texts.length ? "Tab" : "Enter");
  }
}

/** A server with the client Acme, its user Ada and its app, which has a site of its own. */
async function startAcme(t) {
  const { server, ada } = await startWithAcme(t);
  const shop = await serve(t, (_, response) => response.end("The shop"));
  const fields = { name: "Shop", redirect_uris: [`${shop}/callback`], post_logout_redirect_uris: [`${shop}/bye`] };
  const { id, secret } = await server.call("POST", `${ACME}/apps`, fields);
  const execute = [oidc.allowInsecureRequests, oidc.enableNonRepudiationChecks];
  const app = await oidc.discovery(new URL(`${server.url}/oidc/acme`), id, secret, undefined, { execute });
  return { server, shop, ada, app };
}

/** Sends the browser to the issuer. The function that is returned waits for it to come back. */
async function authorize(page, app, shop) {
  const [pkceCodeVerifier, state, nonce] = [oidc.randomPKCECodeVerifier(), oidc.randomState(), oidc.randomNonce()];
  const url = oidc.buildAuthorizationUrl(app, {
    redirect_uri: `${shop}/callback`,
    scope: "openid profile email",
    code_challenge: await oidc.calculatePKCECodeChallenge(pkceCodeVerifier),
    code_challenge_method: "S256",
    max_age: "600",
    state,
    nonce,
  });
  await page.goto(url.href);
  return async () => {
    await page.waitForURL(`${shop}/callback?*`);
    const checks = { pkceCodeVerifier, expectedState: state, expectedNonce: nonce, maxAge: 600 };
    return oidc.authorizationCodeGrant(app, new URL(page.url()), checks);
  };
}

/** The browser logs each page that is refused, as those for a wrong entry are. */
const besidesRefusals = (faults) => faults.filter((fault) => !fault.includes("status of 400"));

test("the code flow with a second factor, then refresh, userinfo and logout", async (t) => {
  const { server, shop, ada, app } = await startAcme(t);
  await server.call("PUT", `${ACME}/config/ebl.authn.require_totp`, { value: true });
  const { page, faults } = await openPage(t, PHONE);

  let comeBack = await authorize(page, app, shop);
  await arrive(page, "Sign in", "sign-in");
  await type(page, "ada", "not her password");
  await page.getByRole("alert").waitFor();
  await arrive(page, "Sign in", "sign-in-refused");
  await type(page, PASSWORD);
  await arrive(page, "Set up your authenticator", "enroll");
  const key = await page.locator("#key").textContent();
  await page.getByLabel("Code", { exact: true }).focus();
  await type(page, totp(key, 0));
  await arrive(page, "Save your recovery codes", "recovery-codes");
  await page.getByRole("link", { name: "I have saved them" }).press("Enter");
  await comeBack();

  await page.goto(oidc.buildEndSessionUrl(app).href);
  await arrive(page, "Sign out?", "sign-out");
  await page.getByRole("button").press("Enter");
  await arrive(page, "You have signed out", "signed-out");

  comeBack = await authorize(page, app, shop);
  await type(page, "ada@example.com", PASSWORD);
  await arrive(page, "Enter your code", "code");
  await type(page, totp(key, 1));
  const first = await comeBack();
  assert.deepEqual([first.claims().sub, first.claims().client], [ada.id, "acme"]);
  assert.ok(first.claims().amr.includes("otp"));

  const second = await oidc.refreshTokenGrant(app, first.refresh_token);
  assert.notEqual(second.refresh_token, first.refresh_token);
  assert.equal((await oidc.fetchUserInfo(app, second.access_token, ada.id)).email, "ada@example.com");
  assert.equal((await oidc.tokenIntrospection(app, second.access_token)).active, true);

  const logout = { id_token_hint: second.id_token, post_logout_redirect_uri: `${shop}/bye`, state: "s" };
  await page.goto(oidc.buildEndSessionUrl(app, logout).href);
  assert.equal(page.url(), `${shop}/bye?state=s`);
  await assert.rejects(oidc.refreshTokenGrant(app, second.refresh_token), { error: "invalid_grant" });
  await assert.rejects(oidc.fetchUserInfo(app, second.access_token, ada.id), { status: 401 });
  assert.deepEqual(besidesRefusals(faults), []);
});

test("the pages for reset, invitation, registration and verification", async (t) => {
  const { server, shop, ada, app } = await startAcme(t);
  await server.call("PUT", `${ACME}/config/ebl.authn.self_registration`, { value: true });
  const { page, faults } = await openPage(t, PHONE);
  const password = "quince hedge at dawn";

  await authorize(page, app, shop);
  await page.getByLabel("Username").fill("ada");
  await page.getByRole("link", { name: "Forgot your password?" }).click();
  await arrive(page, "Reset your password", "forgot");
  assert.equal(await page.getByLabel("Username").inputValue(), "ada");
  await page.keyboard.press("Enter");
  await arrive(page, "Check your mail", "check-mail");
  const reset = await mailedLink(server, 0);
  await page.goto(reset);
  await type(page, "password1234");
  await page.getByRole("alert").waitFor();
  await arrive(page, "Choose a new password", "reset");
  await type(page, password);
  await arrive(page, "Your password is changed", "reset-done");
  await page.goto(reset);
  await arrive(page, "This did not work", "dead-link");
  await page.getByRole("link", { name: "Get a new link" }).click();
  await page.getByRole("heading", { name: "Reset your password" }).waitFor();

  await server.call("POST", `${ACME}/invitations`, { email: "grace@example.com", username: "grace" });
  await page.goto(await mailedLink(server, 1));
  await arrive(page, "Accept your invitation", "invitation");
  await type(page, password);
  await page.getByText("Your account is ready").waitFor();

  await authorize(page, app, shop);
  await page.getByRole("link", { name: "Create an account" }).click();
  await arrive(page, "Create an account", "register");
  await type(page, "edith@example.com");
  await page.getByText("Check your mail").waitFor();
  await page.goto(await mailedLink(server, 2));
  await arrive(page, "Create your account", "registration");
  await type(page, "Edith Clarke", "edith", password);
  await page.getByText("Your account is ready").waitFor();

  await server.call("POST", `${ACME}/users/${ada.id}/verification`, {});
  await page.goto(await mailedLink(server, 3));
  await arrive(page, "Confirm your e-mail address", "verification");
  await page.getByRole("button").click();
  await page.getByText("Your address is confirmed").waitFor();

  for (const username of ["ada", "grace", "edith"]) await server.call("POST", `${ACME}/sessions`, { username, password });
  assert.deepEqual(besidesRefusals(faults), []);
});

/** Clicks twice, the second time while the first answer is still on its way. */
async function doubleClick(page, name) {
  const box = await page.getByRole("button", { name }).boundingBox();
  const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
  let posts = 0;
  const count = (request) => (posts += Number(request.method() === "POST" && request.isNavigationRequest()));
  page.on("request", count);
  const loaded = page.waitForEvent("load");
  await page.mouse.click(x, y);
  await setTimeout(LATENCY / 2);
  await page.mouse.click(x, y);
  await loaded;
  page.off("request", count);
  assert.equal(posts, 2);
}

test("on a slow line, a double click or a reload loses nothing, and each page leads on", async (t) => {
  const { server, shop } = await startAcme(t);
  await server.call("PUT", `${ACME}/config/ebl.authn.require_totp`, { value: true });
  const { page, faults } = await openPage(t, { viewport: { width: 360, height: 900 } });
  const network = await page.context().newCDPSession(page);
  await network.send("Network.enable");
  const conditions = { offline: false, latency: LATENCY, downloadThroughput: -1, uploadThroughput: -1 };
  await network.send("Network.emulateNetworkConditions", conditions);
  const heading = () => page.getByRole("heading").textContent();

  const grace = await server.call("POST", `${ACME}/invitations`, { email: "grace@example.com", username: "grace" });
  await page.goto(await mailedLink(server, 0));
  await page.getByLabel("Password").fill(PASSWORD);
  await doubleClick(page, "Create account");
  assert.equal(await heading(), "Your account is ready");
  await page.getByRole("link", { name: "Sign in" }).click();
  await arrive(page, "Sign in", "sign-in-alone");
  await type(page, PASSWORD);

  const key = await page.locator("#key").textContent();
  await page.reload();
  assert.equal(await page.locator("#key").textContent(), key);
  await page.getByLabel("Code", { exact: true }).fill(totp(key, 0));
  await doubleClick(page, "Continue");
  const codes = await page.getByRole("listitem").allTextContents();
  assert.equal(codes.length, 10);
  await page.reload();
  assert.deepEqual(await page.getByRole("listitem").allTextContents(), codes);
  await page.getByRole("link", { name: "I have saved them" }).click();
  await page.getByRole("heading", { name: "Your account" }).waitFor();
  await page.goto(`${server.url}/oidc/acme/signed-in`);
  await arrive(page, "You are signed in", "signed-in");
  await page.getByRole("link", { name: "Go to Shop" }).click();
  await page.waitForURL(`${shop}/`);

  await server.call("POST", `${ACME}/users/${grace.id}/verification`, {});
  await page.goto(await mailedLink(server, 1));
  await doubleClick(page, "Yes, confirm it");
  assert.equal(await heading(), "Your address is confirmed");

  await server.call("POST", `${ACME}/password-resets`, { username: "grace" });
  await page.goto(await mailedLink(server, 2));
  await page.getByLabel("New password").fill("quince hedge at dawn");
  await doubleClick(page, "Change password");
  assert.equal(await heading(), "Your password is changed");
  await page.getByRole("link", { name: "Sign in" }).click();
  await type(page, "quince hedge at dawn");
  await page.getByLabel("Code", { exact: true }).fill(codes[0]);
  await doubleClick(page, "Continue");
  await page.getByRole("heading", { name: "Your account" }).waitFor();
  assert.deepEqual(faults, []);
});
