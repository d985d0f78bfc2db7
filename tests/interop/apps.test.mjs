// Programs that people already run sign in, each given only what it needs for any provider.
// docs/oidc-recipes.md shows the same settings.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmod, mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { ACME, APP_HOST, allowLoopback, freePort, openPage, serve, signIn, startWithAcme, totp } from "./support.mjs";

/** Acme with an app that returns to `callback` on a free port, and a browser. */
async function startApp(t, callback, user) {
  const address = `${APP_HOST}:${await freePort(APP_HOST)}`;
  const site = `http://${address}`;
  const acme = await startWithAcme(t, user);
  const fields = { name: "Shop", redirect_uris: [site + callback], post_logout_redirect_uris: [`${site}/`] };
  const app = await acme.server.call("POST", `${ACME}/apps`, fields);
  return { ...acme, ...(await openPage(t)), address, site, app };
}

async function makeFolder(t) {
  const folder = await mkdtemp(join(tmpdir(), "ebl-app-"));
  t.after(() => rm(folder, { recursive: true }));
  return folder;
}

/** Runs a program until the test ends, and waits for it to answer at `site`. */
async function run(t, site, command, ...flags) {
  // In a process group of its own, as Apache signals the whole of its group when it stops.
  const program = spawn(command, flags, { env: { PATH: process.env.PATH }, detached: true });
  let log = "";
  for (const output of [program.stdout, program.stderr]) output.on("data", (text) => (log += text));
  const ended = once(program, "exit");
  t.after(async () => {
    program.kill();
    await ended;
    if (!t.passed) t.diagnostic(log);
  });
  for (let tries = 0; tries < 1200 && program.exitCode === null; tries++) {
    if (await fetch(site, { redirect: "manual" }).catch(() => false)) return;
    await setTimeout(50);
  }
  assert.fail(`${command} did not start: ${log}`);
}

for (const [name, setting] of [["as it comes", ""], ["with form_post", "OIDCResponseMode form_post"]]) {
  test(`Apache's mod_auth_openidc sees a claim of its own, signs out and is signed out, ${name}`, async (t) => {
    const { server, issuer, ada, page, address, site, app } = await startApp(t, "/callback", { attributes: { customer: "C-17" } });
    await allowLoopback(server);
    await server.call("PATCH", `${ACME}/apps/${app.id}`, {
      claims: { customer: "user.attributes.customer" },
      backchannel_logout_uri: `${site}/callback?logout=backchannel`,
    });
    const folder = await makeFolder(t);
    await chmod(folder, 0o755);
    await writeFile(join(folder, "index.html"), 'Hello <!--#echo var="OIDC_CLAIM_sub" --> of <!--#echo var="OIDC_CLAIM_customer" -->');
    const modules = ["mpm_event", "authn_core", "authz_core", "authz_user", "dir", "include", "auth_openidc"];
    const settings = `
      ${modules.map((it) => `LoadModule ${it}_module /usr/lib/apache2/modules/mod_${it}.so`).join("\n")}
      ServerName ${APP_HOST}
      Listen ${address}
      User nobody
      Group nogroup
      PidFile pid
      ErrorLog "|/bin/cat"
      DocumentRoot ${folder}
      Options +Includes
      SetOutputFilter INCLUDES

      OIDCProviderMetadataURL ${issuer}/.well-known/openid-configuration
      OIDCClientID ${app.id}
      OIDCClientSecret ${app.secret}
      OIDCRedirectURI ${site}/callback
      OIDCCryptoPassphrase ${randomBytes(16).toString("hex")}
      ${setting}
      <Location />
        ForceType text/html
        AuthType openid-connect
        Require valid-user
      </Location>
    `;
    await writeFile(join(folder, "apache.conf"), settings);
    await run(t, site, "/usr/sbin/apache2", "-d", folder, "-f", "apache.conf", "-DFOREGROUND");

    await page.goto(site);
    await signIn(page, "ada");
    await page.getByText(`Hello ${ada.id} of C-17`).waitFor();
    await page.goto(`${site}/callback?logout=${encodeURIComponent(`${site}/`)}`);
    await page.getByText("to continue to Shop").waitFor();

    await signIn(page, "ada");
    await page.getByText(`Hello ${ada.id}`).waitFor();
    const status = async () => (await page.request.get(site, { maxRedirects: 0 })).status();
    assert.equal(await status(), 200);
    await server.call("PATCH", `${ACME}/users/${ada.id}`, { status: "disabled" });
    for (let tries = 0; tries < 600 && (await status()) === 200; tries++) await setTimeout(50);
    await page.goto(site);
    await page.getByText("to continue to Shop").waitFor();
  });
}

