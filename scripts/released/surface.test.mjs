// Lists what programs can use of each version, a fact to a line. None of the released lines may be missing.

import assert from "node:assert/strict";
import test from "node:test";

import { CURRENT, RELEASED, Site, WEBHOOK_SECRET, gatewayTable, receiver, select, until } from "./support.mjs";

/** @typedef {import("node:test").TestContext} TestContext */

/** @param {string} name @param {(site: Site, program: string, t: TestContext) => AsyncIterable<string>} list */
function keeps(name, list) {
  test(`the released ${name} are all there`, async (t) => {
    const [released, current] = [new Set(), new Set()];
    for await (const line of list(new Site(t), RELEASED, t)) released.add(line);
    for await (const line of list(new Site(t), CURRENT, t)) current.add(line);
    assert.notEqual(released.size, 0);
    assert.deepEqual([...released].filter((line) => !current.has(line)), []);
    t.diagnostic(`${released.size} lines then, and ${current.size} now`);
  });
}

keeps("commands and flags", (site, program) => flags(site, program, []));

/** @param {Site} site @param {string} program @param {string[]} command @returns {AsyncIterable<string>} */
async function* flags(site, program, command) {
  const { stdout } = await site.run(program, ...command, "-h");
  // An entry's words may go on in lines that are indented further.
  for (const entry of stdout.replace(/\n {8,}/g, "  ").split("\n")) {
    const [, short, flag, value] = entry.match(/^ +(?:(-\w), )?(--[\w-]+|[<[][A-Z_]+[>\]])( \[?<)?/) ?? [];
    if (!flag) continue;
    const name = [...command, flag].join(" ");
    yield `${name} ${value ? "takes a value" : "stands alone"}`;
    if (short) yield `${name} is also ${short}`;
    for (const [, kind, words] of entry.matchAll(/\[(default|possible values): ([^\]]+)\]/g)) {
      yield* words.split(", ").map((word) => `${name} ${kind}: ${word}`);
    }
  }
  for (const [, name] of stdout.match(/^Commands:\n(?: .*\n)+/m)?.[0].matchAll(/^ {2}(\S+)/gm) ?? []) {
    if (name !== "help") yield* flags(site, program, [...command, name]);
  }
}

keeps("routes and fields", async function* (site, program) {
  site.write("shiftwork.toml", 'listen = "127.0.0.1:0"');
  const { paths, components } = await (await site.serve(program)).api.call("/openapi.json");

  /**
   * Goes by a field's place, since a schema may be renamed. A request must not need more than it did, and an
   * answer must not give less.
   * @param {string} at @param {any} schema @param {boolean} isRequest @returns {Iterable<string>}
   */
  function* fields(at, schema, isRequest) {
    if (schema.$ref) schema = components.schemas[schema.$ref.split("/").pop()];
    const types = [schema.type ?? []].flat();
    yield* (isRequest ? types : [types.join(" or ")]).map((type) => `${at} is ${type}`);
    for (const value of schema.enum ?? []) yield `${at} may be ${value}`;
    for (const it of schema.oneOf ?? schema.allOf ?? []) yield* fields(at, it, isRequest);
    if (schema.items) yield* fields(`${at}[]`, schema.items, isRequest);
    if (isRequest && schema.properties) yield `${at} needs ${(schema.required ?? []).toSorted()}`;
    if (!isRequest) yield* (schema.required ?? []).map((/** @type {string} */ name) => `${at} always has ${name}`);
    for (const [name, it] of Object.entries(schema.properties ?? {})) yield* fields(`${at}.${name}`, it, isRequest);
  }

  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, { parameters = [], requestBody, responses }] of Object.entries(methods)) {
      const route = `${method} ${path}`;
      yield `${route} needs ${parameters.flatMap((/** @type {any} */ it) => (it.required ? it.name : []))}`;
      for (const it of parameters) yield* fields(`${route} ${it.in} ${it.name}`, it.schema, true);
      for (const [name, body] of Object.entries({ request: requestBody ?? {}, ...responses })) {
        yield `${route} ${name}`;
        for (const [type, { schema }] of Object.entries(body.content ?? {})) {
          yield* fields(`${route} ${name} ${type}`, schema ?? {}, name === "request");
        }
      }
    }
  }
});

/** A service that has delivered a message and had a reply. @param {Site} site @param {string} program @param {string} [more] */
async function inUse(site, program, more = "") {
  const gateway = gatewayTable("main", "smpp", await site.gateway("smpp", "--reply", "1"), 'sender = "10690001"');
  site.write("shiftwork.toml", `listen = "127.0.0.1:0"\n${gateway}${more}`);
  const { api } = await site.serve(program);
  await api.sendUntil({ to: "8613800000001", text: "Hello", campaign: "spring" }, "delivered");
  await until("the reply", async () => (await api.call("/v1/inbound")).items[0]);
  return api;
}

keeps("metrics", async function* (site, program) {
  const api = await inUse(site, program);
  for (const line of (await api.call("/metrics")).split("\n")) {
    if (line.startsWith("# TYPE")) yield line;
    // Pools and timers are named after the service's inner parts, which may change.
    else if (/^\w/.test(line)) yield line.replace(/ \S+$/, "").replace(/\b(pool|timer|queue)="[^"]*"/g, "$1");
  }
  yield* shape("/metrics.json", await api.call("/metrics.json"));
});

keeps("outputs, exit statuses, events and columns", async function* (site, program, t) {
  const { url, events } = await receiver(t);
  await inUse(site, program, `[webhook]\nurl = "${url}"\nsecret = "${WEBHOOK_SECRET}"`);
  for (const type of ["message.delivered", "inbound.received"]) {
    yield* shape(type, await until(type, () => events.find((event) => event.type === type)));
  }

  site.write("list.csv", "to,text\n8613800000002,Hello\n");
  for (const command of [
    "check",
    "send --to 8613800000003 --text Hello --no-wait --send-at 2100-01-01T00:00:00Z",
    "send --file list.csv --dry-run",
    "send --file list.csv",
    "send --to nobody --text Hello",
    "pause --gateway main",
    "status",
    "status 1",
    "resume --gateway main",
    "cancel 1",
    "cancel 2",
    "retry --campaign spring",
    "history --campaign spring",
    "usage",
    "optout add 8613800000004",
    "optout import list.csv",
    "optout remove 8613800000002",
    "optout list",
  ]) {
    const { status, stdout } = await site.run(program, "--json", ...command.split(" "));
    yield `${command} exits with ${status}`;
    if (stdout) yield* shape(command, JSON.parse(stdout));
  }
  for (const command of ["history", "usage", "optout list"]) {
    const { stdout } = await site.run(program, ...command.split(" "), "--format", "csv");
    yield* stdout.split(/\r?\n/)[0].split(",").map((name, at) => `${command}: column ${at} is ${name}`);
  }
  for (const table of ["sms_send", "sms_history", "sms_parts"]) {
    const columns = select(site.path("shiftwork.db"), `SELECT cid, name, "notnull" FROM pragma_table_info('${table}')`);
    yield* columns.map((column) => `${table}: ${JSON.stringify(column)}`);
  }
});

/** @param {string} at @param {unknown} value @returns {Iterable<string>} */
function* shape(at, value) {
  yield at;
  if (value === null) return;
  if (typeof value !== "object") yield `${at} is a ${typeof value}`;
  else for (const [key, it] of Object.entries(value)) yield* shape(Array.isArray(value) ? `${at}[]` : `${at}.${key}`, it);
}
