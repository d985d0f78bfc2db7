// Passkeys, a client's own provider, the device flow and a brand, in Chromium on a phone.

import assert from "node:assert/strict";
import { test } from "node:test";

import Provider from "oidc-provider";
import * as oidc from "openid-client";

import {
  ACME, PASSWORD, PHONE, allowLoopback, arrive, mailedLink, openPage, plugIn, serve, signIn, startAtHostName,
} from "./support.mjs";

async function start(t, options = {}) {
  return { ...(await startAtHostName(t)), ...(await openPage(t, { ...PHONE, ...options })) };
}

/** The browser logs each page that is refused, as those for a wrong entry are. */
const unexpected = (faults) => faults.filter((fault) => !/status of 40[09]/.test(fault));

test("a passkey is added, signs in by autofill and by its button, and is refused at another client", async (t) => {
  const { server, page, faults, origin, issuer } = await start(t);
  await server.call("POST", "/v1/clients", { id: "other", name: "Other Inc" });
  await page.goto(`${issuer}/passkeys`);
  await arrive(page, "Sign in", "sign-in-with-passkey");
  await signIn(page, "ada");
  await page.getByLabel("Name of a new passkey").fill("Laptop");
  await plugIn(page);
  await page.getByRole("button", { name: "Add a passkey" }).click();
  await page.getByRole("form", { name: "Laptop" }).waitFor();
  await arrive(page, "Passkeys", "passkeys");

  // A virtual authenticator's user takes whatever autofill offers.
  await page.context().clearCookies();
  await page.goto(`${issuer}/sign-in`, { waitUntil: "commit" });
  await page.getByText("as ada").waitFor();

  await page.context().clearCookies();
  await page.addInitScript("PublicKeyCredential.isConditionalMediationAvailable = undefined");
  await page.goto(`${origin}/oidc/other/sign-in`);
  await page.getByRole("button", { name: "Use a passkey" }).click();
  await page.getByText("That passkey is not accepted here").waitFor();
  await page.goto(`${issuer}/sign-in`);
  await page.getByRole("button", { name: "Use a passkey" }).click();
  await page.getByText("as ada").waitFor();

  await server.call("PUT", `${ACME}/config/ebl.authn.require_totp`, { value: true });
  await page.context().clearCookies();
  await page.goto(`${issuer}/sign-in`);
  await signIn(page, "ada");
  await arrive(page, "Confirm that it is you", "passkey-second");
  await page.getByRole("button", { name: "Use a passkey" }).click();
  await page.getByText("as ada").waitFor();
  assert.deepEqual(unexpected(faults), []);
});

test("an invitation is accepted with a passkey, and a required one is made on the way in", async (t) => {
  const { server, page, faults, issuer } = await start(t);
  await server.call("PUT", `${ACME}/config/ebl.authn.require_passkey`, { value: true });
  await server.call("POST", `${ACME}/invitations`, { email: "grace@example.com", username: "grace" });
  await page.goto(`${issuer}/sign-in`);
  await signIn(page, "ada");
  await arrive(page, "Create your passkey", "passkey-required");
  await plugIn(page);
  await page.getByRole("button", { name: "Add a passkey" }).click();
  await page.getByText("as ada").waitFor();

  await page.goto(await mailedLink(server, 0));
  await arrive(page, "Accept your invitation", "invitation-with-passkey");
  await page.getByRole("button", { name: "Use a passkey instead" }).click();
  await page.getByText("You can sign in as grace.").waitFor();
  assert.deepEqual(faults, []);
});

test("without script a password still signs in, and no dead button is shown", async (t) => {
  const { page, issuer } = await start(t, { javaScriptEnabled: false });
  await page.goto(`${issuer}/passkeys`);
  assert.equal(await page.getByRole("button", { name: "Use a passkey" }).count(), 0);
  await signIn(page, "ada");
  await page.getByText("Passkeys need JavaScript").waitFor();
});

/** An `oidc-provider` as it comes, at which everybody has Grace's address. */
async function connect(t, server, id, name) {
  const issuer = await serve(t, (request, response) => answer(request, response));
  const client = { client_id: "ebl", client_secret: "a secret of the provider's" };
  const { redirect_uri } = await server.call("POST", `${ACME}/connections`, { id, name, issuer, ...client });
  const answer = new Provider(issuer, {
    clients: [{ ...client, redirect_uris: [redirect_uri] }],
    claims: { email: ["email", "email_verified"], profile: ["name"] },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, name: "Grace", email: "grace@example.com", email_verified: true }) }),
  }).callback();
}

