// Both programs get one settings file and the same requests. They must answer alike, and write the same to the gateways.

import assert from "node:assert/strict";
import net from "node:net";
import test from "node:test";

import { CURRENT, RELEASED, Site, WEBHOOK_SECRET, assertKeeps, gatewayTable, listen, receiver, until } from "./support.mjs";

/**
 * @typedef {import("node:test").TestContext} TestContext
 * @typedef {{cmpp: string, smpp: string, webhook: string}} Addresses
 */

const KEY = "shop-0123456789abcdef";
Object.assign(process.env, { SHOP_KEY: KEY, WEBHOOK_SECRET });

const REQUESTS = [
  { to: "13800138000", text: "Your code is 4711", priority: "urgent", key: "first" },
  { to: "13800138000", text: "Another text under a known key", key: "first" },
  { to: "+86 138 0013 8001", text: "长".repeat(100), from: "1069000188" },
  { to: "8613800138002", text: "Sale", priority: "bulk", campaign: "spring" },
  { to: "+447911123456", text: "Grüße {€} ".repeat(20), expires_at: "2100-01-01 09:00" },
  { to: "+12025550123", text: "Hello ".repeat(30), from: "Shop", expires_at: "2100-01-01T00:00:00Z" },
  { to: "13800138003", text: "Later", send_at: "2100-01-01 09:00" },
  { to: "123", text: "Too short" },
  ...Array(6).fill({ to: "13800138004", text: "Again", priority: "urgent" }),
];

meansTheSame("the file that `init` wrote", (site, at) => written(site, at));

