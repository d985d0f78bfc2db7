// The account page in Chromium, for a user who has no grant.

import assert from "node:assert/strict";
import { test } from "node:test";

import { visit } from "./console-support.mjs";
import { ACME, PASSWORD, mailedLink, plugIn, signIn, startAtHostName, totp } from "./support.mjs";

test("an invited user lands in their account, and manages all of it", async (t) => {
  const { server, origin } = await startAtHostName(t);
  for (const [name, value] of Object.entries({ color: "#14532d", background: "#e7f0e4", help_url: "https://acme.example/help" })) {
    await server.call("PUT", `${ACME}/config/ebl.brand.${name}`, { value });
  }
  const grace = await server.call("POST", `${ACME}/invitations`, { email: "grace@example.com", username: "grace" });
  const ui = await visit(t, await mailedLink(server, 0));
  await ui.page.getByLabel("Password").fill(PASSWORD);
  await ui.press("Create account");
  await ui.follow("Sign in");
  await signIn(ui.page, "grace");
  await ui.save({ "First name": "Grace", "Last name": "Hopper" });
  await ui.look("Your account", "account");
  assert.equal(ui.page.url(), `${origin}/account?client=acme`);
  assert.equal(await ui.page.locator("button.primary").evaluate((it) => getComputedStyle(it).backgroundColor), "rgb(20, 83, 45)");

  await ui.press("Change the address");
  await ui.send({ "New address": "hopper@example.com", "Your password": "a wrong one" });
  await ui.see("The password is wrong.", ui.dialog);
  await ui.send({ "Your password": PASSWORD });
  await ui.press("Done", ui.dialog);
  assert.match(await mailedLink(server, 1), /\/oidc\/acme\//);

  await ui.follow("Addresses");
  await ui.press("Add: Addresses");
  await ui.save({ Kind: "Billing", Street: "1 Navy Yard", Town: "Arlington" });
  await ui.look("Your account", "account-addresses");
  const { addresses } = await server.call("GET", `${ACME}/users/${grace.id}/card`);
  assert.deepEqual([addresses[0].types, addresses[0].locality], [["billing"], "Arlington"]);

  await ui.follow("Address books");
  await ui.act("Create a book", { Name: "Choir" });
  await ui.act("Add a contact", { "First name": "Clara", "Last name": "Schumann" });
  await ui.row("Clara Schumann").waitFor();
  await ui.look("Choir", "account-book");
  await ui.follow("← Address books");
  await ui.look("On your phone", "account-books");
  const [dav, username, password] = await ui.secrets("Set up a device");
  const headers = { authorization: `Basic ${btoa(`${username}:${password}`)}`, depth: "0" };
  assert.equal((await fetch(dav.replace("localhost", "127.0.0.1"), { method: "PROPFIND", headers })).status, 207);

  await ui.follow("Security");
  const unplug = await plugIn(ui.page);
  await ui.act("Add a passkey", { "Name of a new passkey (optional)": "Laptop", "Your password": PASSWORD });
  await ui.act("Rename", { Name: "Old laptop" });
  await ui.row("Old laptop").waitFor();
  await server.call("POST", `${ACME}/sessions`, { username: "grace", password: PASSWORD });
  await ui.secrets("Create a key", { Name: "Script", "Limited to": "address/*/*" });
  await ui.look("Sessions", "account-security");
  await ui.press("End", ui.row("A program"));
  await ui.row("A program").waitFor({ state: "hidden" });
  await ui.act("Delete", {}, ui.row("Script"));
  await ui.act("Remove", { "Your password": PASSWORD });
  await ui.row("Old laptop").waitFor({ state: "hidden" });
  // It would answer each sign-in page's autofill with the removed passkey.
  await unplug();

  await ui.press("Set it up");
  await ui.send({ "Your password": PASSWORD });
  const key = await ui.dialog.locator("code").textContent();
  await ui.look("Set up your authenticator", "account-totp");
  await ui.send({ Code: totp(key, 0) });
  assert.equal((await ui.dialog.locator("pre").textContent()).split("\n").length, 10);
  await ui.press("Done", ui.dialog);
  await ui.act("Turn it off", { "Your password": PASSWORD });
  await ui.act("Change password", { "Your password": PASSWORD, "New password": "quince hedge at dawn" });
  await server.call("POST", `${ACME}/sessions`, { username: "grace", password: "quince hedge at dawn" });

  await ui.follow("Profile");
  assert.match(String(await ui.download(() => ui.press("Download your data"))), /Clara Schumann/);
  await ui.save({ Language: "Deutsch" });
  await ui.look("Ihr Konto", "account-german");
  await ui.press("Abmelden");
  await ui.page.getByRole("heading", { name: "Sign in" }).waitFor();
});
