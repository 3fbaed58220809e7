// The released program fills a database by its own work. Today's must show the same, and finish the work.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import test from "node:test";

import {
  CURRENT, RELEASED, STATUSES, Site, WEBHOOK_SECRET,
  assertKeeps, gatewayTable, receiver, select, until, variable,
} from "./support.mjs";

const KEY = "shop-0123456789abcdef";
/** For each status, the simulator's flags that leave a message in it. Gateway `n` takes the numbers that begin with `n + 1`. */
const FAULTS = {
  delivered: ["--reply", "1"],
  undelivered: ["--undelivered", "1"],
  sent: ["--lost-reports", "1"],
  failed: ["--refuse", "1"],
  exhausted: ["--error", "1"],
  unknown: ["--silence", "1", "--lost-reports", "1"],
  queued: ["--refuse-logins"],
};

test("a database on SQLite opens whole and carries on", (t) => {
  const site = new Site(t);
  return upgrade(t, site, site.path("sms.db"));
});

test("a database on PostgreSQL opens whole and carries on", (t) => {
  const admin = variable("SHIFTWORK_TEST_POSTGRES");
  execFileSync("psql", ["-Xqc", "CREATE DATABASE released", admin]);
  return upgrade(t, new Site(t), admin.replace(/\w+$/, "released"));
});

/** @param {import("node:test").TestContext} t @param {Site} site @param {string} database */
async function upgrade(t, site, database) {
  const webhook = await receiver(t);
  const names = Object.keys(FAULTS);
  const number = (/** @type {string} */ gateway, n = 0) => `${names.indexOf(gateway) + 1}555000${n}`;
  const configure = (/** @type {string[]} */ addresses) => {
    const gateways = names.map((name, at) => {
      const timeout = name === "unknown" ? "2s" : "60s";
      return gatewayTable(name, "smpp", addresses[at], `prefixes = ["${at + 1}"]\nsender = "1069"\nresponse_timeout = "${timeout}"`);
    });
    site.write("shiftwork.toml", `
      database = "${database}"
      listen = "127.0.0.1:0"
      retry = { max_attempts = 1, unknown = "hold", unknown_after = "100ms" }
      api_key = [{ name = "shop", key = "${KEY}", scopes = ["admin"] }]
      webhook = { url = "${webhook.url}", secret = "${WEBHOOK_SECRET}", events = ["message.undelivered"] }
      ${gateways.join("")}
    `);
  };

  webhook.isUp = false;
  configure(await Promise.all(Object.values(FAULTS).map((flags) => site.gateway("smpp", ...flags))));
  const released = await site.serve(RELEASED);
  let api = released.api.withKey(KEY);
  /** @type {Record<string, string>} */
  const ids = {};
  for (const name of names) {
    ids[name] = (await api.sendUntil({ to: number(name), text: name, key: name, reference: `订单 ${name}` }, name)).id;
  }
  await until("the reply", async () => (await api.call("/v1/inbound")).items[0]);
  const long = await api.sendUntil({ to: number("queued", 1), text: "长".repeat(67) + "second part" }, "queued");
  const later = { to: number("queued", 2), text: "later", send_at: "2100-01-01T00:00:00Z" };
  await api.sendUntil(later, "scheduled");
  await api.call(`/v1/messages/${(await api.sendUntil(later, "scheduled")).id}/cancel`, {});
  await api.sendUntil({ to: number("queued", 3), text: "late", expires_at: new Date(Date.now() + 5000) }, "expired");
  await released.stop();

  site.write("sale.csv", `to,text\n${number("queued", 4)},sale\n${number("queued", 5)},opted out\n`);
  await site.json(RELEASED, "send", "--file", "sale.csv", "--no-wait");
  await site.json(RELEASED, "pause", "--campaign", "sale");
  await site.json(RELEASED, "optout", "add", number("queued", 5));
  const insert = `INSERT INTO sms_send (recipient, text) VALUES ('${number("queued", 6)}', 'row')`;
  execFileSync(...client(database, insert));

  const before = await snapshot(site, RELEASED, database);
  const seen = new Set(before.history.items.map((/** @type {any} */ it) => it.status));
  assert.deepEqual(STATUSES.split(",").filter((status) => !seen.has(status)), ["sending"]);
  assertKeeps(await snapshot(site, CURRENT, database), before);
  assert.equal((await site.run(RELEASED, "status")).status, 2, "the released program must refuse what it cannot read");

  const mended = await site.gateway("smpp", "--log", "accepted.jsonl");
  configure(names.map(() => mended));
  webhook.isUp = true;
  const current = await site.serve(CURRENT);
  api = current.api.withKey(KEY);
  assert.equal((await api.call("/v1/inbound")).items[0].from, number("delivered"));
  assert.equal((await api.call("/v1/messages", { to: number("sent"), text: "again", key: "sent" })).id, ids.sent);
  await Promise.all([ids.queued, long.id].map((id) => api.untilStatus(id, "delivered")));
  assert.equal((await api.call("/v1/campaigns/sale")).state, "paused");
  await api.call("/v1/campaigns/sale/resume", {});
  for (const id of [ids.failed, ids.exhausted, ids.unknown]) {
    await api.call(`/v1/messages/${id}/retry`, {});
    await api.untilStatus(id, "delivered");
  }
  assert.equal((await api.call(`/v1/messages/${ids.unknown}`)).possible_duplicate, true);
  await until("the campaign", async () => (await api.call("/v1/campaigns/sale")).state === "finished");
  await until("the row", async () => (await api.call(`/v1/messages?to=${number("queued", 6)}&status=delivered`)).items[0]);
  assert.equal((await until("the event that waited", () => webhook.events[0])).data.id, ids.undelivered);
  await current.stop();

  const texts = site.read("accepted.jsonl").trim().split("\n").map((line) => JSON.parse(line).text);
  assert.deepEqual(texts.sort(), ["exhausted", "failed", "queued", "row", "sale", "second part", "unknown", "长".repeat(67)]);
}

/** @param {string} database @param {string} statement @returns {[string, string[]]} */
function client(database, statement) {
  return database.startsWith("postgres:") ? ["psql", ["-Xqc", statement, database]] : ["sqlite3", [database, statement]];
}

/** All that is shown of a database while nothing runs. @param {Site} site @param {string} program @param {string} database */
async function snapshot(site, program, database) {
  return {
    status: await site.json(program, "status"),
    history: await site.json(program, "history", "--status", STATUSES),
    usage: await site.json(program, "usage"),
    optOuts: await site.json(program, "optout", "list"),
    sms_history: select(database, "SELECT * FROM sms_history ORDER BY id"),
    sms_parts: select(database, "SELECT * FROM sms_parts ORDER BY message_id, part"),
    sms_send: select(database, "SELECT * FROM sms_send"),
  };
}
