// The SMS service's pages, on the real program and its gateway simulator.

import assert from "node:assert/strict";
import { test } from "node:test";

import { go, lists, serve, simulate } from "./service.js";
import { MARKUP, assertNoMarkup, assertUsable, figure, open, press, sees } from "./support.js";

test("a failed message is found, shown literally and retried", async (t) => {
  const refusing = await simulate(t, ["--refuse", "1"]);
  const { url, send } = await serve(t, refusing);
  const [id, other] = await send(
    { to: "13800138000", text: MARKUP, reference: "order-7" },
    { to: "13900139000", text: "Another", send_at: new Date(Date.now() + 3_600_000).toISOString() });
  const page = await open(t, url);
  await figure(page, "Not sent", "1");
  await page.getByRole("link", { name: /^Failed\s*1$/ }).click();
  await lists(page, [id]);
  await sees(page, MARKUP);
  await assertNoMarkup(page);
  await assertUsable(page);

  await page.getByLabel("Status").selectOption("");
  for (const words of ["+86 138 0013 8000", "order-7", id]) {
    await lists(page, [other, id]);
    await page.getByRole("searchbox").fill(words);
    await page.keyboard.press("Enter");
    await lists(page, [id]);
    await page.goBack();
  }
  await page.getByRole("link", { name: id, exact: true }).click();
  await sees(page, "Refused by main");
  await sees(page, MARKUP);
  await assertNoMarkup(page);

  await refusing.stop();
  await simulate(t, [], refusing.port);
  await press(page, "Retry");
  await sees(page, "Reported delivered");
  await sees(page, "Every part was reported delivered.");
  await assertUsable(page);

  await page.goto(`${url}/#/messages/${other}`);
  await press(page, "Cancel message");
  await sees(page, "Ended as canceled");
});

test("with an admin key, a long test message is sent, followed and replied to", async (t) => {
  const keys = '[[api_key]]\nname = "operator"\nkey = "0123456789abcdef0123456789abcdef"\nscopes = ["admin"]';
  const { url } = await serve(t, await simulate(t, ["--reply", "1"]), keys);
  const page = await open(t, url);
  await page.getByLabel("Key").fill("0123456789abcdef0123456789abcdef");
  await press(page, "Open the console");
  await page.getByText("No messages yet").waitFor();

  await press(page, "Send a test");
  await page.getByLabel("To", { exact: true }).fill("nobody");
  await page.getByLabel("Text").fill("你好".repeat(40));
  await press(page, "Send");
  await page.getByRole("dialog").getByRole("alert").getByText(/\w/).waitFor();
  await page.getByLabel("To", { exact: true }).fill("13800138000");
  await press(page, "Send");
  await sees(page, "Part 1 of 2 accepted by main");
  await sees(page, "Part 2 of 2 reported delivered");

  await go(page, "Replies");
  await sees(page, "8613800138000");
  await assertUsable(page);
  await go(page, "Overview");
  await figure(page, "Delivered", "100%");
  await assertUsable(page);
});

test("campaigns show their progress, and can be paused, resumed and canceled", async (t) => {
  const { url, sendFile } = await serve(t, await simulate(t));
  const page = await open(t, url);
  await press(page, "Pause sending");
  await page.getByText("The service is paused").waitFor();
  const odd = `${MARKUP} 50%/?#`;
  sendFile("spring", 60);
  sendFile(odd, 3);

  await go(page, "Campaigns");
  const [spring, withdrawn] = ["spring", odd].map((name) => page.getByRole("article", { name }));
  await press(spring, "Pause");
  await sees(spring, "paused");
  await press(withdrawn, "Cancel");
  await press(page, "Cancel the campaign");
  await sees(withdrawn, "canceled");
  await assertNoMarkup(page);
  await assertUsable(page);

  await go(page, "Overview");
  await figure(page, "Backlog", "60");
  await page.locator(".chart", { hasText: "Waiting60" }).waitFor();
  await press(page, "Resume sending");
  await go(page, "Campaigns");
  await spring.getByText("0 of 60 messages").waitFor();
  await press(spring, "Resume");
  await sees(spring, "finished");

  await spring.getByRole("link", { name: /^Delivered\s*60$/ }).click();
  await page.getByRole("link", { name: "Older" }).click();
  await page.getByRole("link", { name: "Newest" }).waitFor();
  assert.equal(await page.locator("tbody tr").count(), 10);
});

test("new messages do not move the rows while the focus is among them", async (t) => {
  const { url, send } = await serve(t, await simulate(t));
  const page = await open(t, url);
  await press(page, "Pause sending");
  await page.getByText("The service is paused").waitFor();
  const [first] = await send({ to: "13800138000", text: "First" });
  await go(page, "Messages");
  await page.getByRole("link", { name: first, exact: true }).focus();

  const [second] = await send({ to: "13800138000", text: "Second" });
  await fetch(`${url}/console/resume`, { method: "POST" });
  await sees(page, "delivered");
  await lists(page, [first]);
  await page.getByRole("searchbox").focus();
  await lists(page, [second, first]);
});

test("a gateway's trouble is told in words, and it can be paused", async (t) => {
  const { url } = await serve(t, await simulate(t, ["--refuse-logins"]));
  const page = await open(t, `${url}/#/gateways`);
  await sees(page, "Login refused");
  await page.getByText("Check the account and password").waitFor();
  await figure(page, "Window", "0 of 16");
  await press(page, "Pause");
  await sees(page, "Paused");
  await assertUsable(page);
  await press(page, "Resume");
  await sees(page, "Resumed main.");
});
