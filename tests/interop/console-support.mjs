// Uses the console and the account page by what they show: labels, headings and buttons.

import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

import axe from "axe-core";

import { ACME, PASSWORD, PHONE, openPage, screenshot, signIn } from "./support.mjs";

const DESKTOP = { width: 1280, height: 800 };
/** Markup that would show if a user's text were taken for HTML. */
export const MARKUP = '<img src=x onerror="alert(1)">';

/** Gives Acme a user with a role of these permissions. */
export async function userWith(server, username, permissions, resource) {
  const user = await server.call("POST", `${ACME}/users`, { username, password: PASSWORD });
  await server.call("PUT", `${ACME}/roles/of-${username}`, { permissions });
  await server.call("POST", `${ACME}/grants`, { subject: user.id, role: `of-${username}`, resource });
  return user;
}

/** A browser that is signed in at `url`, if a `username` is given. */
export async function visit(t, url, username, options = {}) {
  const { page, faults } = await openPage(t, { viewport: DESKTOP, ...options });
  // The browser logs each refusal, which the tests provoke, and each request that a stopping server drops.
  t.after(() => assert.deepEqual(faults.filter((fault) => !/status of 4(0[139]|12|22)|net::ERR_/.test(fault)), []));
  await page.goto(url);
  if (username) await signIn(page, username);
  return new Screen(page);
}

class Screen {
  constructor(page) {
    this.page = page;
    this.main = page.getByRole("main");
    this.dialog = page.getByRole("dialog");
  }

  /** A section of the console. */
  open(name) {
    return this.page.getByRole("navigation", { name: "Console" }).getByRole("link", { name, exact: true }).click();
  }

  follow(name, within = this.main) {
    return within.getByRole("link", { name, exact: true }).click();
  }

  press(name, within = this.main) {
    return within.getByRole("button", { name, exact: true }).click();
  }

  see(text, within = this.main) {
    return within.getByText(text).first().waitFor();
  }

  row(text) {
    return this.main.getByRole("row").filter({ hasText: text });
  }

  /** Types, ticks, selects or picks, as each field needs. */
  async fill(values, within = this.main) {
    for (const [label, value] of Object.entries(values)) {
      const field = within.getByLabel(label, { exact: true }).and(this.page.locator("input, select, textarea")).last();
      const kind = await field.evaluate((it) => it.role ?? it.type);
      if (kind === "checkbox") await field.setChecked(value);
      else if (kind === "select-one") await field.selectOption({ label: value });
      else if (kind === "file") await field.setInputFiles(value);
      else await field.fill(value);
      if (kind === "combobox") await within.getByRole("option", { name: value }).first().click();
    }
  }

  /** Fills in the open dialog, and sends it. */
  async send(values = {}) {
    await this.fill(values, this.dialog);
    await this.dialog.locator("button.solid").click();
  }

  /** Presses a button whose dialog closes when it has worked. */
  async act(name, values, within) {
    await this.press(name, within);
    await this.send(values);
    await this.dialog.waitFor({ state: "hidden" });
  }

  /** Presses a button whose dialog ends with secrets, and gives those. */
  async secrets(name, values) {
    await this.press(name);
    await this.send(values);
    await this.dialog.locator("dd code").first().waitFor();
    const shown = await this.dialog.locator("dd code").allTextContents();
    await this.press("Done", this.dialog);
    return shown;
  }

  async save(values = {}, name = "Save") {
    await this.fill(values);
    const written = this.page.waitForResponse((it) => it.request().method() !== "GET");
    await this.press(name);
    assert.ok((await written).ok(), await (await written).text());
    await this.settle();
  }

  async download(press) {
    const [file] = await Promise.all([this.page.waitForEvent("download"), press()]);
    return readFile(await file.path());
  }

  async drop(name, bytes) {
    const dataTransfer = await this.page.evaluateHandle(
      ([name, bytes]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([new Uint8Array(bytes)], name));
        return transfer;
      },
      [name, [...bytes]],
    );
    await this.main.locator(".drop").dispatchEvent("drop", { dataTransfer });
  }

  settle() {
    return this.page.locator(".loading, [aria-busy=true]").first().waitFor({ state: "detached" });
  }

  /** Waits for this heading, and checks the screen: dark on a phone, and light on a desktop. */
  async look(heading, name) {
    const { page } = this;
    await page.getByRole("heading", { name: heading, exact: true }).first().waitFor();
    await this.settle();
    if (await page.evaluate("typeof axe === 'undefined'")) await page.evaluate(axe.source);
    for (const [size, viewport, colorScheme] of [["phone", PHONE.viewport, "dark"], ["desktop", DESKTOP, "light"]]) {
      await page.setViewportSize(viewport);
      await page.emulateMedia({ colorScheme });
      const { violations, passes } = await page.evaluate("axe.run({ preload: false, resultTypes: ['violations'] })");
      await screenshot(page, `${size}-${name}`);
      assert.deepEqual(violations.map((it) => `${it.id}: ${it.nodes[0].html}`), [], `${name} on a ${size}`);
      assert.ok(passes.some((rule) => rule.id === "color-contrast"));
      assert.ok(await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), `${name} is too wide`);
    }
  }
}
