// The messages that people have sent to the service's numbers.

import { h } from "./dom.js";
import { moment } from "./format.js";
import { t } from "./language.js";
import { heldNote, pager, steadier } from "./paging.js";
import { get, withQuery } from "./server.js";
import { badge, empty, heading, table } from "./widgets.js";

/** @typedef {Record<"id" | "from" | "to" | "text" | "gateway" | "received_at", string> & {complete: boolean}} Reply */

const PAGE = 50;
const steady = steadier((/** @type {Reply} */ reply) => reply.id);

/** @type {import("./view.js").Page} */
export const repliesPage = {
  path: "replies",
  label: t`Replies`,
  async load(route) {
    const listing = await steady(route, await get("v1/inbound", { limit: PAGE, cursor: route.query.get("cursor") }));
    return () => [
      heading(t`Replies`),
      listing.items.length > 0 ? list(listing.items) : empty(t`No replies yet`, t`Messages that people send to your numbers appear here.`),
      pager("replies", route.query, listing.next),
      heldNote(listing),
    ];
  },
};

/** @param {Reply[]} replies */
function list(replies) {
  return table(replies, (reply) => reply.id, [
    { label: t`From`, cell: ({ from }) => h("a", { href: withQuery("#/messages", { to: from }) }, from) },
    { label: t`To`, cell: (reply) => reply.to },
    { label: t`Text`, kind: "wide", cell: text },
    { label: t`Gateway`, cell: (reply) => reply.gateway },
    { label: t`Received`, cell: (reply) => h("span.muted", {}, moment(reply.received_at)) },
  ]);
}

/** @param {Reply} reply */
function text(reply) {
  return h("div", {}, h("p.lines", { dir: "auto" }, reply.text), !reply.complete && badge("warn", t`Parts are missing`));
}