async function signInAtProvider(page) {
  await page.getByPlaceholder("Enter any login").fill("grace");
  await page.getByPlaceholder("and password").fill(PASSWORD);
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
}

test("a user signs in through oidc-provider, and a second provider with her address does not get her account", async (t) => {
  const { server, page, origin, issuer } = await start(t);
  await allowLoopback(server);
  await server.call("PATCH", ACME, { domains: ["example.com"] });
  await connect(t, server, "staff", "Acme staff");
  await connect(t, server, "partners", "Partners");

  await page.goto((await server.call("POST", `${ACME}/connections/staff/trial`, {})).url);
  await signInAtProvider(page);
  await arrive(page, "The connection works", "trial");

  await page.context().clearCookies();
  await page.goto(`${origin}/oidc/system/find`);
  await arrive(page, "Sign in", "find");
  await page.getByLabel("E-mail").fill("grace@example.com");
  await page.getByRole("button", { name: "Continue" }).click();
  await page.getByRole("link", { name: "Continue with Acme staff" }).click();
  await page.getByRole("link", { name: "Cancel" }).click();
  await page.getByText("The sign-in was cancelled").waitFor();
  await arrive(page, "Sign in", "provider-cancelled");
  await page.getByRole("link", { name: "Continue with Acme staff" }).click();
  await signInAtProvider(page);
  await page.getByText("as grace@example.com").waitFor();

  await page.context().clearCookies();
  await page.goto(`${issuer}/sign-in`);
  await page.getByRole("link", { name: "Continue with Partners" }).click();
  await signInAtProvider(page);
  await page.getByText("Another account here has your address").waitFor();
  await page.goto(`${issuer}/signed-in`);
  assert.equal(page.url(), `${issuer}/sign-in`);
});

test("openid-client completes the device flow", async (t) => {
  const { server, ada, page, faults, issuer } = await start(t);
  const { id } = await server.call("POST", `${ACME}/apps`, { name: "Scanner", public: true });
  const app = await oidc.discovery(new URL(issuer), id, undefined, oidc.None(), { execute: [oidc.allowInsecureRequests] });
  const codes = await oidc.initiateDeviceAuthorization(app, { scope: "openid" });
  const tokens = oidc.pollDeviceAuthorizationGrant(app, codes);
  await page.goto(codes.verification_uri);
  await signIn(page, "ada");
  await arrive(page, "Connect a device", "device");
  await page.getByLabel("Code").fill(codes.user_code.toLowerCase());
  await page.getByRole("button", { name: "Continue" }).click();
  await page.getByText("Scanner asks to sign in as ada").waitFor();
  await arrive(page, "Connect a device", "device-review");
  await page.getByRole("button", { name: "Allow" }).click();
  await arrive(page, "Your device is signed in", "device-done");
  assert.equal((await tokens).claims().sub, ada.id);
  assert.deepEqual(faults, []);
});

test("axe-core finds nothing on a German page, whatever the brand's colours", async (t) => {
  const { server, page, faults, issuer } = await start(t, { locale: "de-CH" });
  const logo = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 120 40"><rect width="120" height="40" rx="8" fill="#fff"/><text x="22" y="28" font-size="24">ACME</text></svg>';
  const set = async (brand) => {
    for (const [key, value] of Object.entries(brand)) await server.call("PUT", `${ACME}/config/ebl.brand.${key}`, { value });
  };
  await set({ help_url: "mailto:hilfe@acme.example", privacy_url: "https://acme.example/p", imprint_url: "https://acme.example/i" });
  for (const [name, brand] of Object.entries({
    grey: { color: "#777777", background: "#777777" },
    white: { color: "#ffffff", background: "#000000" },
    logo: { color: "#ffd400", background: "#0b3d2e", logo: `data:image/svg+xml;base64,${btoa(logo)}` },
  })) {
    await set(brand);
    await page.goto(`${issuer}/sign-in`);
    await page.getByLabel("Benutzername").fill("ada");
    await page.getByLabel("Passwort").fill("geraten");
    await page.getByRole("button", { name: "Anmelden" }).click();
    await page.getByText("Der Benutzername oder das Passwort ist falsch.").waitFor();
    await arrive(page, "Anmelden", `brand-${name}`);
  }
  assert.equal(await page.evaluate("getComputedStyle(document.body).backgroundColor"), "rgb(11, 61, 46)");
  await page.getByRole("link", { name: "Impressum" }).waitFor();
  assert.deepEqual(unexpected(faults), []);
});
