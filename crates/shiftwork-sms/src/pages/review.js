// What a checked file would send and cost, its bad rows, a test, and the one confirmation.

import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { count, plural } from "./format.js";
import { explain, t } from "./language.js";
import { pager } from "./paging.js";
import { sendTime, timeField } from "./send-time.js";
import { get, post } from "./server.js";
import { keyMaker } from "./test-send.js";
import { field, notice, section, stat, stats, table } from "./widgets.js";

/**
 * @import { Upload } from "./new-campaign.js"
 * @typedef {{line: number, to: string, text: string, parts: number}} Sample
 * @typedef {Record<"rows" | "messages" | "parts" | "invalid" | "repeated" | "opted_out", number>
 *   & {quota_left: number | null, is_over_quota: boolean, samples: Sample[]}} Review
 * @typedef {{line: number, cells: string[], cause: string}} LeftOut
 */

/** A check's rows never change, so a page of them is read once. */
let known = { path: "", page: /** @type {import("./paging.js").Listing<LeftOut>} */ ({ items: [], next: null }) };

/**
 * @param {Upload} upload
 * @param {URLSearchParams} query
 * @returns {Promise<() => (Node | false)[]>}
 */
export async function loadReview(upload, query) {
  const review = /** @type {Review} */ (upload.review);
  const path = `console/uploads/${upload.id}/left-out?offset=${Number(query.get("cursor")) || 0}#${upload.check}`;
  if (known.path !== path) known = { path, page: await get(path) };
  const { items, next } = known.page;
  return () => [
    h("div.card.item", {},
      figures(review),
      review.is_over_quota && notice("bad", t`The quota has no room for this file.`),
      review.messages > 0 && h("div.actions", {}, testButton(upload), !review.is_over_quota && sendButton(upload, review))),
    review.samples.length > 0 && section(t`As handsets will show it`, table(review.samples, (row) => String(row.line), [
      { label: t`Row`, cell: (row) => String(row.line) },
      { label: t`To`, cell: (row) => row.to },
      { label: t`Text`, kind: "wide", cell: (row) => h("p.bubble", { dir: "auto" }, row.text) },
      { label: t`Parts`, kind: "number", cell: (row) => count(row.parts) },
    ])),
    items.length > 0 && section(t`Rows that are left out`,
      table(items, (row) => String(row.line), [
        { label: t`Row`, cell: (row) => String(row.line) },
        { label: t`Cause`, kind: "wide", cell: (row) => explain(row.cause) },
        { label: t`Contents`, kind: "wide", cell: (row) => h("p.excerpt.muted", {}, row.cells.filter(Boolean).join(" | ")) },
      ]),
      pager(`new-campaign/${upload.id}`, query, next, [t`← First`, t`More →`])),
  ];
}

/** @param {Review} review */
function figures(review) {
  return stats(
    stat(t`Messages to send`, count(review.messages)),
    stat(t`Parts to pay for`, count(review.parts)),
    stat(t`Quota left`, review.quota_left === null ? t`No limit` : count(review.quota_left), { tone: review.is_over_quota && "bad" }),
    stat(t`Bad rows`, count(review.invalid), { tone: review.invalid > 0 && "warn" }),
    stat(t`Repeated numbers`, count(review.repeated)),
    stat(t`Opted out`, count(review.opted_out)));
}

/** @param {Upload} upload */
function testButton({ id, check }) {
  return ask(t`Send a test`, () => {
    const keyFor = keyMaker();
    return {
      title: t`Send a test message`,
      body: [
        h("p.muted", {}, t`The first row's text goes to this number, as a real message.`),
        field(t`To`, h("input", { name: "to", type: "tel", required: true })),
      ],
      confirm: t`Send`,
      async act(fields) {
        await post(`console/uploads/${id}/test`, { check, to: fields.to, key: keyFor(fields) });
        return t`The test for ${fields.to} is queued.`;
      },
    };
  });
}

/**
 * @param {Upload} upload
 * @param {Review} review
 */
function sendButton({ id, check, choices }, { messages, parts, invalid }) {
  return ask(t`Send the campaign`, () => ({
    title: t`Send ${choices.campaign}?`,
    body: [
      h("p", {}, t`This sends ${plural(messages, "message")}, in ${plural(parts, "part")}.`),
      invalid > 0 && h("p", {}, t`It leaves out ${plural(invalid, "bad row")}.`),
      timeField(null, false),
    ],
    confirm: t`Send ${plural(messages, "message")}`,
    async act({ time }) {
      // The service starts an upload once, however often it is asked.
      await post(`console/uploads/${id}/start`, { check, send_at: sendTime(time) });
      return t`Starting ${choices.campaign}.`;
    },
  }));
}
