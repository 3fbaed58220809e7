// The SMS service on a new database, with its gateway simulator, and ways around its pages.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after } from "node:test";

import { pathOf, start } from "./support.js";

/**
 * @import { TestContext } from "node:test"
 * @import { Page } from "playwright-core"
 */

const PROGRAM = "shiftwork-sms";
export const scratch = mkdtempSync(join(tmpdir(), "shiftwork-browser-"));
after(() => rmSync(scratch, { recursive: true, force: true }));

/**
 * @param {TestContext} t
 * @param {string[]} faults
 */
export function simulate(t, faults = [], port = "0") {
  return start(t, PROGRAM, ["simulate", "cmpp", "--listen", `127.0.0.1:${port}`, ...faults]);
}

/**
 * Serves a new database, with one gateway.
 * @param {TestContext} t
 * @param {{port: string}} gateway
 * @param {string} more Further settings of the gateway, and then further tables.
 */
export async function serve(t, gateway, more = "") {
  const folder = mkdtempSync(join(scratch, "site-"));
  const config = ["--config", join(folder, "shiftwork.toml")];
  writeFileSync(config[1], `
    database = "${newDatabase()}"
    listen = "127.0.0.1:0"
    region = "CN"
    [[gateway]]
    name = "main"
    protocol = "cmpp3"
    address = "127.0.0.1:${gateway.port}"
    account = "900001"
    password = "888888"
    sender = "10690001"
    ${more}`);
  const { url } = await start(t, PROGRAM, ["serve", ...config]);
  return {
    url,
    folder,
    /** @param {string[]} args */
    run: (...args) => execFileSync(pathOf(PROGRAM), [...args, ...config], { stdio: "pipe" }),
    /** @param {object[]} messages */
    async send(...messages) {
      const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify({ messages }) };
      const response = await fetch(`${url}/v1/messages/batch`, request);
      assert.equal(response.status, 202);
      return /** @type {{messages: {id: string}[]}} */ (await response.json()).messages.map(({ id }) => id);
    },
    /**
     * @param {string} campaign
     * @param {number} rows
     */
    sendFile(campaign, rows) {
      const file = join(folder, "rows.csv");
      writeFileSync(file, `to,text\n${Array.from({ length: rows }, (_, row) => `${13800138000 + row},Sale\n`).join("")}`);
      execFileSync(pathOf(PROGRAM), ["send", ...config, "--file", file, "--campaign", campaign, "--no-wait"], { stdio: "pipe" });
    },
  };
}

/**
 * @param {Page} page
 * @param {string} name
 */
export function go(page, name) {
  return page.getByRole("navigation").getByText(name).click();
}

/**
 * Waits until the list is exactly these messages.
 * @param {Page} page
 * @param {string[]} ids
 */
export function lists(page, ids) {
  const rows = ids.map((id, index) => `tr[data-key="${id}"]:nth-child(${index + 1})`);
  return page.locator(`${rows.join(" + ")}:last-child`).waitFor();
}

/** SQLite, unless `run` has started a cluster of PostgreSQL. */
function newDatabase() {
  const cluster = process.env.SHIFTWORK_TEST_POSTGRES;
  if (!cluster) return "shiftwork.db";
  const name = `browser_${randomUUID().slice(0, 8)}`;
  execFileSync("psql", [cluster, "--quiet", "--command", `CREATE DATABASE ${name}`]);
  return cluster.replace(/\w+$/, name);
}
