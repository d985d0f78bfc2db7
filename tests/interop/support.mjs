// Starts the real binary on an empty data folder, and a browser that reports what goes wrong.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { chromium } from "playwright-core";

export const PASSWORD = "plum orchard at dusk";

/** A server for the test `t`. `call` acts as its first administrator, with `~` for `system`. */
export async function startServer(t, ...flags) {
  const dataDir = await mkdtemp(join(tmpdir(), "ebl-"));
  const server = spawn(process.env.EBL_BINARY, ["serve", "--listen=127.0.0.1:0", `--data-dir=${dataDir}`, ...flags], {
    env: { EBL_ADMIN_PASSWORD: PASSWORD },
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
  return { url, dataDir, call };
}

/** A page for the test `t`. `faults` gathers console errors, and requests that leave loopback. */
export async function openPage(t, options = {}) {
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  const browser = await chromium.launch({ executablePath });
  t.after(() => browser.close());
  const context = await browser.newContext(options);
  context.setDefaultTimeout(120_000);
  const faults = [];
  await context.route(
    (url) => url.hostname !== "127.0.0.1",
    (route) => {
      faults.push(`outside request: ${route.request().url()}`);
      return route.abort();
    },
  );
  context.on("console", (message) => message.type() === "error" && faults.push(message.text()));
  context.on("weberror", (error) => faults.push(String(error.error())));
  return { page: await context.newPage(), faults };
}

export function screenshot(page, name) {
  return page.screenshot({ path: join(process.env.EBL_SCREENSHOTS, `${name}.png`), fullPage: true });
}