meansTheSame("that file with every comment taken out", async (site, at) => {
  // Whatever the time of the run, bulk messages must find the hours open.
  const hour = (/** @type {number} */ from) => String((new Date().getUTCHours() + 8 + from) % 24).padStart(2, "0");
  const file = (await written(site, at)).replace(/^# (?=\[|[\w.]+ = )/gm, "");
  return file.replace("08:00-21:00", `${hour(23)}:00-${hour(2)}:00`);
});

meansTheSame("a file with only what is required", async (_, at) => `
  listen = "127.0.0.1:0"
  ${gatewayTable("main", "smpp", at.smpp)}
`);

// The two SMPP gateways have different accounts, or the simulator could give one the reports of the other.
meansTheSame("a file with the manual's other keys", async (_, at) => `
  listen = "127.0.0.1:0"
  region = "CN"
  timezone = "Europe/Berlin"
  priority.urgent = { expiry = "5m", erase_text = true }
  priority.normal = { expiry = "1d", footer = "Bye", unknown = "hold" }
  webhook = { url = "${at.webhook}", secret = "${WEBHOOK_SECRET}", events = ["message.delivered"], timeout = "20s" }
  ${gatewayTable("china", "cmpp3", at.cmpp, `
    prefixes = ["86"]
    priorities = ["urgent", "normal"]
    sender = "10690001"
    national_numbers = false
    alphabet = "ucs2"
    reserved_first = 8
    reserved_last = 4
    pause_after_refusals = 0
    settle_by_recipient = false
    response_timeout = "90s"
    heartbeat = "1m"
    reconnect = "2s"
    retry_codes = [0x45]
    throttle_codes = [0x46]
    cmpp = { service_id = "S", sp_id = "900002", fee_user_type = 1, fee_type = "02", fee_code = "000010", level = 3, pad_account = false, verify_gateway = false }
  `)}
  ${gatewayTable("bulk", "cmpp2", at.cmpp, 'prefixes = ["86"]\npriorities = ["bulk"]\ncmpp.version = 0x21')}
  ${gatewayTable("britain", "smpp", at.smpp, `
    prefixes = ["44"]
    sender = "60123"
    alphabet = "gsm-packed"
    send_expiry = true
    smpp = { system_type = "VMA", service_type = "CMT", bind = "separate", concatenation = "udh16", receipt_ids = "same", tls = false }
  `)}
  ${gatewayTable("world", "smpp", at.smpp, `
    alphabet = "latin1"
    smpp = { source_ton = 2, source_npi = 8, dest_ton = 0, dest_npi = 9, data_coding = 0, concatenation = "sar" }
  `).replace("900001", "another")}
`);

/** What the released `init` writes, pointed at this test's servers. @param {Site} site @param {Addresses} at */
async function written(site, at) {
  await site.json(RELEASED, "init");
  return site.read("shiftwork.toml")
    .replace("127.0.0.1:8080", "127.0.0.1:0")
    .replaceAll("127.0.0.1:7890", at.cmpp)
    .replace("http://127.0.0.1:9000/sms", at.webhook);
}

/** @param {string} name @param {(site: Site, at: Addresses) => Promise<string>} settings */
function meansTheSame(name, settings) {
  test(`${name} means the same`, async (t) => {
    const before = await observe(t, RELEASED, settings);
    assert.notEqual(before.frames.length, 0);
    assertKeeps(await observe(t, CURRENT, settings), before);
    t.diagnostic(`${before.answers.length} answers, ${before.frames.length} frames, ${before.events.length} events`);
  });
}

/** @param {TestContext} t @param {string} program @param {(site: Site, at: Addresses) => Promise<string>} settings */
async function observe(t, program, settings) {
  const [site, webhook] = [new Site(t), await receiver(t)];
  /** @type {string[]} */
  const frames = [];
  const tapped = async (/** @type {"cmpp" | "smpp"} */ protocol) =>
    tap(t, await site.gateway(protocol), (frame) => frames.push(...lasting(protocol, frame)));
  const file = await settings(site, { cmpp: await tapped("cmpp"), smpp: await tapped("smpp"), webhook: webhook.url });
  site.write("shiftwork.toml", file);
  const { ok } = await site.json(program, "check");

  const server = await site.serve(program);
  const api = server.api.withKey(KEY);
  /** @type {unknown[]} */
  const answers = [(await server.api.request("/v1/messages")).status];
  for (const route of ["/v1/messages", "/v1/inbound", "/v1/campaigns", "/metrics"]) answers.push((await api.request(route)).status);
  /** Ids have gaps that differ from run to run, so a message goes by its place. @type {string[]} */
  const ids = [];
  const place = (/** @type {string} */ id) => (ids.includes(id) ? ids.indexOf(id) : ids.push(id) - 1);
  for (const request of REQUESTS) {
    const { status, body } = await api.request("/v1/messages", request);
    if (status === 202) {
      const message = body.status === "scheduled" ? body : await api.untilStatus(body.id, "delivered");
      answers.push({ ...timeless(message), id: place(message.id) });
    } else {
      answers.push({ status, field: body.field });
    }
  }
  const events = () => webhook.events.map(({ type, data }) => `${type} ${place(data.id)}`);
  if (/^ *\[?webhook/m.test(file)) {
    const { length } = (await api.call("/v1/messages?status=delivered")).items;
    await until("the events", () => events().filter((it) => it.startsWith("message.delivered")).length === length);
  }
  await server.stop();
  return { ok, answers, frames: frames.sort(), events: events().filter((it) => !it.startsWith("message.sent")).sort() };
}

/** A message without the times of this run. @param {any} message */
function timeless({ created_at, updated_at, sent_at, finished_at, expires_at, ...rest }) {
  const lifetime = Math.round((Date.parse(expires_at) - Date.parse(created_at)) / 60_000);
  return {
    ...rest,
    // docs/upgrading.md: with a region, a number from abroad is now shown with its +.
    to: rest.to.replace(/^\+(?!86)/, ""),
    has: [updated_at, sent_at, finished_at].map(Boolean),
    expires: expires_at.startsWith("2100") ? expires_at : lifetime,
  };
}

/** Stands before a gateway, and shows each frame that goes to it. @param {TestContext} t @param {string} address @param {(frame: Buffer) => void} onFrame */
function tap(t, address, onFrame) {
  return listen(t, net.createServer((client) => {
    const gateway = net.connect(Number(address.split(":")[1]), "127.0.0.1");
    client.on("error", () => gateway.destroy()).pipe(gateway);
    gateway.on("error", () => client.destroy()).pipe(client);
    let rest = Buffer.alloc(0);
    client.on("data", (bytes) => {
      for (rest = Buffer.concat([rest, bytes]); rest.length >= 4 && rest.length >= rest.readUInt32BE(); rest = rest.subarray(rest.readUInt32BE())) {
        onFrame(rest.subarray(0, rest.readUInt32BE()));
      }
    });
  }));
}

/** A login or a submission, without what differs from run to run. @param {"cmpp" | "smpp"} protocol @param {Buffer} frame */
function lasting(protocol, frame) {
  const command = frame.readUInt32BE(4);
  // The header ends in a sequence number, and each of the three ways to join parts has a reference.
  const hex = frame.subarray(protocol === "cmpp" ? 12 : 16).toString("hex");
  const body = hex.replace(/(?<=^(?:..)*)(?:(050003)..|(060804|020c0002)....)/, "$1$2(reference)");
  // The rest of CMPP's login is the time, and a digest of it.
  if (protocol === "cmpp" && command === 1) return [`cmpp login ${body.slice(0, 12)} ${body.slice(44, 46)}`];
  return [1, 2, 4, 9].includes(command) && body ? [`${protocol} ${command} ${body}`] : [];
}
