// What each message status means, and how it is shown.

import { caller } from "./caller.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { t, translate } from "./language.js";
import { withQuery } from "./server.js";
import { badge, meter } from "./widgets.js";

/**
 * @typedef {"delivered" | "sent" | "undelivered" | "failed" | "expired" | "unknown" | "exhausted"
 *   | "canceled" | "sending" | "queued" | "scheduled"} Status
 * @typedef {Record<Status, number>} Counts
 * @typedef {object} Look
 * @property {string} label
 * @property {import("./widgets.js").Tone} tone
 * @property {import("./chart.js").Colour} colour
 * @property {string} meaning
 */

/** @type {Record<Status, Look>} Those that have gone furthest come first, so a bar fills from the left. */
export const STATUSES = {
  delivered: { label: t`Delivered`, tone: "good", colour: "teal", meaning: t`Every part was reported delivered.` },
  sent: { label: t`Sent`, tone: "busy", colour: "blue", meaning: t`The gateway accepted every part.` },
  undelivered: { label: t`Undelivered`, tone: "bad", colour: "red", meaning: t`Some part was reported lost.` },
  failed: { label: t`Failed`, tone: "bad", colour: "red", meaning: t`It will not be sent unless you retry it.` },
  expired: { label: t`Expired`, tone: "bad", colour: "red", meaning: t`Its time ran out before it could be sent.` },
  unknown: {
    label: t`Unknown`, tone: "warn", colour: "amber",
    meaning: t`A part was written and no answer came, so it may have arrived.`,
  },
  exhausted: {
    label: t`Exhausted`, tone: "warn", colour: "amber",
    meaning: t`It is out of attempts, and gets a new round later.`,
  },
  canceled: { label: t`Canceled`, tone: "neutral", colour: "violet", meaning: t`It was withdrawn before it was sent.` },
  sending: { label: t`Sending`, tone: "neutral", colour: "grey", meaning: t`It is being handed to a gateway.` },
  queued: { label: t`Queued`, tone: "neutral", colour: "grey", meaning: t`It waits for a sender, or for its next attempt.` },
  scheduled: { label: t`Scheduled`, tone: "neutral", colour: "grey", meaning: t`It waits for its time.` },
};

export const ALL = /** @type {Status[]} */ (Object.keys(STATUSES));
/** @type {Status[]} */
export const ACCEPTED = ["sent", "delivered", "undelivered"];
/** @type {Status[]} */
export const WAITING = ["scheduled", "queued", "sending"];
/** @type {Status[]} */
export const CANCELABLE = ["scheduled", "queued", "exhausted"];
/** @type {Status[]} Those that can be retried with no risk of a repeat. */
export const UNSENT = ["failed", "expired", "exhausted"];

/**
 * @param {Counts} counts
 * @param {Status[]} statuses
 */
export function sum(counts, statuses) {
  return statuses.reduce((total, status) => total + counts[status], 0);
}

/** @param {Status} status */
export function statusBadge(status) {
  return badge(STATUSES[status].tone, translate(status));
}

/**
 * A bar of the counts, and under it a link to the messages with each of `listed`.
 * @param {Counts} counts
 * @param {Status[]} listed
 * @param {Record<string, string | null>} filter What else the links narrow the messages by.
 */
export function breakdown(counts, listed, filter = {}) {
  /** @type {(status: Status) => [import("./chart.js").Colour, number]} */
  const share = (status) => [STATUSES[status].colour, counts[status]];
  return h("div", {},
    meter(sum(counts, ALL), ...ALL.map(share)),
    h("ul.tally", {}, listed.map((status) => {
      const { label, colour, meaning } = STATUSES[status];
      const link = { href: caller.admin && withQuery("#/messages", { status, ...filter }), title: meaning };
      return h("li", { "data-key": status },
        h(`${caller.admin ? "a" : "span"}.${colour}.${counts[status] > 0 ? "some" : "zero"}`, link, label, h("b", {}, count(counts[status]))));
    })));
}
