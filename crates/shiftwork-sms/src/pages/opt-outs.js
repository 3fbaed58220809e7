// The numbers that get no bulk messages: look one up, add some, take one off.

import { caller } from "./caller.js";
import { ask } from "./dialog.js";
import { h, submitted } from "./dom.js";
import { count, moment } from "./format.js";
import { t } from "./language.js";
import { pager } from "./paging.js";
import { Failure, get, post, request, segment, withQuery } from "./server.js";
import { empty, field, heading, table } from "./widgets.js";

/**
 * @typedef {{phone: string, source: string, created_at: string, account?: string}} OptOut
 * @typedef {import("./paging.js").Listing<OptOut>} Listing
 */

const PAGE = 50;

/** @type {import("./view.js").Page} */
export const optOutsPage = {
  path: "opt-outs",
  label: t`Opt-outs`,
  async load({ query }) {
    const number = query.get("number");
    /** @type {Listing} */
    const { items, next } = await (number ? find(number) : get("v1/opt-outs", { limit: PAGE, cursor: query.get("cursor") }));
    const onsubmit = submitted((fields) => (location.hash = withQuery("#/opt-outs", { number: fields.number.trim() })));
    return () => [
      heading(t`Opt-outs`, { actions: addButton() }),
      h("form.search", { role: "search", onsubmit },
        h("input", { name: "number", type: "search", value: number, placeholder: t`Number`, "aria-label": t`Number` }),
        h("button", {}, t`Search`)),
      items.length > 0
        ? list(items)
        : empty(number ? t`That number is not on the list` : t`Nobody has opted out`,
          t`Whoever replies with a stop word is listed here, and gets no more campaigns.`),
      pager("opt-outs", query, next, [t`← First`, t`More →`]),
    ];
  },
};

/**
 * An admin's search covers each account's own entries too.
 * @param {string} number
 * @returns {Promise<Listing>}
 */
async function find(number) {
  const isAbsent = (/** @type {unknown} */ error) => error instanceof Failure && [400, 404].includes(error.status);
  const found = await Promise.all([null, ...(caller.admin ? caller.accounts : [])].map((account) =>
    get(`v1/opt-outs/${segment(number)}`, { account }).catch((error) => (isAbsent(error) ? [] : Promise.reject(error)))));
  return { items: [...new Map(found.flat().map((entry) => [keyOf(entry), entry])).values()], next: null };
}

/** @param {OptOut} entry */
function keyOf({ phone, account }) {
  return JSON.stringify([phone, account]);
}

/** @param {OptOut[]} entries */
function list(entries) {
  return table(entries, keyOf, [
    { label: t`Number`, cell: (entry) => entry.phone },
    { label: t`Stops`, cell: (entry) => entry.account ?? t`All accounts` },
    { label: t`Source`, kind: "wide", cell: ({ source }) => (source === "added" ? t`Added by hand` : source) },
    { label: t`Since`, cell: (entry) => h("span.muted", {}, moment(entry.created_at)) },
    { label: t`Change`, cell: (entry) => (caller.admin || entry.account) && removeButton(entry) },
  ]);
}

function addButton() {
  return ask(t`Add numbers`, () => ({
    title: t`Add numbers`,
    body: field(t`Numbers`, h("textarea", { name: "numbers", rows: 6, required: true }), t`One to a line, up to 1,000`),
    confirm: t`Add`,
    async act({ numbers }) {
      const { added } = await post("v1/opt-outs", { numbers: numbers.trim().split(/\s*[\r\n]\s*/) });
      return t`Added: ${count(added)}.`;
    },
  }));
}

/** @param {OptOut} entry */
function removeButton({ phone, account }) {
  return ask(t`Remove`, () => ({
    title: t`Take ${phone} off the list?`,
    body: h("p", {}, t`It will get campaigns again. Do this only if its owner has asked for that.`),
    confirm: t`Take it off`,
    dangerous: true,
    async act() {
      await request(withQuery(`v1/opt-outs/${segment(phone)}`, { account: account ?? null }), { method: "DELETE" });
      return t`Took ${phone} off the list.`;
    },
  }));
}
