// Starts the real binary on an empty data folder, and a browser that reports what goes wrong.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readFile, readdir, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout } from "node:timers/promises";

import axe from "axe-core";
import { chromium } from "playwright-core";

export const PASSWORD = "plum orchard at dusk";
export const ACME = "/v1/clients/acme";
/** Where apps listen: on loopback, and yet another site than the server's. */
export const APP_HOST = "127.0.0.2";

/** A server for the test `t`. `call` acts as its first administrator, with `~` for `system`. */
export const startServer = (t, ...flags) => startProgram(t, process.env.EBL_BINARY, ...flags);

export async function startProgram(t, program, ...flags) {
  const dataDir = await mkdtemp(join(tmpdir(), "ebl-"));
  const server = spawn(program, ["serve", `--data-dir=${dataDir}`, ...flags], {
    env: { EBL_ADMIN_PASSWORD: PASSWORD, EBL_LISTEN: "127.0.0.1:0" },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const ended = once(server, "exit");
  t.after(async () => {
    server.kill();
    await ended;
    await rm(dataDir, { recursive: true });
  });
  const [greeting] = await Promise.race([once(createInterface(server.stdout), "line"), ended]);
  assert.match(String(greeting), /listening on/);
  const url = greeting.split(" ").at(-1);

  const headers = { "content-type": "application/json" };
  async function call(method, path, body) {
    const request = { method, headers, body: JSON.stringify(body) };
    const response = await fetch(url + path.replace(/^~/, "/v1/clients/system"), request);
    const text = await response.text();
    assert.ok(response.ok, text);
    return text ? JSON.parse(text) : null;
  }
  const { token } = await call("POST", "~/sessions", { username: "admin", password: PASSWORD });
  headers.authorization = `Bearer ${token}`;
  return { url, dataDir, token, call };
}

/** A server with the client Acme and its user Ada. */
export async function startWithAcme(t, more = {}, ...flags) {
  const server = await startServer(t, ...flags);
  await server.call("POST", "/v1/clients", { id: "acme", name: "Acme Ltd" });
  const user = { username: "ada", email: "ada@example.com", password: PASSWORD, ...more };
  return { server, ada: await server.call("POST", `${ACME}/users`, user), issuer: `${server.url}/oidc/acme` };
}

/** The same at a host name, as passkeys need one. */
export async function startAtHostName(t) {
  const port = await freePort("127.0.0.1");
  const origin = `http://localhost:${port}`;
  const acme = await startWithAcme(t, {}, `--listen=127.0.0.1:${port}`, `--public-url=${origin}`);
  return { ...acme, origin, issuer: `${origin}/oidc/acme` };
}

export async function freePort(host) {
  const probe = createServer().listen(0, host);
  await once(probe, "listening");
  const { port } = probe.address();
  await once(probe.close(), "close");
  return port;
}

/** Lets the server's own requests reach the test's sites. */
export function allowLoopback(server) {
  return server.call("PUT", "/v1/config/ebl.webhook.allowed_networks", { value: ["127.0.0.0/8"] });
}

/** Serves a site for the test `t`, and gives its origin. */
export async function serve(t, handler) {
  const site = createServer(handler).listen(0, APP_HOST);
  t.after(() => site.close().closeAllConnections());
  await once(site, "listening");
  return `http://${APP_HOST}:${site.address().port}`;
}

/** The mailed link that comes after `seen` others. */
export async function mailedLink(server, seen) {
  const folder = join(server.dataDir, "mail");
  for (let tries = 0; tries < 1200; tries++) {
    const files = (await readdir(folder).catch(() => [])).filter((name) => name.endsWith(".eml")).sort();
    const mails = await Promise.all(files.map((file) => readFile(join(folder, file), "utf8")));
    const link = mails.flatMap((mail) => mail.match(/^http\S+/m) ?? [])[seen];
    if (link) return link;
    await setTimeout(50);
  }
  assert.fail("no mail came");
}

/** The code that an authenticator shows for `key`, `ahead` steps from now. */
export function totp(key, ahead) {
  const bits = [...key.replaceAll(" ", "")].map((letter) =>
    "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567".indexOf(letter).toString(2).padStart(5, "0"),
  );
  const secret = Buffer.from(bits.join("").match(/.{8}/g).map((byte) => parseInt(byte, 2)));
  const step = Buffer.alloc(8);
  step.writeUInt32BE(Math.floor(Date.now() / 30_000) + ahead, 4);
  const tag = createHmac("sha1", secret).update(step).digest();
  return String((tag.readUInt32BE(tag[19] & 15) & 0x7fffffff) % 1e6).padStart(6, "0");
}

/** A page for the test `t`. `faults` gathers console errors, and requests that leave loopback. */
export async function openPage(t, options = {}) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  // Not by Playwright's routes: with those it answers CORS preflights itself.
  const args = [`--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE ${APP_HOST}`];
  const browser = await chromium.launch({ executablePath, args });
  t.after(() => browser.close());
  const context = await browser.newContext(options);
  context.setDefaultTimeout(120_000);
  const faults = [];
  const isOutside = (url) => /^https?:/.test(url) && !["127.0.0.1", "localhost", APP_HOST].includes(new URL(url).hostname);
  context.on("request", (request) => isOutside(request.url()) && faults.push(`outside request: ${request.url()}`));
  context.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  context.on("weberror", (error) => faults.push(String(error.error())));
  return { page: await context.newPage(), faults };
}

/** Gives the browser an authenticator, and returns what takes it away. */
export async function plugIn(page) {
  const devtools = await page.context().newCDPSession(page);
  await devtools.send("WebAuthn.enable");
  await devtools.send("WebAuthn.addVirtualAuthenticator", {
    options: { protocol: "ctap2", transport: "internal", hasResidentKey: true, hasUserVerification: true, isUserVerified: true },
  });
  return () => devtools.send("WebAuthn.disable");
}

export function screenshot(page, name) {
  return page.screenshot({ path: join(process.env.EBL_SCREENSHOTS, `${name}.png`), fullPage: true });
}

export const PHONE = { viewport: { width: 360, height: 640 } };

/** Waits for the page with this heading, and checks it with axe-core in both colour schemes. */
export async function arrive(page, heading, name) {
  await page.getByRole("heading", { name: heading, exact: true }).waitFor();
  await page.waitForLoadState();
  await page.evaluate(axe.source);
  for (const colorScheme of ["dark", "light"]) {
    await page.emulateMedia({ colorScheme });
    const { violations, passes } = await page.evaluate("axe.run({ preload: false })");
    assert.deepEqual(violations.map((violation) => violation.id), [], `${name}, ${colorScheme}`);
    assert.ok(passes.some((rule) => rule.id === "color-contrast"));
  }
  assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), `${name} is too wide`);
  await screenshot(page, `oidc-${name}`);
}

/** Fills in the issuer's sign-in page. */
export async function signIn(page, username) {
  await page.getByLabel("Username").fill(username);
  await page.getByLabel("Password").fill(PASSWORD);
  await page.getByRole("button", { name: "Sign in" }).click({ noWaitAfter: true });
}
