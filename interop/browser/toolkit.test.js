// The console's own pages, on a `3..=9` pool with a queue of one.

import assert from "node:assert/strict";
import { test } from "node:test";

import { MARKUP, assertNoMarkup, assertUsable, figure, open, polls, press, sees, start } from "./support.js";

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
    ["pools", "No pools yet"],
    ["pools/%", "There is no such page."],
    ["queues", "No queues yet"],
    ["queues/one", "There is no such page."],
  ]) {
    await page.goto(`${url}/#/${path}`);
    await sees(page, words);
  }
  await assertUsable(page);
});

test("an unknown path gets a plain page that leads to the console", async (t) => {
  const { url } = await fixture(t);
  const page = await open(t, `${url}/nowhere/at/all`);
  await page.getByRole("link").click();
  await sees(page, "sender");
});

test("what is no plain number is refused, and changes nothing", async (t) => {
  const { url } = await fixture(t, { TUNING: "on" });
  const page = await open(t, `${url}/#/pools/sender`);
  for (const [label, typed, refusal] of [
    ["Queue capacity", "abc", "Queue capacity takes a number"],
    ["Queue capacity", "10k", "Queue capacity takes a number"],
    ["Queue capacity", "1".repeat(20), "Queue capacity takes a number"],
    ["Maximum threads", "1000000", "allows up to 10000 threads"],
  ]) {
    await press(page, "Tune");
    await page.getByLabel(label).fill("");
    await page.keyboard.type(typed);
    await press(page, "Apply");
    await page.getByRole("dialog").getByText(refusal).waitFor();
    await press(page, "Close");
  }
  await polls(page, "update");
  await figure(page, "Threads", "0 of 9");
  await figure(page, "Queue", "0 of 1");
});

test("two people who tune different fields both have their way", async (t) => {
  const { url } = await fixture(t, { TUNING: "on" });
  const [first, second] = [await open(t, `${url}/#/pools/sender`), await open(t, `${url}/#/pools/sender`)];
  for (const page of [first, second]) await press(page, "Tune");
  await first.getByLabel("Maximum threads").fill("12");
  await press(first, "Apply");
  await figure(first, "Threads", "0 of 12");
  await second.getByLabel("Queue capacity").fill("5");
  await press(second, "Apply");
  await figure(first, "Queue", "0 of 5");
  await figure(first, "Threads", "0 of 12");
});

test("a stopped program's page shows its age, and updates resume at their usual pace", async (t) => {
  const { url, signal } = await fixture(t);
  const page = await open(t, url);
  await sees(page, "sender");
  await polls(page, "update");
  // The rest that the page takes after each load.
  await page.evaluate(`{
    const plain = setTimeout;
    globalThis.rests = [];
    globalThis.setTimeout = (run, ms) => (run.name === "poll" && rests.push(ms), plain(run, ms));
  }`);
  signal("SIGSTOP");
  await page.getByText(/^[6-9] s old$/).waitFor();
  await page.evaluate("rests.length = 0");
  signal("SIGCONT");
  await sees(page, "Live");
  assert.ok(await page.evaluate("rests[0] < 25_000"), "the page rests five times as long as the stop");
});

test("a chart's moment is read by the keyboard and by a tap", async (t) => {
  const { url, submit } = await fixture(t);
  const page = await open(t, `${url}/#/pools/sender`, { hasTouch: true });
  const chart = page.locator(".chart", { hasText: "Alive" });
  const alive = (/** @type {number} */ threads) => chart.getByRole("listitem").filter({ hasText: `Alive${threads}` }).waitFor();
  await alive(0);
  submit(2);
  await alive(2);
  await chart.getByRole("slider").press("Home");
  await alive(0);
  assert.match(String(await chart.getByRole("slider").getAttribute("aria-valuetext")), /^\d\d:\d\d:\d\d, Busy 0, Alive 0/);
  await page.keyboard.press("End");
  await alive(2);
  await chart.getByRole("slider").tap({ position: { x: 2, y: 20 } });
  await polls(page, "update");
  await alive(0);
});

test("stuck threads come first, and Back closes a dialog", async (t) => {
  const { url, submit } = await fixture(t, { TUNING: "on" });
  submit(2, "brief");
  submit(1, "long");
  const page = await open(t, url);
  await page.getByRole("link", { name: "sender" }).click();
  await sees(page, "1 stuck");
  await sees(page.locator("tbody tr").first(), "long");
  await press(page, "Tune");
  await page.goBack();
  await page.getByRole("dialog").waitFor({ state: "detached" });
});

test("the pages follow the browser's language, until the switch says otherwise", async (t) => {
  const { url } = await fixture(t);
  const page = await open(t, `${url}/#/timers`, { locale: "zh-CN" });
  await page.getByText("最多延迟").waitFor();
  await assertUsable(page);
  await press(page, "English");
  await page.getByText("at worst").waitFor();
  await page.reload();
  await sees(page, "Lateness");
});
