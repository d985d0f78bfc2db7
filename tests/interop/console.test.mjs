// The console in Chromium, for an operator, a client's administrator and a limited one.

import assert from "node:assert/strict";
import { once } from "node:events";
import { dirname, join } from "node:path";
import { test } from "node:test";

import { MARKUP, userWith, visit } from "./console-support.mjs";
import { ACME, PASSWORD, allowLoopback, freePort, mailedLink, serve, startProgram, startServer, startWithAcme } from "./support.mjs";

const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mM0Tpv5HwAENAIyhHMY8AAAAABJRU5ErkJggg==";

/** Acme's console, as its administrator Grace. */
async function asAdministrator(t, ...flags) {
  const acme = await startWithAcme(t, { given_name: "Ada", family_name: "Lovelace" }, ...flags);
  await userWith(acme.server, "grace", ["*/*/*"]);
  return { ...acme, ui: await visit(t, `${acme.server.url}/console?client=acme`, "grace") };
}

test("an operator is led through an empty server, and runs a client's whole life", async (t) => {
  const server = await startServer(t);
  const ui = await visit(t, server.url, "admin");
  await ui.look("First steps", "empty-server");
  assert.equal(await ui.page.evaluate("localStorage.length + sessionStorage.length"), 0);

  await ui.press("Create a client");
  await ui.send({ Name: "Acme Ltd", "Short name": "Not a slug!", "E-mail of its first administrator": "grace@example.com" });
  await ui.dialog.getByRole("alert").waitFor();
  await ui.look("Create a client", "refused-form");
  assert.equal(await ui.dialog.getByLabel("Short name").getAttribute("aria-invalid"), "true");
  assert.equal(await ui.dialog.getByLabel("Name", { exact: true }).inputValue(), "Acme Ltd");
  await ui.send({ "Short name": "acme" });
  await ui.look("Acme Ltd", "new-client");
  assert.match(await mailedLink(server, 0), /\/oidc\/acme\//);

  const [issuer, id, secret] = await ui.secrets("Register an app", { Name: "Shop", "Redirect URIs": "https://shop.example/back" });
  const body = new URLSearchParams({ grant_type: "client_credentials", client_id: id, client_secret: secret });
  assert.equal((await fetch(`${issuer}/token`, { method: "POST", body })).status, 200);
  await ui.look("Shop", "app");
  await ui.follow("Details");
  await ui.save({ "It must use PKCE": true });
  assert.equal((await server.call("GET", `${ACME}/apps/${id}`)).require_pkce, true);
  await ui.look("Shop", "app-settings");

  await ui.open("Overview");
  await ui.act("Change the quota", { "Unit of: Quota": "MiB", Quota: "64" });
  await ui.see("of 64 MiB");
  const buffer = await ui.download(() => ui.act("Download a backup"));
  await ui.act("Suspend");
  await ui.act("Delete", { "Type “acme” to confirm": "acme" });
  await ui.look("Clients", "deleted-clients");
  await ui.act("Bring back");
  await ui.press("Make it active");
  await ui.main.getByText("Suspended", { exact: true }).waitFor({ state: "hidden" });
  await ui.act("Suspend");
  await ui.act("Delete", { "Type “acme” to confirm": "acme" });
  await ui.act("Purge", { "Type “acme” to confirm": "acme" });
  await ui.see("No deleted client is kept.");
  await ui.press("Restore a backup");
  await ui.send({ "The client’s backup": { name: "acme.backup", mimeType: "application/octet-stream", buffer }, "Short name": "acme" });
  await ui.see("Acme Ltd is restored.", ui.dialog);
  await ui.press("Done", ui.dialog);

  for (let number = 10; number < 40; number++) await server.call("POST", "/v1/clients", { id: `firm-${number}`, name: `Firm ${number}` });
  await ui.follow("All");
  await ui.look("Clients", "clients");
  await ui.press("Next");
  await ui.see("Firm 39");
  await ui.main.getByRole("searchbox").fill("acme");
  await ui.row("Firm").first().waitFor({ state: "hidden" });
  await ui.page.reload();
  await ui.see("Acme Ltd");
  assert.equal(await ui.main.getByRole("searchbox").inputValue(), "acme");

  await ui.open("Defaults");
  await ui.act("Add a setting", { Key: "shop.currency", Value: "EUR" });
  assert.equal((await server.call("GET", `${ACME}/config/shop.currency`)).value, "EUR");
  await ui.open("Bus");
  await ui.main.locator(".bus path.live").first().waitFor({ state: "attached" });
  await ui.look("Bus", "bus");

  // By keyboard alone.
  await ui.page.locator("button.client").focus();
  await ui.page.keyboard.press("Enter");
  await ui.page.keyboard.type("firm 27");
  await ui.dialog.getByRole("option", { name: "Firm 27" }).waitFor();
  await ui.look("Go to a client", "switcher");
  await ui.page.keyboard.press("Enter");
  await ui.main.getByRole("heading", { name: "Firm 27" }).waitFor();

  await ui.press("Sign out", ui.page);
  await ui.page.getByRole("heading", { name: "Sign in" }).waitFor();
});

test("an administrator manages users, groups, roles and grants", async (t) => {
  const { server, ada, ui } = await asAdministrator(t);
  await ui.look("Acme Ltd", "overview");
  assert.equal(await ui.page.getByRole("link", { name: /Clients|Bus/ }).count(), 0);

  await ui.open("Roles");
  await ui.act("Create a role", { Name: "support", Permissions: "user/list/user" });
  await ui.look("support", "role");
  await ui.open("Groups");
  await ui.act("Create a group", { Name: "Helpdesk" });
  await ui.act("Add a member", { "User, group or app": "Ada" });
  await ui.see("Ada Lovelace");
  await ui.look("Helpdesk", "group");
  await ui.open("Grants");
  await ui.act("Give a role", { "User, group or app": "Helpdesk", Role: "support" });
  await ui.row("Helpdesk").waitFor();
  await ui.look("Grants", "grants");
  await ui.follow("May they?");
  await ui.save({ May: "Ada", Do: "user/list/user" }, "Check");
  await ui.see("Because of the role support, as a member of Helpdesk");
  await ui.look("Grants", "check");

  await ui.open("Users");
  await ui.act("Invite a user", { "E-mail": "alan@example.com", "First name": MARKUP, Groups: "Helpdesk" });
  await ui.row(MARKUP).getByText("Invited").waitFor();
  await ui.follow("Import");
  await ui.drop("staff.csv", Buffer.from("Badge;Mail;First name\nedsger;edsger@example.com;Edsger\nbarbara;no address;Barbara\n"));
  await ui.fill({ Badge: "Username" });
  await ui.row("edsger@example.com").waitFor();
  await ui.see("Problems: 1");
  await ui.look("Import users", "import-users");
  await ui.press("Import");
  await ui.see("The file is imported. New: 1.");
  await ui.follow("Done");
  await ui.look("Users", "users");
  await ui.follow("Edsger");
  await ui.act("Disable");
  await ui.see("Disabled");
  await ui.act("Delete");
  await ui.main.getByRole("searchbox").fill("lovel");
  await ui.row("grace").waitFor({ state: "hidden" });

  await ui.follow("Ada Lovelace");
  await ui.press("Add: Attributes");
  await ui.fill({ "First name": "Augusta", Name: "desk", Value: "12" });
  const asked = ui.page.waitForEvent("dialog").then((question) => question.dismiss());
  await Promise.all([asked, ui.follow("History")]);
  await server.call("PATCH", `${ACME}/users/${ada.id}`, { family_name: "King", attributes: { floor: 3 } });
  await ui.press("Save");
  await ui.see("Somebody has changed this meanwhile (Last name: King; Attributes: floor: 3)");
  await ui.look("Ada Lovelace", "stale-edit");
  await ui.save();
  assert.deepEqual((await server.call("GET", `${ACME}/users/${ada.id}`)).attributes, { desk: "12", floor: 3 });
  await ui.follow("Groups and rights");
  await ui.row("user/list/user").getByText("Helpdesk").waitFor();
  await ui.look("Augusta King", "user-rights");
  await ui.follow("Sign-in");
  const [key] = await ui.secrets("Create a key", { Name: "Script" });
  assert.equal((await (await fetch(`${server.url}/v1/me`, { headers: { authorization: `Bearer ${key}` } })).json()).id, ada.id);
  await ui.look("Augusta King", "user-sign-in");
  await ui.follow("History");
  await ui.see("grace changed the user");
  await ui.look("Augusta King", "user-history");

  await ui.act("Act as", { Reason: "She cannot find her book" });
  await ui.see("You are acting as Augusta King.");
  await ui.look("Their account", "acting");
  await ui.follow("Security");
  await ui.see("She cannot find her book");
  await ui.press("Stop");
  await ui.open("Roles");
  await ui.look("Roles", "roles");
});

test("an administrator sets up sign-in, brand, settings and webhooks, and watches the trail", async (t) => {
  const { server, ui } = await asAdministrator(t, `--smtp-url=smtp://127.0.0.1:${await freePort("127.0.0.1")}`, "--mail-from=ebl@example.com");
  const setting = async (key) => (await server.call("GET", `${ACME}/config/${key}`)).value;
  await allowLoopback(server);
  const delivered = new EventTarget();
  const site = await serve(t, (request, response) => {
    if (request.url === "/hook") delivered.dispatchEvent(new Event("event"));
    const endpoints = { issuer: site, authorization_endpoint: `${site}/a`, token_endpoint: `${site}/t`, jwks_uri: `${site}/k` };
    response.setHeader("content-type", "application/json").end(JSON.stringify(endpoints));
  });

  await ui.open("Sign-in");
  await ui.fill({ "Anybody can create an account": true, "Characters in a password, at least": "2" });
  await ui.press("Save");
  await ui.main.locator("[aria-invalid]").waitFor();
  await ui.fill({ "Anybody can create an account": false, "Characters in a password, at least": "16" });
  await ui.press("Save");
  await ui.see("Saved.", ui.page);
  assert.equal(await setting("ebl.authn.self_registration"), false);
  assert.equal(await setting("ebl.authn.password_min_length"), 16);
  await ui.look("Sign-in", "policy");
  await ui.follow("SCIM");
  const [scim, token] = await ui.secrets("Create a token");
  assert.equal((await fetch(`${scim}/Users`, { headers: { authorization: `Bearer ${token}` } })).status, 200);
  await ui.look("SCIM", "scim");
  await ui.follow("Providers");
  await ui.act("Connect a provider", { "Name on its button": "Acme ID", "Short name": "id", Issuer: site, "Client ID": "ebl", "Client secret": "theirs" });
  await ui.press("Enable");
  await ui.see(/^Enabled$/);
  await ui.look("Acme ID", "connection");

  await ui.open("Brand and mails");
  const logo = { name: "logo.png", mimeType: "image/png", buffer: Buffer.from(PIXEL, "base64") };
  await ui.fill({ Logo: logo, "Colour of buttons": "#14532d" });
  await ui.page.waitForFunction(() => getComputedStyle(document.querySelector(".preview .button")).backgroundColor === "rgb(20, 83, 45)");
  await ui.save();
  assert.equal(await setting("ebl.brand.color"), "#14532d");
  await ui.look("Brand and mails", "brand");
  await ui.follow("Mails");
  await ui.fill({ Subject: "Welcome to {{ client_name }}" });
  const asked = ui.page.waitForEvent("dialog").then((question) => question.dismiss());
  await Promise.all([asked, ui.fill({ Mail: "Password reset" })]);
  await ui.save();
  assert.equal(await ui.main.getByLabel("Mail", { exact: true }).inputValue(), '"invitation"');
  await ui.see("Welcome to Acme Ltd");
  await ui.look("Brand and mails", "mails");
  await ui.follow("Language");
  await ui.save({ "For a reader of another language": "Deutsch" });
  assert.equal(await setting("ebl.language.default"), "de");
  await ui.look("Brand and mails", "language");
  for (const name of ["Apps", "Address books", "Webhooks"]) {
    await ui.open(name);
    await ui.look(name, `list-${name.toLowerCase().replace(" ", "-")}`);
  }

  const schema = { type: "object", properties: { days: { type: "integer", minimum: 1 }, carrier: { enum: ["DHL", "UPS"] } } };
  await server.call("PUT", "/v1/config/shop.shipping", { value: { days: 3, carrier: "DHL" }, schema });
  await ui.open("Settings");
  await ui.act("Add a setting", { Key: "shop.token", Value: "hush-hush", Secret: true });
  await ui.save({ Kind: "Number", "New value": "1234" });
  assert.equal((await server.call("POST", `${ACME}/config/shop.token/reveal`)).value, 1234);
  await ui.open("Settings");
  await ui.main.getByRole("searchbox").fill("shop");
  await ui.row("shop.shipping").getByText("Default").waitFor();
  await ui.look("Settings", "settings");
  assert.doesNotMatch(await ui.page.content(), /hush-hush|1234</);
  await ui.follow("shop.shipping");
  await ui.save({ Days: "5" });
  await ui.see("This client");
  await ui.save({ Carrier: "UPS" });
  await ui.row("UPS").waitFor();
  await ui.look("shop.shipping", "setting");
  await ui.act("Go back to this", {}, ui.row("DHL"));
  await ui.row("DHL").nth(1).waitFor();
  assert.deepEqual(await setting("shop.shipping"), { days: 5, carrier: "DHL" });

  await ui.open("Webhooks");
  await ui.secrets("Add a webhook", { URL: `${site}/hook`, Events: "A new user" });
  await ui.open("Audit trail");
  await ui.fill({ What: "Users" });
  await ui.settle();
  await Promise.all([once(delivered, "event"), server.call("POST", `${ACME}/invitations`, { email: "alan@example.com", display_name: "Alan Turing" })]);
  await ui.main.getByText(/admin created the user/).first().filter({ hasText: /alan/i }).click();
  await ui.fill({ What: "Anything" });
  await ui.see("grace signed in");
  await ui.look("Audit trail", "trail");
  await ui.open("Webhooks");
  await ui.follow(`${site}/hook`);
  await ui.see("Delivered");
  await ui.look("Deliveries", "webhook");
  await ui.open("Waiting mail");
  await ui.row("alan@example.com").waitFor();
  await ui.look("Waiting mail", "waiting-mail");

  await ui.page.context().setOffline(true);
  await ui.open("Groups");
  await ui.see("The server cannot be reached.");
  await ui.page.context().setOffline(false);
  await ui.press("Try again");
  await ui.main.locator(".empty").waitFor();
});

test("a language that an operator adds can be chosen", async (t) => {
  const { server } = await startWithAcme(t);
  await userWith(server, "grace", ["*/*/*"]);
  // No browser has a name for the second.
  await server.call("PUT", "/v1/config/ebl.language.added", { value: { it: { sign_in: "Accedi" }, "en-a1": {} } });
  const ui = await visit(t, `${server.url}/console?client=acme`, "grace");
  await ui.open("Brand and mails");
  await ui.follow("Language");
  await ui.save({ "For a reader of another language": "Italiano" });
  assert.equal((await server.call("GET", `${ACME}/config/ebl.language.default`)).value, "it");
});

test("a book is imported with mended reading, edited, merged, shared and exported", async (t) => {
  const { server, ui } = await asAdministrator(t);
  await ui.open("Address books");
  await ui.act("Create a book", { Name: "Suppliers" });
  await ui.follow("Import");
  await ui.drop("old.csv", Buffer.from("Who;E-mail;Company;Birthday\nJürgen Müller;jm@example.de;Müller AG;12/04/1980\nRenée Côté;rc@example.ca;Côté & Fils;\n", "latin1"));
  await ui.see(/not UTF-8/);
  await ui.fill({ Encoding: "Windows-1252, Latin-1", Who: "Name" });
  await ui.row("Jürgen Müller").waitFor();
  await ui.see("Problems: 1");
  await ui.look("Import", "import-contacts");
  await ui.fill({ "12/04/1980 is": "April 12, 1980" });
  await ui.row("1980-04-12").waitFor();
  await ui.press("Import");
  await ui.see("The file is imported. New: 2.");
  await ui.drop("phone.vcf", Buffer.from(`BEGIN:VCARD\r\nVERSION:3.0\r\nFN:J. Müller\r\nEMAIL:jm@example.de\r\nTEL:+49 30 123456\r\nPHOTO;ENCODING=b;TYPE=PNG:${PIXEL}\r\nEND:VCARD\r\n`));
  await ui.row("J. Müller").waitFor();
  await ui.press("Import");
  await ui.follow("Done");
  await ui.act("Add a contact", { "First name": MARKUP });
  await ui.row(MARKUP).waitFor();
  await ui.page.waitForFunction(() => document.querySelector("img.photo")?.naturalWidth === 1);
  await ui.look("Suppliers", "contacts");

  await ui.follow("Duplicates");
  await ui.look("Suppliers", "duplicates");
  await ui.act("Merge into this one", {}, ui.main.getByRole("listitem").filter({ hasText: "Jürgen Müller" }));
  await ui.see("There are none.");
  await ui.follow("Contacts");
  await ui.follow("Jürgen Müller");
  await ui.save({ "Job title": "Buyer" });
  await ui.look("Jürgen Müller", "contact");
  await ui.follow("← Suppliers");
  const cards = String(await ui.download(() => ui.act("Export")));
  assert.match(cards, /FN:Jürgen Müller(?=[^]*TITLE:Buyer)(?=[^]*\+49 30 123456)/);
  await ui.follow("Sharing");
  await ui.act("Share", { With: "Ada" });
  await ui.row("Ada Lovelace").waitFor();
  await ui.look("Shared with", "sharing");
  await ui.open("Address books");
  await ui.act("Create a book", { Name: "Board" });

  const reader = await visit(t, `${server.url}/console?client=acme`, "ada");
  await reader.see("Suppliers");
  assert.equal(await reader.main.getByText("Board").count(), 0);
  await reader.follow("Suppliers");
  await reader.row("Renée Côté").waitFor();
  assert.deepEqual(await reader.main.getByRole("button").allTextContents(), ["Export"]);
});

test("a limited administrator sees only their people, and a plain user nothing", async (t) => {
  const { server, ada } = await startWithAcme(t);
  const buyers = await server.call("POST", `${ACME}/groups`, { name: "Buyers" });
  await server.call("PUT", `${ACME}/groups/${buyers.id}/members/${ada.id}`, {});
  await server.call("POST", `${ACME}/users`, { username: "outsider", password: PASSWORD });
  const { id } = await userWith(server, "lead", ["user/list/user", "user/get/user", "user/update/user", "user/create/user"], `users/${buyers.id}`);
  const url = `${server.url}/console?client=acme`;

  const lead = await visit(t, url, "lead");
  await lead.row("ada").waitFor();
  await lead.look("Users", "limited");
  assert.equal(await lead.main.getByRole("row").count(), 2);
  const menu = await lead.page.getByRole("navigation").getByRole("link").allTextContents();
  assert.deepEqual(menu, ["Users", "Your account", "API documentation"]);
  await lead.act("Add a user", { Username: "newcomer" });
  await lead.row("newcomer").waitFor();
  await lead.follow("ada");
  await lead.save({ "First name": "Ada" });
  assert.deepEqual(await lead.main.getByRole("button", { name: /Delete|Disable|Act as/ }).allTextContents(), ["Disable"]);
  await lead.act("Disable");
  assert.equal((await server.call("GET", `${ACME}/users/${ada.id}`)).status, "disabled");
  await lead.page.goto(`${url}#/acme/roles`);
  await lead.see("is not open to you");

  // A dialog does not outlast its view, and its input outlasts the session.
  await lead.open("Users");
  await lead.press("Add a user");
  await lead.page.goBack();
  await lead.dialog.waitFor({ state: "hidden" });
  await lead.open("Users");
  await lead.press("Add a user");
  await server.call("DELETE", `${ACME}/users/${id}/sessions`);
  await lead.send({ Username: "late" });
  await lead.see("Your session has ended.", lead.dialog);
  assert.equal(await lead.dialog.getByLabel("Username").inputValue(), "late");

  await userWith(server, "tuner", ["config/get/setting", "config/list/setting"], "config/shop.currency");
  const tuner = await visit(t, url, "tuner");
  await tuner.look("Settings", "one-setting");

  const plain = await visit(t, url, "outsider");
  await plain.look("There is nothing here for you to manage", "plain-user");
  await plain.follow("your account");
  await plain.see("Your account");
});

test("a service that the console has never heard of gets lists and forms", async (t) => {
  const server = await startProgram(t, join(dirname(process.env.EBL_BINARY), "examples/orders"));
  const card = await server.call("PUT", "~/card", { addresses: [{ locality: "London" }] });
  const ui = await visit(t, server.url, "admin");
  await ui.open("Order");
  await ui.press("Create");
  await ui.fill({ "Address id": card.addresses[0].id, Title: "Forty chairs", "Total cents": "90000" }, ui.dialog);
  await ui.look("Create order", "service-form");
  await ui.send();
  await ui.press("Done", ui.dialog);
  await ui.row("Forty chairs").getByText("pending").waitFor();
  await ui.look("Order", "service-list");
  await ui.follow("Forty chairs");
  await ui.save({ Title: "Fifty chairs" });
  await ui.look("Fifty chairs", "service-record");
  assert.equal((await server.call("GET", "~/orders")).items[0].title, "Fifty chairs");
});
