// The service at a glance: what needs attention, the rate, the backlog and the counts.

import { chart } from "./chart.js";
import { action } from "./dialog.js";
import { h } from "./dom.js";
import { NONE, compact, count, rate } from "./format.js";
import { gatewayTable } from "./gateways.js";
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
  label: "Overview",
  async load() {
    const [service, { history }, gateways] = await Promise.all([get("console/status"), loadTraffic(), get("console/gateways")]);
    const rates = ratesOf(history);
    return () => [
      heading("Overview", { actions: [!service.paused && pauseButton(), testSendButton()] }),
      notices(service),
      h("div.card", {}, figures(service.counts, rates.at(-1)?.sent)),
      h("div.charts.cards", {},
        chart("Rate", rates, rate, [
          { label: "Sent", colour: "blue", look: "area", read: (point) => point.sent },
          { label: "Failed", colour: "red", read: (point) => point.failed },
        ]),
        chart("Backlog", history, compact, [
          { label: "Waiting", colour: "violet", look: "area", read: backlog },
          { label: "Exhausted", colour: "amber", read: (point) => point.exhausted },
        ])),
      section("Messages by status", h("div.card", {}, breakdown(service.counts, ALL))),
      section("Gateways", gatewayTable(gateways.items)),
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
    stat("Rate", rate(sentRate), { note: "Messages sent" }),
    stat("Backlog", count(backlog(counts)), { note: `${count(counts.scheduled)} more scheduled` }),
    stat("Sent", count(sum(counts, ACCEPTED)), { note: `Of ${count(sum(counts, ALL))} stored` }),
    stat("Delivered", reported > 0 ? `${Math.floor((1000 * counts.delivered) / reported) / 10}%` : NONE, {
      note: `Of ${count(reported)} reported`,
    }),
    stat("Not sent", count(unsent), {
      note: h("a", { href: `#/messages?status=${UNSENT}` }, "Failed, expired or exhausted"),
    }));
}

/** @param {Service} service */
function notices({ counts, paused, dispatching }) {
  const resume = action("Resume sending", () => post("console/resume").then(() => "Sending has resumed."));
  return [
    paused && notice("warn", "The service is paused. It stores messages and sends none.", resume),
    !dispatching && notice("neutral", "Another process is sending from this database. This one takes over when that stops."),
    sum(counts, ALL) === 0 && notice("busy", "No messages yet. Send a test, or post one to /v1/messages."),
  ];
}

function pauseButton() {
  return action("Pause sending", () => post("console/pause").then(() => "Sending is paused."));
}
