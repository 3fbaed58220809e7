// Campaigns with their progress, and what can be done to each.

import { caller } from "./caller.js";
import { action, ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, moment, plural } from "./format.js";
import { language, t, translate } from "./language.js";
import { heldNote, pager, steadier } from "./paging.js";
import { ZONE, sendTime, timeField } from "./send-time.js";
import { Failure, get, post, request, segment, withQuery } from "./server.js";
import { ALL, CANCELABLE, UNSENT, WAITING, breakdown, sum } from "./statuses.js";
import { badge, empty, heading, item } from "./widgets.js";

/**
 * @typedef {"importing" | "running" | "paused" | "canceled" | "finished"} State
 * @typedef {import("./statuses.js").Counts} Counts
 * @typedef {{name: string, account: string | null, state: State, created_at: string, send_at: string | null,
 *   total: number, counts: Counts}} Campaign
 * @typedef {Record<"changed" | "too_late" | "over_quota", number>} Tally
 */

const PAGE = 20;

/** @type {Record<State, import("./widgets.js").Tone>} */
const TONES = { importing: "neutral", running: "busy", paused: "warn", canceled: "neutral", finished: "good" };

const steady = steadier(keyOf, (campaigns) => Promise.all(campaigns.map((campaign) =>
  get(pathOf("v1", campaign)).catch((error) => (error instanceof Failure && error.status === 404 ? campaign : Promise.reject(error))))));

/** @type {import("./view.js").Page} */
export const campaignsPage = {
  path: "campaigns",
  label: t`Campaigns`,
  async load(route) {
    const listing = await steady(route, await get("v1/campaigns", { limit: PAGE, cursor: route.query.get("cursor") }));
    return () => [
      heading(t`Campaigns`, { actions: h("a.button", { href: "#/new-campaign" }, t`New campaign`) }),
      listing.items.length > 0
        ? h("div.stack.rows", {}, listing.items.map(card))
        : empty(t`No campaigns yet`, t`Each file that you send is a campaign. So are messages posted with the same campaign name.`),
      pager("campaigns", route.query, listing.next),
      heldNote(listing),
    ];
  },
};

/** @param {Campaign} campaign */
function keyOf({ name, account }) {
  return JSON.stringify([account, name]);
}

/**
 * @param {"v1" | "console"} root
 * @param {Campaign} campaign
 * @param {Record<string, string>} query
 */
function pathOf(root, { name, account }, verb = "", query = {}) {
  return withQuery(`${root}/campaigns/${segment(name)}${verb && `/${verb}`}`, { account, ...query });
}

/** @param {Campaign} campaign */
function card(campaign) {
  const { name, account, state, send_at: sendAt, total, counts } = campaign;
  const badges = [
    sendAt && state === "running" ? badge("neutral", t`scheduled`) : badge(TONES[state], translate(state)),
    caller.admin && account && h("span.muted", {}, account),
  ];
  const when = sendAt ? t`Scheduled for ${moment(sendAt)}` : t`Created ${moment(campaign.created_at)}`;
  const done = total - sum(counts, WAITING);
  const filter = { campaign: name, account };
  const link = caller.admin && withQuery("#/messages", filter);
  return item({ name, key: keyOf(campaign), link, badges, actions: actions(campaign) },
    h("p.muted", {}, t`${count(done)} of ${plural(total, "message")} dealt with`, ` · ${when}`),
    breakdown(counts, ALL.filter((status) => counts[status] > 0), filter));
}

/** @param {Campaign} campaign */
function actions(campaign) {
  const { name, state, counts } = campaign;
  const change = (/** @type {string} */ verb, /** @type {string} */ done) => async () =>
    post(pathOf("v1", campaign, verb)).then(() => done);
  const isLive = ["running", "paused"].includes(state);
  return [
    state === "running" && action(t`Pause`, change("pause", t`Paused ${name}.`)),
    state === "paused" && action(t`Resume`, change("resume", t`Resumed ${name}.`)),
    isLive && counts.scheduled + counts.queued > 0 && rescheduleButton(campaign),
    sum(counts, UNSENT) > 0 && retryButton(campaign),
    isLive && cancelButton(campaign),
    state !== "importing" && action(t`Download`, () => download(campaign)),
  ];
}

/** @param {Campaign} campaign */
function rescheduleButton(campaign) {
  return ask(t`Reschedule`, () => ({
    title: t`Reschedule ${campaign.name}`,
    body: [h("p", {}, t`This moves the messages that have not been tried yet.`), timeField(campaign.send_at, true)],
    confirm: t`Move them`,
    async act({ time }) {
      const sendAt = sendTime(time);
      /** @type {Tally} */
      const { changed } = await post(pathOf("console", campaign, "reschedule"), { send_at: sendAt });
      return t`Moved ${plural(changed, "message")} to ${moment(sendAt)}.`;
    },
  }));
}

/** @param {Campaign} campaign */
function retryButton(campaign) {
  return ask(t`Retry failed`, () => ({
    title: t`Retry ${campaign.name}?`,
    body: h("p", {}, t`This queues up to ${plural(sum(campaign.counts, UNSENT), "message")} that failed, expired or ran out of attempts.`),
    confirm: t`Retry them`,
    async act() {
      /** @type {Tally} */
      const { changed, too_late: unfit, over_quota: overQuota } = await post(pathOf("console", campaign, "retry"));
      const outcome = [
        t`Queued ${plural(changed, "message")} again.`,
        unfit > 0 && t`${count(unfit)} cannot be sent again: the text was erased, or was never valid.`,
        overQuota > 0 && t`The quota has no room for ${count(overQuota)}.`,
      ].filter(Boolean).join(" ");
      if (changed === 0) throw new Error(outcome);
      return outcome;
    },
  }));
}

/** @param {Campaign} campaign */
function cancelButton(campaign) {
  return ask(t`Cancel`, () => ({
    title: t`Cancel ${campaign.name}?`,
    body: h("p", {}, t`This withdraws ${plural(sum(campaign.counts, CANCELABLE), "waiting message")}. Those that a gateway has taken cannot be recalled.`),
    confirm: t`Cancel the campaign`,
    dangerous: true,
    async act() {
      /** @type {Tally} */
      const { changed } = await post(pathOf("console", campaign, "cancel"));
      return t`Canceled ${plural(changed, "message")} of ${campaign.name}.`;
    },
  }));
}

/**
 * A plain link would not carry the key.
 * @param {Campaign} campaign
 */
async function download(campaign) {
  const response = await request(pathOf("console", campaign, "result", { language, zone: ZONE }));
  const url = URL.createObjectURL(await response.blob());
  const file = `${campaign.name}.xlsx`;
  /** @type {HTMLElement} */ (h("a", { href: url, download: file })).click();
  // The browser reads it some time after the click.
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
  return t`Downloaded ${file}.`;
}
