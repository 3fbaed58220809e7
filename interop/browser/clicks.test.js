// The service's pages do what was clicked, once, and what they show is true.

import assert from "node:assert/strict";
import { test } from "node:test";

import { go, lists, serve, simulate } from "./service.js";
import { assertUsable, open, polls, press, sees } from "./support.js";

/** @import { Locator, Page } from "playwright-core" */

const LATER = () => new Date(Date.now() + 3_600_000).toISOString();

/**
 * Clicks, and clicks the same spot again as soon as `opposite` has appeared: once as the second half
 * of a double click, and once as a click of its own. Gives the changes that were asked for.
 * @param {Page} page
 * @param {Locator} button
 * @param {string} opposite
 */
async function clickTwice(page, button, opposite) {
  /** @type {string[]} */
  const posts = [];
  const note = (/** @type {import("playwright-core").Request} */ request) =>
    request.method() === "POST" && posts.push(String(new URL(request.url()).pathname.split("/").at(-1)));
  page.on("request", note);
  // In the page, so that a slow machine cannot make the second click a late one.
  await page.evaluate(`new MutationObserver((_, observer) => {
    const button = document.querySelector('button[data-key="${opposite}"]');
    if (button) observer.disconnect();
    button?.click();
  }).observe(document.body, { childList: true, subtree: true })`);
  await button.click();
  const successor = page.getByRole("button", { name: opposite, exact: true });
  await successor.click({ trial: true });
  await successor.dispatchEvent("click", { detail: 2 });
  await polls(page, "health");
  page.off("request", note);
  return posts;
}

test("a double click is one action, and the focus goes to the button that follows", async (t) => {
  const { url, send } = await serve(t, await simulate(t));
  const [id] = await send({ to: "13800138000", text: "Later", send_at: LATER(), campaign: "spring" });
  const page = await open(t, url);
  for (const [path, label, opposite, verb] of [
    ["campaigns", "Pause", "Resume", "pause"],
    ["gateways", "Pause", "Resume", "pause"],
    [`messages/${id}`, "Cancel message", "Retry", "cancel"],
    [`messages/${id}`, "Retry", "Cancel message", "retry"],
  ]) {
    await page.goto(`${url}/#/${path}`);
    assert.deepEqual(await clickTwice(page, page.getByRole("button", { name: label, exact: true }), opposite), [verb]);
    assert.equal(await page.locator(":focus").textContent(), opposite);
  }
});

test("a new campaign does not take the place of the one that is pointed at", async (t) => {
  const { url, send } = await serve(t, await simulate(t));
  await send({ to: "13800138000", text: "Later", send_at: LATER(), campaign: "old" });
  const page = await open(t, `${url}/#/campaigns`);
  await page.getByRole("button", { name: "Pause" }).hover();
  await send({ to: "13800138000", text: "Later", send_at: LATER(), campaign: "new" });
  await page.getByText("The list has changed").waitFor();
  await page.mouse.down();
  await page.mouse.up();
  await sees(page, "Paused old.");
  await go(page, "Campaigns");
  await sees(page.getByRole("article", { name: "new" }), "scheduled");
});

test("rows that are held show their true statuses, though they have left the list", async (t) => {
  const { url, send, run } = await serve(t, await simulate(t));
  run("pause");
  const [id] = await send({ to: "13800138000", text: "First" });
  const page = await open(t, `${url}/#/messages?status=queued`);
  await page.getByRole("link", { name: id, exact: true }).focus();
  run("resume");
  await sees(page.getByRole("table"), "delivered");
});

test("a foreign number's link finds that handset, and no other", async (t) => {
  const { url, send } = await serve(t, await simulate(t));
  const [foreign, local] = await send({ to: "+1 380 201 3800", text: "Abroad" }, { to: "13802013800", text: "At home" });
  for (const id of [foreign, local]) {
    const page = await open(t, `${url}/#/messages/${id}`);
    await page.getByRole("link", { name: /13802013800/ }).click();
    await lists(page, [id]);
  }
});

test("a cancel tells how many it withdraws, exhausted ones too", async (t) => {
  const { url, send } = await serve(t, await simulate(t, ["--error", "1"]), "[retry]\nmax_attempts = 1");
  await send(...Array.from({ length: 10 }, (_, n) => ({ to: `1380013800${n}`, text: "Sale", campaign: "spring" })));
  const page = await open(t, `${url}/#/campaigns`);
  await page.getByRole("link", { name: /^Exhausted\s*10$/ }).waitFor();
  await press(page, "Cancel");
  await page.getByText("This withdraws 10 waiting messages.").waitFor();
  await press(page, "Cancel the campaign");
  await sees(page, "Canceled 10 messages of spring.");
});

