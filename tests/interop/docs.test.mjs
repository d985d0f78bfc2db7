import assert from "node:assert/strict";
import { test } from "node:test";

import { PASSWORD, openPage, screenshot, startServer } from "./support.mjs";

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

test("the docs page signs in, stays signed in over a reload, creates a user and imports a file", async (t) => {
  const server = await startServer(t);
  const { page, faults } = await openPage(t);
  await page.goto(server.url);
  await page.getByRole("heading", { name: "Start here" }).waitFor();
  await screenshot(page, "docs-start");

  const credentials = JSON.stringify({ username: "admin", password: PASSWORD });
  const session = await execute(page, "authn", "authn_create_session", (form) =>
    form.locator("textarea").fill(credentials),
  );
  assert.equal(session.status(), 201);

  await page.goto(`${server.url}/docs`);
  assert.equal((await execute(page, "user", "user_create_user")).status(), 201);
  assert.equal((await server.call("GET", "~/users?q=ada")).items[0].display_name, "Ada Lovelace");
  const examples = (status) => page.locator(`#operations-user-user_create_user [data-code="${status}"] .model-example`);
  await examples(201).waitFor();
  await examples(422).waitFor({ state: "attached" });
  assert.ok(await examples(422).isHidden());
  await screenshot(page, "docs-user-created");

  const book = await server.call("POST", "~/books", { name: "Friends" });
  const buffer = Buffer.from("BEGIN:VCARD\r\nVERSION:3.0\r\nFN:Grace Hopper\r\nEND:VCARD\r\n");
  const report = await execute(page, "address", "address_import_contact", async (form) => {
    await form.locator("tr[data-param-in=path] input").last().fill(book.id);
    await form.locator("input[type=file]").setInputFiles({ name: "a.vcf", mimeType: "text/vcard", buffer });
  });
  assert.equal((await report.json()).created, 1);
  assert.deepEqual(faults, []);
});
