// Campaigns with their progress, and pause, resume, retry and cancel.

import { action, ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, moment, plural } from "./format.js";
import { pager } from "./paging.js";
import { get, post, segment, withQuery } from "./server.js";
import { ALL, UNSENT, WAITING, breakdown, sum } from "./statuses.js";
import { badge, empty, heading, item } from "./widgets.js";

/**
 * @typedef {"importing" | "running" | "paused" | "canceled" | "finished"} State
 * @typedef {import("./statuses.js").Counts} Counts
 * @typedef {{name: string, state: State, created_at: string, send_at: string | null, total: number, counts: Counts}} Campaign
 */

const PAGE = 20;

/** @type {Record<State, import("./widgets.js").Tone>} */
const TONES = { importing: "neutral", running: "busy", paused: "warn", canceled: "neutral", finished: "good" };

/** @type {import("./view.js").Page} */
export const campaignsPage = {
  path: "campaigns",
  label: "Campaigns",
  async load({ query }) {
    /** @type {import("./paging.js").Listing<Campaign>} */
    const { items, next } = await get("v1/campaigns", { limit: PAGE, cursor: query.get("cursor") });
    return () => [
      heading("Campaigns"),
      items.length > 0
        ? items.map(card)
        : empty("No campaigns yet", "Each file that you send is a campaign. So are messages posted with the same campaign name.",
          "shiftwork-sms send --file customers.csv"),
      pager("campaigns", query, next),
    ];
  },
};

/** @param {Campaign} campaign */
function card(campaign) {
  const { name, state, send_at: sendAt, total, counts } = campaign;
  const shown = sendAt && state === "running" ? badge("neutral", "scheduled") : badge(TONES[state], state);
  const when = sendAt ? `Scheduled for ${moment(sendAt)}` : `Created ${moment(campaign.created_at)}`;
  const done = total - sum(counts, WAITING);
  const link = withQuery("#/messages", { campaign: name });
  return item({ name, link, badges: shown, actions: actions(campaign) },
    h("p.muted", {}, `${count(done)} of ${plural(total, "message")} dealt with · ${when}`),
    breakdown(counts, ALL.filter((status) => counts[status] > 0), name));
}

/** @param {Campaign} campaign */
function actions({ name, state, counts }) {
  const change = (/** @type {string} */ verb, /** @type {string} */ done) => async () =>
    post(`v1/campaigns/${segment(name)}/${verb}`).then(() => done);
  const unsent = sum(counts, UNSENT);
  return [
    state === "running" && action("Pause", change("pause", `Paused ${name}.`)),
    state === "paused" && action("Resume", change("resume", `Resumed ${name}.`)),
    unsent > 0 && ask("Retry failed", () => ({
      title: `Retry ${name}?`,
      body: h("p", {}, `This queues ${plural(unsent, "message")} that failed, expired or ran out of attempts.`),
      confirm: "Retry them",
      act: change("retry", `Retrying the failed messages of ${name}.`),
    })),
    ["running", "paused"].includes(state) && ask("Cancel", () => ({
      title: `Cancel ${name}?`,
      body: h("p", {}, `This withdraws ${plural(sum(counts, WAITING), "waiting message")}. Those that a gateway has taken cannot be recalled.`),
      confirm: "Cancel the campaign",
      dangerous: true,
      act: change("cancel", `Canceled ${name}.`),
    })),
  ];
}