test("a retry of erased texts says why nothing is sent", async (t) => {
  const { url, send } = await serve(t, await simulate(t, ["--refuse", "1"]), "[priority.normal]\nerase_text = true");
  const [id] = await send({ to: "13800138000", text: "Secret", campaign: "codes" });
  const page = await open(t, `${url}/#/campaigns`);
  await press(page, "Retry failed");
  await press(page, "Retry them");
  await page.getByRole("dialog").getByText("Queued 0 messages again. 1 cannot be sent again: the text was erased").waitFor();
  await page.goto(`${url}/#/messages/${id}`);
  await sees(page, "Its text was erased, so it cannot be sent again.");
  assert.equal(await page.getByRole("button", { name: "Retry" }).count(), 0);
});

test("after a lost answer a test is not sent twice, and an edited one is sent", async (t) => {
  const { url } = await serve(t, await simulate(t));
  const page = await open(t, url);
  await page.evaluate(`{
    const plain = fetch;
    let toLose = 2;
    globalThis.fetch = async (path, options) => {
      const answer = await plain(path, options);
      return options?.method === "POST" && toLose-- > 0 ? Promise.reject(new TypeError()) : answer;
    };
  }`);
  await press(page, "Send a test");
  await page.getByLabel("To", { exact: true }).fill("13800138000");
  await page.getByLabel("Text").fill("Hello");
  for (let tries = 0; tries < 2; tries++) {
    await press(page, "Send");
    await sees(page, "The program does not answer.");
  }
  await page.getByLabel("To", { exact: true }).fill("13900139000");
  await press(page, "Send");
  await page.getByRole("link", { name: /13900139000/ }).waitFor();
  const { items } = /** @type {{items: {to: string}[]}} */ (await (await fetch(`${url}/v1/messages`)).json());
  assert.deepEqual(items.map(({ to }) => to), ["8613900139000", "8613800138000"]);
});

test("Back and the link to the list both return to the same search and the same row", async (t) => {
  const { url, send } = await serve(t, await simulate(t));
  const many = () => send(...Array.from({ length: 50 }, (_, n) => ({ to: `${13800138000 + n}`, text: "Hi", reference: "lot" })));
  const id = (await many())[9];
  const page = await open(t, `${url}/#/messages?q=lot`);
  const row = page.getByRole("link", { name: id, exact: true });
  await row.scrollIntoViewIfNeeded();
  const place = await row.boundingBox();
  for (const back of [() => page.goBack(), () => page.getByRole("link", { name: "← Messages" }).click()]) {
    await row.click();
    await sees(page, `Message ${id}`);
    await many();
    await back();
    await row.and(page.locator(":focus")).waitFor();
    assert.equal(await page.getByRole("searchbox").inputValue(), "lot");
    assert.equal((await row.boundingBox())?.y, place?.y);
  }
});

test("every page shows on its first screen that the service is paused, or a gateway down", async (t) => {
  const gateway = await simulate(t);
  const { url, run } = await serve(t, gateway);
  run("pause");
  await gateway.stop();
  const page = await open(t, url, { viewport: { width: 360, height: 640 } });
  await sees(page, "Overview");
  for (const name of await page.getByRole("navigation").getByRole("link").allTextContents()) {
    await go(page, name);
    await page.getByRole("heading", { level: 1, name }).waitFor();
    for (const words of ["The service is paused", "main: Down"]) {
      const box = await page.getByRole("alert").getByText(words).boundingBox();
      assert.ok(box && box.y + box.height < 640, `${name}: ${words}`);
    }
    assert.equal(await page.getByText("Live", { exact: true }).count(), 0);
  }
  await assertUsable(page);
});

test("a reply keeps its line breaks, and says when parts are missing", async (t) => {
  const { url } = await serve(t, await simulate(t));
  const page = await open(t, url);
  const reply = { id: "1", from: "+447400123456", to: "10690001", text: "One\nTwo", complete: false, gateway: "main", received_at: LATER() };
  await page.route("**/v1/inbound*", (route) => route.fulfill({ json: { items: [reply], next: null } }));
  await go(page, "Replies");
  await sees(page, "Parts are missing");
  assert.equal(await page.getByText("One Two").innerText(), "One\nTwo");
});
