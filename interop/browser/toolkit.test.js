// The console's own pages, on a `3..=9` pool with a queue of one.

import assert from "node:assert/strict";
import { test } from "node:test";

import { MARKUP, assertNoMarkup, assertUsable, figure, open, press, sees, start } from "./support.js";

/**
 * @param {import("node:test").TestContext} t
 * @param {Record<string, string>} options As `browser_fixture.rs` reads them.
 */
async function fixture(t, options = {}) {
  const program = await start(t, "examples/browser_fixture", [], options);
  const submit = (/** @type {number} */ count, name = "job") => program.input.write(`${name}\n`.repeat(count));
  return { ...program, submit };
}

test("a pool grows to nine threads, rejects, and takes more once it is resized", async (t) => {
  const { url, submit } = await fixture(t, { TUNING: "on" });
  const page = await open(t, url);
  await page.getByRole("link", { name: "sender" }).click();
  await figure(page, "Threads", "0 of 9");

  submit(4);
  await figure(page, "Queue", "1 of 1");
  await figure(page, "Threads", "3 of 9");
  submit(6);
  await figure(page, "Threads", "9 of 9");
  await figure(page, "Rejected", "0");
  submit(1);
  await figure(page, "Rejected", "1");
  await sees(page, "9 stuck");
  await sees(page.getByRole("row", { name: "sender-9" }), "stuck");
  await page.locator(".chart", { hasText: "Alive9" }).waitFor();

  await press(page, "Tune");
  await page.getByLabel("Maximum threads").fill("2");
  await press(page, "Apply");
  await page.getByRole("dialog").getByText("Nothing was changed").waitFor();
  await assertUsable(page);
  await page.getByLabel("Maximum threads").fill("12");
  await page.getByLabel("Queue capacity").fill("2");
  await page.getByLabel("Keep-alive").fill("90");
  await press(page, "Apply");
  await figure(page, "Threads", "9 of 12");
  await page.getByText("Keep-alive: 1.5 min").waitFor();

  submit(4);
  await figure(page, "Threads", "12 of 12");
  await figure(page, "Queue", "2 of 2");
  await figure(page, "Rejected", "1");
});

test("every page is usable, read-only by default, and shows names as text", async (t) => {
  const name = `${MARKUP} /?#%`;
  const { url, submit } = await fixture(t, { POOL: name });
  submit(1, MARKUP);
  const page = await open(t, url);
  await sees(page, name);
  await assertUsable(page);

  await page.getByRole("link", { name }).click();
  await sees(page.getByRole("table"), MARKUP);
  await sees(page, "Read-only");
  assert.equal(await page.getByRole("button", { name: "Tune" }).count(), 0);
  await assertNoMarkup(page);
  await assertUsable(page);

  for (const [tab, shown] of [["Queues", "gate"], ["Timers", "alarms"]]) {
    await page.getByRole("navigation").getByText(tab).click();
    await sees(page, shown);
    await assertUsable(page);
  }
});

test("the keyboard alone can tune a pool, and updates leave the focus where it is", async (t) => {
  const { url, submit } = await fixture(t, { TUNING: "on" });
  const page = await open(t, url);
  const keys = async (/** @type {string[]} */ ...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  await figure(page, "Threads", "0 of 9");
  await keys("Tab", "Enter", "Tab");
  submit(1);
  await figure(page, "Threads", "1 of 9");
  await keys("Enter");
  await sees(page, "Tune");
  await keys("Tab", "Tab", "Enter", "Tab", "7", "Enter");
  await figure(page, "Threads", "1 of 7");
  assert.equal(await page.locator(":focus").textContent(), "Tune");
});

test("a page keeps its figures while the program is away, and catches up by itself", async (t) => {
  const { url, port, submit, stop } = await fixture(t);
  submit(2);
  const page = await open(t, url);
  await figure(page, "Threads", "2 of 9");

  await stop();
  await sees(page.getByRole("alert"), "The program does not answer.");
  await figure(page, "Threads", "2 of 9");

  await fixture(t, { PORT: port });
  await figure(page, "Threads", "0 of 9");
  await sees(page, "Live");
});

test("with a key, the page asks for it and shows nothing until it is right", async (t) => {
  const { url } = await fixture(t, { KEY: "open sesame" });
  const page = await open(t, url);
  await page.getByLabel("Key").fill("wrong");
  await press(page, "Open the console");
  await sees(page, "That key is not accepted here.");
  assert.equal(await page.getByText("sender").count(), 0);
  await assertUsable(page);

  await page.getByLabel("Key").fill("open sesame");
  await press(page, "Open the console");
  await sees(page, "sender");
  await page.reload();
  await sees(page, "sender");
  await press(page, "Lock");
  await sees(page, "This console needs a key");
});

test("empty pages and wrong addresses say what to do", async (t) => {
  const { url } = await fixture(t, { EMPTY: "on" });
  const page = await open(t, url);
  for (const [path, words] of [
    ["pools", "No pools yet"],
    ["queues", "No queues yet"],
    ["timers", "No timers yet"],
    ["pools/gone", "No pool is called “gone”."],
    ["nowhere", "There is no such page."],
  ]) {
    await page.goto(`${url}/#/${path}`);
    await sees(page, words);
  }
  await assertUsable(page);
});
