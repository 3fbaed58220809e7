// One message: its text, its fields, its timeline, and retry or cancel.

import { action, ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, moment } from "./format.js";
import { get, post, segment, withQuery } from "./server.js";
import { STATUSES, UNSENT, statusBadge } from "./statuses.js";
import { timeline } from "./timeline.js";
import { badge, heading, item, notice } from "./widgets.js";

/**
 * @typedef {Record<"id" | "to" | "text" | "priority" | "created_at", string>
 *   & Record<"from" | "error" | "error_code" | "gateway" | "campaign" | "reference" | "key" | "send_at"
 *     | "expires_at" | "finished_at", string | null>
 *   & {status: import("./statuses.js").Status, parts: number, attempts: number, possible_duplicate: boolean,
 *     paused: boolean, flash: boolean}} Message
 */

/**
 * @param {string} id
 * @returns {Promise<import("./view.js").View>}
 */
export async function loadMessage(id) {
  const path = `v1/messages/${segment(id)}`;
  /** @type {[Message, {items: import("./timeline.js").Submission[]}]} */
  const [message, { items }] = await Promise.all([get(path), get(`console/messages/${segment(id)}/timeline`)]);
  const { status, error, error_code: code } = message;
  return () => [
    heading(`Message ${message.id}`, {
      back: ["Messages", "#/messages"],
      badges: [
        statusBadge(status),
        message.paused && badge("warn", "Paused"),
        message.possible_duplicate && badge("warn", "Possible duplicate"),
      ],
      actions: actions(message, path),
    }),
    notice(STATUSES[status].tone, h("div", {},
      h("p", {}, message.paused ? `It is paused until you run: shiftwork-sms resume ${message.id}` : STATUSES[status].meaning),
      error && h("p", {}, h("b", {}, "Last error: "), error, code && !error.includes(code) && ` (${code})`))),
    h("div.pairs", {},
      item({ name: "Text" },
        h("p.quote", { dir: "auto" }, message.text || h("span.muted", {}, "Erased")),
        facts(message)),
      item({ name: "Timeline" }, timeline(message, items))),
  ];
}

/**
 * @param {Message} message
 * @param {string} path
 */
function actions({ id, status }, path) {
  const retry = () => post(`${path}/retry`).then(() => `Message ${id} is queued again.`);
  const cancel = () => post(`${path}/cancel`).then(() => `Message ${id} is canceled.`);
  return [
    [...UNSENT, "canceled"].includes(status) && action("Retry", retry),
    status === "unknown" && ask("Retry", () => ({
      title: `Send message ${id} again?`,
      body: h("p", {}, "The first copy may have arrived, so the recipient may get it twice."),
      confirm: "Send again",
      act: retry,
    })),
    ["scheduled", "queued", "exhausted"].includes(status) && action("Cancel message", cancel),
  ];
}

/** @param {Message} message */
function facts(message) {
  const link = (/** @type {string} */ filter, /** @type {string | null} */ value) =>
    value && h("a", { href: withQuery("#/messages", { [filter]: value }) }, value);
  const rows = Object.entries({
    To: link("q", message.to),
    From: message.from,
    Priority: message.priority,
    Kind: message.flash ? "Flash" : null,
    Parts: count(message.parts),
    Attempts: count(message.attempts),
    Gateway: message.gateway,
    Campaign: link("campaign", message.campaign),
    Reference: link("q", message.reference),
    Key: message.key,
    "Send at": message.send_at && moment(message.send_at),
    Expires: message.expires_at && moment(message.expires_at),
  });
  return h("dl.facts", {}, rows.map(([label, value]) => value && [h("dt", {}, label), h("dd", {}, value)]));
}
