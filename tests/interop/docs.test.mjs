import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { test } from "node:test";

import { ACME, PASSWORD, openPage, screenshot, signIn, startServer, startWithAcme } from "./support.mjs";

/** Opens an operation, lets `fill` complete its form, and sends it. */
async function execute(page, tag, operation, fill = async () => {}) {
  const block = page.locator(`#operations-${tag}-${operation}`);
  await page.locator(`#operations-tag-${tag}`).waitFor();
  if (!(await block.isVisible())) await page.locator(`#operations-tag-${tag}`).click();
  await block.locator(".opblock-summary-control").click();
  await block.locator("button.execute").waitFor();
  await fill(block);
  const answer = page.waitForResponse(/\/v1\//);
  await block.locator("button.execute").click();
  await block.locator(".live-responses-table").waitFor();
  return answer;
}

test("the docs page signs in, stays signed in over a reload, creates a user and moves files", async (t) => {
  const server = await startServer(t);
  const { page, faults } = await openPage(t);
  await page.goto(`${server.url}/docs/?client=system`);
  await page.getByRole("heading", { name: "Start here" }).waitFor();
  await screenshot(page, "docs-start");
  const boxes = await page.locator(".info code").evaluateAll((codes) =>
    codes.map((code) => [code.getClientRects()[0].height, parseFloat(getComputedStyle(code).lineHeight)]),
  );
  assert.ok(boxes.length > 5 && boxes.every(([height, line]) => height <= line), "code covers other lines");

  const credentials = JSON.stringify({ username: "admin", password: PASSWORD });
  const session = await execute(page, "authn", "authn_create_session", (form) =>
    form.locator("textarea").fill(credentials),
  );
  assert.equal(session.status(), 201);
  await page.getByText("Signed in as admin of system").waitFor();

  await page.goto(`${server.url}/docs?client=system`);
  assert.equal((await execute(page, "user", "user_create_user")).status(), 201);
  assert.equal((await server.call("GET", "~/users?q=ada")).items[0].display_name, "Ada Lovelace");
  const examples = (status) => page.locator(`#operations-user-user_create_user [data-code="${status}"] .model-example`);
  await examples(201).waitFor();
  await examples(422).waitFor({ state: "attached" });
  assert.ok(await examples(422).isHidden());
  await screenshot(page, "docs-user-created");

  const book = await server.call("POST", "~/books", { name: "Zoë" });
  const buffer = Buffer.from("BEGIN:VCARD\r\nVERSION:3.0\r\nFN:Grace Hopper\r\nEND:VCARD\r\n");
  const report = await execute(page, "address", "address_import_contact", async (form) => {
    await form.locator("tr[data-param-in=path] input").last().fill(book.id);
    await form.locator("input[type=file]").setInputFiles({ name: "a.vcf", mimeType: "text/vcard", buffer });
  });
  assert.equal((await report.json()).created, 1);

  await execute(page, "address", "address_export_contact", async (form) => {
    await form.locator("tr[data-param-in=path] input").last().fill(book.id);
    await form.locator("tr[data-param-name=format] select").selectOption("csv");
  });
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByText("Download file").click()]);
  assert.equal(download.suggestedFilename(), "Zoë.csv");
  assert.match(await readFile(await download.path(), "utf8"), /^\uFEFF[^]*Grace Hopper/);
  assert.deepEqual(faults, []);
});

test("the docs page finds operations, and fills in only a client that was chosen", async (t) => {
  const server = await startServer(t);
  const { page, faults } = await openPage(t);
  async function clientOfCreateGrant() {
    await page.getByLabel("Filter operations").fill("authz/create/grant POST");
    await page.locator("#operations-authz-authz_create_grant").waitFor();
    assert.equal(await page.locator(".opblock").count(), 1);
    await page.locator(".opblock-summary-control").click();
    await page.locator("button.execute").waitFor();
    return page.locator("tr[data-param-name=client] input").inputValue();
  }
  await page.goto(`${server.url}/docs`);
  assert.equal(await clientOfCreateGrant(), "");
  await page.goto(`${server.url}/docs`);
  await page.getByLabel("Client").fill("acme");
  await page.getByRole("button", { name: "Choose" }).click();
  await page.waitForURL(/client=acme/);
  assert.equal(await clientOfCreateGrant(), "acme");
  await screenshot(page, "docs-filtered");
  assert.deepEqual(faults, []);
});

/** Presses Authorize in the open dialog, and signs in. */
async function authorize(page, username, client) {
  const opened = page.waitForEvent("popup");
  await page.getByRole("button", { name: "Apply given OAuth2 credentials" }).click();
  await signIn(await opened, username);
  await page.getByText(`Signed in as ${username} of ${client}`).waitFor();
}

test("the docs page signs in at any client, ends the session at Logout, and notices one that has ended", async (t) => {
  const { server, ada } = await startWithAcme(t);
  const { page, faults } = await openPage(t);
  const sessions = `${ACME}/users/${ada.id}/sessions`;
  const countSessions = async () => (await server.call("GET", sessions)).items.length;
  const openDialog = () => page.getByRole("button", { name: "Authorize" }).first().click();

  await page.goto(`${server.url}/docs`);
  await openDialog();
  await page.getByLabel("client_id").waitFor();
  assert.ok(await page.getByLabel("client_secret").isHidden());
  await screenshot(page, "docs-authorize");
  await authorize(page, "admin", "system");
  await page.goto(`${server.url}/docs?client=acme`);
  await page.getByText("Signed in as admin of system").waitFor();
  await page.getByRole("button", { name: "Logout" }).click();
  await page.getByText("Not signed in").waitFor();

  await openDialog();
  await authorize(page, "ada", "acme");
  assert.equal(await countSessions(), 1);
  await page.getByRole("button", { name: "Remove authorization" }).click();
  await page.getByText("Not signed in").waitFor();
  assert.equal(await countSessions(), 0);
  await authorize(page, "ada", "acme");
  await page.getByRole("button", { name: "Close" }).last().click();
  assert.equal((await (await execute(page, "authn", "authn_get_identity")).json()).id, ada.id);
  assert.deepEqual(faults, []);

  await server.call("DELETE", sessions);
  await page.locator("button.execute").click();
  await page.getByText("Your session has ended").waitFor();
  await screenshot(page, "docs-ended");
  assert.equal(await page.evaluate("localStorage.authorized"), "{}");
});
