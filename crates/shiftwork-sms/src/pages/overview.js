// The service at a glance: what needs attention, the rate, the backlog and the counts.

import { chart } from "./chart.js";
import { action } from "./dialog.js";
import { h } from "./dom.js";
import { NONE, compact, count, rate } from "./format.js";
import { gatewayTable } from "./gateways.js";
import { t } from "./language.js";
import { follow, get, post } from "./server.js";
import { ACCEPTED, ALL, UNSENT, breakdown, sum } from "./statuses.js";
import { testSendButton } from "./test-send.js";
import { heading, notice, section, stat, stats } from "./widgets.js";

/**
 * @import { Counts, Status } from "./statuses.js"
 * @typedef {Counts & {time: number}} Point
 * @typedef {{counts: Counts, paused: boolean, dispatching: boolean}} Service
 */

/** Rates are averaged over this many samples, since commits come in bursts. */
const SMOOTHING = 3;

/** @type {() => Promise<{history: Point[]}>} */
const loadTraffic = follow("console/traffic");

/** @type {import("./view.js").Page} */
export const overviewPage = {
  path: "overview",
  label: t`Overview`,
  async load() {
    const [service, { history }, gateways] = await Promise.all([get("console/status"), loadTraffic(), get("console/gateways")]);
    const rates = ratesOf(history);
    return () => [
      heading(t`Overview`, { actions: [switchButton(service), testSendButton()] }),
      notices(service),
      h("div.card", {}, figures(service.counts, rates.at(-1)?.sent)),
      h("div.charts.cards", {},
        chart(t`Rate`, rates, rate, [
          { label: t`Sent`, colour: "blue", look: "area", read: (point) => point.sent },
          { label: t`Failed`, colour: "red", read: (point) => point.failed },
        ]),
        chart(t`Backlog`, history, compact, [
          { label: t`Waiting`, colour: "violet", look: "area", read: backlog },
          { label: t`Exhausted`, colour: "amber", read: (point) => point.exhausted },
        ])),
      section(t`Messages by status`, h("div.card", {}, breakdown(service.counts, ALL))),
      section(t`Gateways`, gatewayTable(gateways.items)),
    ];
  },
};

/** @param {Counts} counts */
function backlog(counts) {
  return counts.queued + counts.sending;
}

/** @param {Point[]} history */
function ratesOf(history) {
  return history.slice(1).map((point, index) => {
    const before = history[Math.max(0, index + 1 - SMOOTHING)];
    const seconds = (point.time - before.time) / 1000;
    // Counts also fall, when messages are retried or pass their retention.
    const growth = (/** @type {Status[]} */ statuses) => Math.max(0, sum(point, statuses) - sum(before, statuses)) / seconds;
    return { time: point.time, sent: growth(ACCEPTED), failed: growth(["failed", "expired"]) };
  });
}

/**
 * @param {Counts} counts
 * @param {number | undefined} sentRate
 */
function figures(counts, sentRate) {
  const reported = counts.delivered + counts.undelivered;
  const unsent = sum(counts, UNSENT);
  return stats(
    stat(t`Rate`, rate(sentRate), { note: t`Messages sent` }),
    stat(t`Backlog`, count(backlog(counts)), { note: t`${count(counts.scheduled)} more scheduled` }),
    stat(t`Sent`, count(sum(counts, ACCEPTED)), { note: t`Of ${count(sum(counts, ALL))} stored` }),
    stat(t`Delivered`, reported > 0 ? `${Math.floor((1000 * counts.delivered) / reported) / 10}%` : NONE, {
      note: t`Of ${count(reported)} reported`,
    }),
    stat(t`Not sent`, count(unsent), {
      note: h("a", { href: `#/messages?status=${UNSENT}` }, t`Failed, expired or exhausted`),
    }));
}

/** @param {Service} service */
function notices({ counts, dispatching }) {
  return [
    !dispatching && notice("neutral", t`Another process is sending from this database. This one takes over when that stops.`),
    sum(counts, ALL) === 0 && notice("busy", t`No messages yet. Send a test, or post one to /v1/messages.`),
  ];
}

/** @param {Service} service */
function switchButton({ paused }) {
  return paused
    ? action(t`Resume sending`, () => post("console/resume").then(() => t`Sending has resumed.`))
    : action(t`Pause sending`, () => post("console/pause").then(() => t`Sending is paused.`));
}
