// One message: its text, its fields, its timeline, and retry or cancel.

import { action, ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, moment } from "./format.js";
import { explain, t, translate } from "./language.js";
import { get, post, segment, withQuery } from "./server.js";
import { CANCELABLE, STATUSES, UNSENT, statusBadge } from "./statuses.js";
import { timeline } from "./timeline.js";
import { badge, heading, item, notice } from "./widgets.js";

/**
 * @typedef {Record<"id" | "to" | "text" | "priority" | "created_at", string>
 *   & Record<"from" | "error" | "error_code" | "gateway" | "campaign" | "reference" | "key" | "send_at"
 *     | "expires_at" | "finished_at" | "account" | "waiting_for", string | null>
 *   & {status: import("./statuses.js").Status, parts: number, attempts: number, possible_duplicate: boolean,
 *     paused: boolean, flash: boolean}} Message
 */

/** @type {Record<string, string | undefined>} */
const WAITING_FOR = {
  time: t`Its time has not come.`,
  retry: t`It waits for its next attempt.`,
  hours: t`It waits for the sending hours.`,
  pause: t`It waits for a pause to end.`,
  gateway: t`No gateway that could take it is able to send.`,
  route: t`No gateway in the settings takes it.`,
  refusal: t`It was refused, and waits until it is known whether the gateway is at fault.`,
  evidence: t`It waits for a report that would show whether it arrived.`,
  operator: t`It waits for you to retry it or leave it.`,
};

/**
 * @param {string} id
 * @returns {Promise<import("./view.js").View>}
 */
export async function loadMessage(id) {
  const path = `v1/messages/${segment(id)}`;
  /** @type {[Message, {items: import("./timeline.js").Submission[]}]} */
  const [message, { items }] = await Promise.all([get(path), get(`${path}/parts`)]);
  const { status, error, error_code: code } = message;
  return () => [
    heading(t`Message ${message.id}`, {
      back: [t`Messages`, "#/messages"],
      badges: [
        statusBadge(status),
        message.paused && badge("warn", t`Paused`),
        message.possible_duplicate && badge("warn", t`Possible duplicate`),
      ],
      actions: actions(message, path),
    }),
    notice(STATUSES[status].tone, h("div", {},
      h("p", {}, message.paused ? t`It is paused until you run: shiftwork-sms resume ${message.id}` : STATUSES[status].meaning),
      !message.paused && message.waiting_for && h("p", {}, WAITING_FOR[message.waiting_for]),
      !message.text && UNSENT.includes(status) && h("p", {}, t`Its text was erased, so it cannot be sent again.`),
      error && h("p", {}, h("b", {}, t`Last error`, ": "), explain(error), code && !error.includes(code) && ` (${code})`))),
    h("div.pairs", {},
      item({ name: t`Text` },
        h("p.quote", { dir: "auto" }, message.text || h("span.muted", {}, t`Erased`)),
        facts(message)),
      item({ name: t`Timeline` }, timeline(message, items))),
  ];
}

/**
 * @param {Message} message
 * @param {string} path
 */
function actions({ id, status, text }, path) {
  const retry = () => post(`${path}/retry`).then(() => t`Message ${id} is queued again.`);
  const cancel = () => post(`${path}/cancel`).then(() => t`Message ${id} is canceled.`);
  return [
    text && [...UNSENT, "canceled"].includes(status) && action(t`Retry`, retry),
    text && status === "unknown" && ask(t`Retry`, () => ({
      title: t`Send message ${id} again?`,
      body: h("p", {}, t`The first copy may have arrived, so the recipient may get it twice.`),
      confirm: t`Send again`,
      act: retry,
    })),
    CANCELABLE.includes(status) && action(t`Cancel message`, cancel),
  ];
}

/** @param {Message} message */
function facts(message) {
  const link = (/** @type {string | null} */ value, /** @type {Record<string, string | null>} */ filter) =>
    value && h("a", { href: withQuery("#/messages", filter) }, value);
  const { to, campaign, account, reference } = message;
  /** @type {[string, import("./dom.js").Leaf][]} */
  const rows = [
    [t`To`, link(to, { to })],
    [t`From`, message.from],
    [t`Account`, account],
    [t`Priority`, translate(message.priority)],
    [t`Kind`, message.flash && t`Flash`],
    [t`Parts`, count(message.parts)],
    [t`Attempts`, count(message.attempts)],
    [t`Gateway`, message.gateway],
    [t`Campaign`, link(campaign, { campaign, account })],
    [t`Reference`, link(reference, { q: reference })],
    [t`Idempotency key`, message.key],
    [t`Send at`, message.send_at && moment(message.send_at)],
    [t`Expires`, message.expires_at && moment(message.expires_at)],
  ];
  return h("dl.facts", {}, rows.map(([label, value]) => value && [h("dt", {}, label), h("dd", {}, value)]));
}
