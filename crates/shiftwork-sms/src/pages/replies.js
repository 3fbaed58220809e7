// The messages that people have sent to the service's numbers.

import { h } from "./dom.js";
import { moment } from "./format.js";
import { pager, steadier } from "./paging.js";
import { get, withQuery } from "./server.js";
import { empty, heading, table } from "./widgets.js";

/** @typedef {Record<"id" | "from" | "to" | "text" | "gateway" | "received_at", string>} Reply */

const PAGE = 50;
/** @type {import("./paging.js").Steady<Reply>} */
const steady = steadier();

/** @type {import("./view.js").Page} */
export const repliesPage = {
  path: "replies",
  label: "Replies",
  async load({ query }) {
    const { items, next } = steady(query, await get("v1/inbound", { limit: PAGE, cursor: query.get("cursor") }));
    return () => [
      heading("Replies"),
      items.length > 0 ? list(items) : empty("No replies yet", "Messages that people send to your numbers appear here."),
      pager("replies", query, next),
    ];
  },
};

/** @param {Reply[]} replies */
function list(replies) {
  return table(replies, (reply) => reply.id, [
    { label: "From", cell: ({ from }) => h("a", { href: withQuery("#/messages", { q: from }) }, from) },
    { label: "To", cell: (reply) => reply.to },
    { label: "Text", kind: "wide", cell: (reply) => h("p", { dir: "auto" }, reply.text) },
    { label: "Gateway", cell: (reply) => reply.gateway },
    { label: "Received", cell: (reply) => h("span.muted", {}, moment(reply.received_at)) },
  ]);
}
