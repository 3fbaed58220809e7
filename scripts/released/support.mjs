// Runs the released program and today's, which `scripts/release-check` builds and names.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import http from "node:http";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

/** @typedef {import("node:test").TestContext} TestContext */

export const RELEASED = variable("SHIFTWORK_RELEASED");
export const CURRENT = variable("SHIFTWORK_CURRENT");
export const WEBHOOK_SECRET = `whsec_${Buffer.from("twenty-four bytes or more").toString("base64")}`;
export const STATUSES = "scheduled,queued,sending,sent,delivered,undelivered,exhausted,unknown,failed,expired,canceled";

/** @param {string} name */
export function variable(name) {
  return process.env[name] ?? assert.fail(`${name} is not set: run scripts/release-check`);
}

/** A folder in which programs run. It goes, and they end, with the test. */
export class Site {
  /** @param {TestContext} test */
  constructor(test) {
    this.folder = fs.mkdtempSync(path.join(os.tmpdir(), "shiftwork-"));
    /** @type {import("node:child_process").ChildProcess[]} */
    this.children = [];
    test.after(() => {
      this.children.forEach((child) => child.kill("SIGKILL"));
      fs.rmSync(this.folder, { recursive: true, maxRetries: 3 });
    });
  }

  /** @param {string} name */
  path(name) {
    return path.join(this.folder, name);
  }

  /** @param {string} name */
  read(name) {
    return fs.readFileSync(this.path(name), "utf8");
  }

  /** @param {string} name @param {string} text */
  write(name, text) {
    fs.writeFileSync(this.path(name), text);
  }

  /**
   * @param {string} program @param {...string} args
   * @returns {Promise<{status: unknown, stdout: string, stderr: string}>}
   */
  run(program, ...args) {
    return new Promise((resolve) => {
      execFile(program, args, { cwd: this.folder, timeout: 120_000 }, (error, stdout, stderr) =>
        resolve({ status: error ? (error.code ?? error.signal) : 0, stdout, stderr }),
      );
    });
  }

  /** Runs a command that must succeed. @param {string} program @param {...string} args */
  async json(program, ...args) {
    const { status, stdout, stderr } = await this.run(program, "--json", ...args);
    assert.equal(status, 0, `${args.join(" ")}: ${stdout}${stderr}`);
    return JSON.parse(stdout);
  }

  /** Starts a server, and waits until it says where it listens. @param {string} program @param {...string} args */
  async start(program, ...args) {
    const child = spawn(program, args, { cwd: this.folder, stdio: ["ignore", "ignore", "pipe"] });
    const closed = once(child, "close");
    this.children.push(child);
    let log = "";
    child.stderr.on("data", (text) => (log += text));
    const address = await until(`${args[0]} to listen`, () => {
      assert.equal(child.exitCode, null, log);
      return log.match(/listening on (\S+)\n/)?.[1];
    });
    const stop = async () => {
      child.kill("SIGTERM");
      assert.deepEqual(await closed, [0, null], log);
    };
    return { address, stop };
  }

  /** Both programs meet the same simulator. @param {string} protocol @param {...string} flags */
  async gateway(protocol, ...flags) {
    return (await this.start(RELEASED, "simulate", protocol, "--listen", "127.0.0.1:0", ...flags)).address;
  }

  /** @param {string} program */
  async serve(program) {
    const { address, stop } = await this.start(program, "serve");
    return { api: new Api(address), stop };
  }
}

export class Api {
  /** @param {string} url @param {string} [key] */
  constructor(url, key) {
    this.url = url;
    this.key = key;
  }

  /** @param {string} key */
  withKey(key) {
    return new Api(this.url, key);
  }

  /** A GET, or a POST of `body`. @param {string} route @param {object} [body] */
  async request(route, body) {
    const headers = { "content-type": "application/json", ...(this.key && { authorization: `Bearer ${this.key}` }) };
    const response = await fetch(this.url + route, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
    const text = await response.text();
    const isJson = response.headers.get("content-type")?.includes("json");
    return { status: response.status, body: isJson ? JSON.parse(text) : text };
  }

  /** The same, for one that must succeed. @param {string} route @param {object} [body] */
  async call(route, body) {
    const answer = await this.request(route, body);
    assert.ok(answer.status < 300, `${route}: ${JSON.stringify(answer)}`);
    return answer.body;
  }

  /** @param {string} id @param {string} status */
  untilStatus(id, status) {
    const read = () => this.call(`/v1/messages/${id}`);
    const reached = until(`message ${id} to be ${status}`, () => read().then((it) => it.status === status && it));
    return reached.catch(async (error) => assert.fail(`${error.message}: ${JSON.stringify(await read())}`));
  }

  /** @param {object} message @param {string} status */
  async sendUntil(message, status) {
    return this.untilStatus((await this.call("/v1/messages", message)).id, status);
  }
}

/**
 * @template T
 * @param {string} what @param {() => T | false | undefined | Promise<T | false | undefined>} probe
 * @returns {Promise<T>}
 */
export async function until(what, probe) {
  for (const deadline = Date.now() + 60_000; Date.now() < deadline; await sleep(50)) {
    const found = await probe();
    if (found) return found;
  }
  return assert.fail(`waited in vain for ${what}`);
}

/** Listens on loopback until the test ends. @param {TestContext} test @param {import("node:net").Server} server */
export async function listen(test, server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(() => void server.close());
  return `127.0.0.1:${/** @type {import("node:net").AddressInfo} */ (server.address()).port}`;
}

/** Takes webhook events, or refuses them while `isUp` is false. @param {TestContext} test */
export async function receiver(test) {
  const state = { url: "", isUp: true, events: /** @type {any[]} */ ([]) };
  const server = http.createServer(async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    if (state.isUp) state.events.push(JSON.parse(body.toString()));
    response.writeHead(state.isUp ? 204 : 500, { connection: "close" }).end();
  });
  state.url = `http://${await listen(test, server)}/sms`;
  return state;
}

/** @param {string} name @param {string} protocol @param {string} address @param {string} [more] */
export function gatewayTable(name, protocol, address, more = "") {
  return `
    [[gateway]]
    name = "${name}"
    protocol = "${protocol}"
    address = "${address}"
    account = "900001"
    password = "888888"
    ${more}
  `;
}

/** The rows of a query, by the database's own client. @param {string} database @param {string} query @returns {object[]} */
export function select(database, query) {
  const text = database.startsWith("postgres:")
    ? execFileSync("psql", ["-XAtc", `SELECT json_agg(it) FROM (${query}) it`, database])
    : execFileSync("sqlite3", ["-json", "-cmd", ".timeout 60000", database, query]);
  return JSON.parse(text.toString().trim() || "[]");
}

/** Objects may have gained fields. All else must be equal. @param {any} now @param {any} before */
export function assertKeeps(now, before) {
  /** @type {(now: any, before: any) => any} */
  const known = (now, before) => {
    if (!now || !before || typeof now !== "object" || typeof before !== "object") return now;
    if (Array.isArray(now)) return now.map((item, at) => known(item, before[at]));
    return Object.fromEntries(Object.keys(before).map((key) => [key, known(now[key], before[key])]));
  };
  assert.deepEqual(known(now, before), before);
}
