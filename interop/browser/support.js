// One browser for a test file, and the programs that it looks at. A test's own are stopped with it.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { after } from "node:test";

import axe from "axe-core";
import { chromium, firefox } from "playwright-core";

/**
 * @import { TestContext } from "node:test"
 * @import { Locator, Page } from "playwright-core"
 */

const PATIENCE_MS = 60_000;

/** Shown literally it is harmless. Taken for markup it leaves an element that `assertNoMarkup` finds. */
export const MARKUP = '<b class="injected">bold</b> & <img class="injected" src=x>';

const browser = await (process.env.FIREFOX
  ? firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX })
  : chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"],
  }));
after(() => browser.close());

/**
 * Opens a page. The test fails if a script throws, or if the page asks for anything from elsewhere.
 * @param {TestContext} test
 * @param {string} url
 * @param {import("playwright-core").BrowserContextOptions} options
 */
export async function open(test, url, options = {}) {
  const page = await browser.newPage({ locale: "en-US", ...options });
  page.setDefaultTimeout(PATIENCE_MS);
  /** @type {string[]} */
  const faults = [];
  page.on("pageerror", (error) => faults.push(String(error)));
  page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === new URL(url).origin || faults.push(request.url()));
  test.after(async () => {
    await page.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/**
 * Starts one of the workspace's programs, and waits until it prints the address that it listens on.
 * @param {TestContext} test
 * @param {string} program
 * @param {string[]} args
 * @param {Record<string, string>} env
 */
export async function start(test, program, args = [], env = {}) {
  const child = spawn(pathOf(program), args, { env });
  const ended = once(child, "exit");
  const stop = async () => {
    child.kill("SIGKILL");
    await ended;
  };
  test.after(stop);
  let output = "";
  /** @type {string} */
  const port = await new Promise((resolve, reject) => {
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (chunk) => {
        const found = /127\.0\.0\.1:(\d+)\D/.exec((output += chunk));
        if (found) resolve(found[1]);
      });
    }
    ended.then(() => reject(new Error(`${program} ended: ${output}`)), reject);
    setTimeout(() => reject(new Error(`${program} printed no address: ${output}`)), PATIENCE_MS).unref();
  });
  return { port, url: `http://127.0.0.1:${port}`, input: child.stdin, stop, signal: child.kill.bind(child) };
}

/** @param {string} program */
export function pathOf(program) {
  return join(process.env.PROGRAMS ?? "target/debug", program);
}

/**
 * Waits until the figure with this label reads exactly `value`.
 * @param {Page | Locator} scope
 * @param {string} label
 * @param {string} value
 */
export function figure(scope, label, value) {
  return scope.locator(`.stats > [data-key="${label}"] > .value`, { hasText: new RegExp(`^${value}$`) }).first().waitFor();
}

/**
 * Waits until some element holds exactly this text.
 * @param {Page | Locator} scope
 * @param {string} text
 */
export function sees(scope, text) {
  return scope.getByText(text, { exact: true }).and(scope.locator(":not(option)")).first().waitFor();
}

/**
 * @param {Page | Locator} scope
 * @param {string} name
 */
export function press(scope, name) {
  return scope.getByRole("button", { name, exact: true }).click();
}

/**
 * Waits until the page has loaded its data so many more times.
 * @param {Page} page
 * @param {string} route
 */
export async function polls(page, route, times = 2) {
  for (let done = 0; done < times; done++) await page.waitForResponse((response) => response.url().includes(route));
}

/** @param {Page} page */
export async function assertNoMarkup(page) {
  assert.equal(await page.locator(".injected").count(), 0);
}

/**
 * Checks the open page for accessibility, contrast included: light on a desktop, then dark on a
 * phone, where it must not scroll sideways.
 * @param {Page} page
 */
export async function assertUsable(page) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of /** @type {const} */ ([["dark", 360], ["light", 1280]])) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    /** @type {axe.AxeResults} */
    const { violations } = await page.evaluate("axe.run({ preload: false })");
    const found = violations.map(({ id, nodes }) => `${id}: ${nodes[0].html} ${nodes[0].failureSummary}`);
    assert.deepEqual(found, [], `${page.url()} in ${colorScheme}: ${found.join("\n")}`);
    assert.equal(await page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth"), 0, page.url());
  }
}
