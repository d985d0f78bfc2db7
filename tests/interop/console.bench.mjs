// Times the console in Chromium, on a server with 10,000 clients and 100,000 users in one of them.
// Usage, after tests/interop/install: EBL_BINARY=target/release/ebl node tests/interop/console.bench.mjs

import { test } from "node:test";

import { visit } from "./console-support.mjs";
import { ACME, startWithAcme } from "./support.mjs";

const [CLIENTS, USERS, ROUNDS] = [10_000, 100_000, 5];

/** A word that no other number's word begins with. */
const word = (number) => [...String(number + 1e6)].map((digit) => "bakedimotu"[Number(digit)]).toReversed().join("");

test("the console on a large server", async (t) => {
  const { server } = await startWithAcme(t);
  const numbers = Array(CLIENTS).keys();
  const addClients = async () => {
    for (const number of numbers) await server.call("POST", "/v1/clients", { id: `c${number}`, name: `Firm ${word(number)}` });
  };
  await Promise.all(Array.from({ length: 16 }, addClients));
  const rows = Array.from({ length: USERS }, (_, number) => `u${number},u${number}@example.com,Kim ${word(number)}`);
  const body = ["username,email,display_name", ...rows].join("\n");
  const headers = { authorization: `Bearer ${server.token}`, "content-type": "text/csv" };
  await (await fetch(`${server.url}${ACME}/users/import`, { method: "POST", headers, body })).json();

  const ui = await visit(t, server.url, "admin");
  const { page } = ui;
  const times = new Map();
  const time = async (work, act, shown) => {
    const start = performance.now();
    await act();
    await page.waitForFunction((text) => document.body.innerText.includes(text), shown);
    times.set(work, [...(times.get(work) ?? []), performance.now() - start]);
  };
  for (let round = 1; round <= ROUNDS; round++) {
    const [firm, person] = [word(round * 1777), word(round * 17_777)];
    await time("Open the clients", () => ui.open("Clients"), "Next");
    await time("Search the clients", () => page.getByRole("searchbox").fill(firm), `c${round * 1777}`);
    await page.locator("button.client").click();
    await time("Find a client in the switcher", () => page.getByRole("combobox").fill("acme"), "Acme Ltd");
    await time("Go to it", () => page.keyboard.press("Enter"), "Change the quota");
    await time("Open its users", () => ui.open("Users"), "Next");
    await time("Search the users", () => page.getByRole("searchbox").fill(person), `u${round * 17_777}@`);
    await time("Open one", () => ui.follow(`Kim ${person}`), "Shown as");
    await time("Reload the page, with its sign-in", () => page.reload(), "Shown as");
    await time("Open the audit trail", () => ui.open("Audit trail"), "created the user");
    await page.goto(`${server.url}/console#/system/overview`);
  }
  for (const [work, all] of times) console.log(`| ${work} | ${Math.round(all.toSorted((a, b) => a - b)[ROUNDS >> 1])} ms |`);
});
