// The newest messages, and search by number, id or reference.

import { h, submitted } from "./dom.js";
import { capitalise, moment } from "./format.js";
import { explain, t } from "./language.js";
import { loadMessage } from "./message.js";
import { heldNote, pager, steadier } from "./paging.js";
import { Failure, get, withQuery } from "./server.js";
import { ALL, STATUSES, UNSENT, statusBadge } from "./statuses.js";
import { testSendButton } from "./test-send.js";
import { href } from "./view.js";
import { empty, heading, notice, select, table } from "./widgets.js";

/**
 * @import { Message } from "./message.js"
 * @typedef {import("./paging.js").Listing<Message>} Listing
 */

const PAGE = 50;
const steady = steadier((/** @type {Message} */ message) => message.id,
  async (messages) => (await get("console/messages", { ids: messages.map(({ id }) => id).join() })).items);

/** @type {import("./view.js").Page} */
export const messagesPage = {
  path: "messages",
  label: t`Messages`,
  hasItems: true,
  async load(route) {
    const { item, query } = route;
    if (item) return loadMessage(item);
    const listing = await steady(route, await search(query));
    const only = (/** @type {string} */ words, /** @type {Record<string, null>} */ dropped) =>
      notice("neutral", h("span", {}, words), h("a", { href: changed(query, dropped) }, t`Show all`));
    return () => [
      heading(t`Messages`, { actions: testSendButton() }),
      searchForm(query),
      query.has("campaign") && only(t`Only the campaign ${query.get("campaign")}`, { campaign: null, account: null }),
      query.has("to") && only(t`Only the number ${query.get("to")}`, { to: null }),
      listing.items.length > 0 ? list(listing.items) : nothing(query),
      pager("messages", query, listing.next),
      heldNote(listing),
    ];
  },
};

/**
 * The same digits may be a number, an id and a reference, so all three are tried.
 * @param {URLSearchParams} query
 * @returns {Promise<Listing>}
 */
async function search(query) {
  const filters = Object.fromEntries(["status", "cursor", "campaign", "account", "to"].map((name) => [name, query.get(name)]));
  const find = (/** @type {Record<string, string>} */ by) => get("v1/messages", { ...filters, ...by, limit: PAGE });
  const words = query.get("q");
  if (!words) return find({});

  /** @type {(Listing | null)[]} */
  const [byReference, byNumber, byId] = await Promise.all([
    find({ reference: words }),
    /\p{L}/u.test(words) ? null : find({ to: words }).catch(notThatKind),
    /^\d+$/.test(words) ? get(`v1/messages/${words}`).then((one) => ({ items: [one], next: null }), notThatKind) : null,
  ]);
  const found = [byReference, byNumber].flatMap((listing) => listing?.items ?? []);
  found.push(...(byId?.items ?? []).filter((message) => passes(message, filters)));
  const unique = [...new Map(found.map((message) => [message.id, message])).values()];
  const items = unique.sort((a, b) => Number(BigInt(b.id) - BigInt(a.id))).slice(0, PAGE);
  const hasMore = byReference?.next || byNumber?.next || unique.length > PAGE;
  return { items, next: hasMore ? items[items.length - 1].id : null };
}

/** @param {unknown} error */
function notThatKind(error) {
  if (error instanceof Failure && [400, 404, 422].includes(error.status)) return null;
  throw error;
}

/**
 * @param {Message} message
 * @param {Record<string, string | null>} filters
 */
function passes(message, { status, cursor, campaign, account }) {
  return (!status || status.split(",").includes(message.status))
    && (!cursor || BigInt(message.id) < BigInt(cursor))
    && (!campaign || campaign === message.campaign)
    && (!account || account === message.account);
}

/**
 * @param {URLSearchParams} query
 * @param {Record<string, string | null>} changes
 */
function changed(query, changes) {
  return withQuery("#/messages", { ...Object.fromEntries(query), cursor: null, ...changes });
}

/** @param {URLSearchParams} query */
function searchForm(query) {
  const onsubmit = submitted(({ q, status }) => (location.hash = changed(query, { q: q.trim(), status, ...(q.trim() && { to: null }) })));
  const onchange = (/** @type {{target: HTMLSelectElement}} */ { target }) => target.form?.requestSubmit();
  const hint = t`Number, id or reference`;
  /** @type {[string, string][]} */
  const options = [["", t`Any status`], [UNSENT.join(), t`Not sent`]];
  for (const status of ALL) options.push([status, STATUSES[status].label]);
  return h("form.search", { role: "search", onsubmit },
    h("input", { name: "q", type: "search", value: query.get("q"), placeholder: hint, "aria-label": hint }),
    select("status", options, query.get("status") ?? "", { "aria-label": t`Status`, onchange }),
    h("button", {}, t`Search`));
}

/** @param {Message[]} messages */
function list(messages) {
  return table(messages, (message) => message.id, [
    { label: t`Id`, cell: (message) => h("a", { href: href("messages", message.id) }, message.id) },
    { label: t`To`, cell: (message) => message.to },
    { label: t`Status`, cell: (message) => statusBadge(message.status) },
    {
      label: t`Text`,
      kind: "wide",
      cell: (message) => h("div", {},
        h("p.excerpt", { dir: "auto" }, message.text || h("span.muted", {}, t`Erased`)),
        message.error && h("p.excerpt.muted", {}, capitalise(explain(message.error)))),
    },
    { label: t`Stored`, cell: (message) => h("span.muted", {}, moment(message.created_at)) },
  ]);
}

/** @param {URLSearchParams} query */
function nothing(query) {
  if (query.has("q")) return empty(t`No message matches`, t`Give the whole number, id or reference. Texts are not searched.`);
  if (query.size > 0) return empty(t`No message matches`, t`Try another status.`);
  return empty(t`No messages yet`, t`Send a test from this page, post to /v1/messages, or use the command line.`,
    "shiftwork-sms send --to NUMBER --text 'Hello'");
}