test("mozilla-django-oidc signs in", async (t) => {
  const { issuer, page, address, site, app } = await startApp(t, "/oidc/callback/");
  const database = join(await makeFolder(t), "site.db");
  await run(t, site, "python", join(import.meta.dirname, "django_site.py"), address, issuer, app.id, app.secret, database);

  await page.goto(`${site}/oidc/authenticate/`);
  await signIn(page, "ada");
  await page.getByText("Hello ada@example.com").waitFor();
});

test("a Django site keeps its client_id and secret when its Keycloak realm moves in", async (t) => {
  const { server, page, address, site } = await startApp(t, "/unused");
  const folder = await makeFolder(t);
  const exported = (name) => readFile(join(import.meta.dirname, "../fixtures/imports/keycloak", name), "utf8").then(JSON.parse);
  const realm = { ...(await exported("shop-realm.json")), ...(await exported("shop-users-0.json")) };
  const shop = realm.clients.find((client) => client.clientId === "shop");
  Object.assign(shop, { rootUrl: site, redirectUris: ["/oidc/callback/"] });
  await writeFile(join(folder, "realm.json"), JSON.stringify(realm));
  const { token } = await server.call("POST", "/v1/me/keys", { name: "Move" });
  const env = { EBL_URL: server.url, EBL_TOKEN: token };
  const report = execFileSync(process.env.EBL_BINARY, ["import-realm", join(folder, "realm.json"), "--client", "shop"], { env });
  const [issuer] = String(report).match(/\S+\/oidc\/shop/);
  await run(t, site, "python", join(import.meta.dirname, "django_site.py"), address, issuer, "shop", shop.secret, join(folder, "site.db"));

  await page.goto(`${site}/oidc/authenticate/`);
  await signIn(page, "nora");
  // Her key in the export, in base32.
  await page.getByLabel("Code", { exact: true }).fill(totp("NBDTO4SUGJWVC6BZJR3VAND2JZRTQVTC", 0));
  await page.getByRole("button", { name: "Continue" }).click();
  await page.getByText("Hello nora@quill.example").waitFor();
});

test("oauth2-proxy signs in a user whose address an administrator has vouched for", async (t) => {
  const { issuer, page, address, site, app } = await startApp(t, "/oauth2/callback", { email_verified: true });
  const upstream = await serve(t, (request, response) => response.end(`Hello ${request.headers["x-forwarded-email"]}`));
  await run(
    t,
    site,
    "oauth2-proxy",
    "--provider=oidc",
    `--oidc-issuer-url=${issuer}`,
    `--client-id=${app.id}`,
    `--client-secret=${app.secret}`,
    `--redirect-url=${site}/oauth2/callback`,
    `--cookie-secret=${randomBytes(16).toString("hex")}`,
    "--email-domain=*",
    `--http-address=${address}`,
    `--upstream=${upstream}`,
  );

  await page.goto(site);
  await page.getByRole("button", { name: "Sign in with OpenID Connect" }).click();
  await signIn(page, "ada");
  await page.getByText("Hello ada@example.com").waitFor();
});

test("a browser app on oidc-client-ts signs in, reads userinfo, renews its tokens and signs out", async (t) => {
  const { server, issuer, ada } = await startWithAcme(t);
  const library = await readFile(join(import.meta.dirname, "node_modules/oidc-client-ts/dist/browser/oidc-client-ts.js"));
  const site = await serve(t, (request, response) => {
    if (request.url === "/library.js") return response.end(library);
    const settings = { authority: issuer, client_id: app.id, redirect_uri: `${site}/callback`, loadUserInfo: true };
    response.setHeader("content-type", "text/html; charset=utf-8");
    response.end(`<link rel="icon" href="data:,"><script src="/library.js"></script>
      <script>const users = new oidc.UserManager(${JSON.stringify(settings)})</script>`);
  });
  const app = await server.call("POST", `${ACME}/apps`, { name: "Shop", public: true, redirect_uris: [`${site}/callback`] });
  const { page, faults } = await openPage(t);

  await page.goto(site);
  await page.evaluate("void users.signinRedirect()");
  await signIn(page, "ada");
  await page.waitForURL(`${site}/callback?*`);
  const userinfo = page.waitForResponse((it) => it.url() === `${issuer}/userinfo` && it.request().method() === "GET");
  const first = await page.evaluate("users.signinCallback()");
  assert.deepEqual([first.profile.sub, (await userinfo).status()], [ada.id, 200]);
  assert.notEqual((await page.evaluate("users.signinSilent()")).access_token, first.access_token);
  await page.evaluate("void users.signoutRedirect()");
  await page.getByRole("heading", { name: "You have signed out" }).waitFor();
  assert.deepEqual(faults, []);
});
