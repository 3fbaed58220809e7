// A month's parts for each account, and what is left of its quotas.

import { h } from "./dom.js";
import { NONE, count, moment } from "./format.js";
import { t } from "./language.js";
import { get, withQuery } from "./server.js";
import { empty, heading, item, meter, stat, stats, table } from "./widgets.js";

/**
 * @typedef {{day: string, gateway: string, campaign: string | null, accepted: number, unknown: number}} Line
 * @typedef {{used: number, limit: number | null}} Quota
 * @typedef {{name: string | null, quotas: [Quota, Quota] | null, lines: Line[]}} Account
 * @typedef {{month: string, previous: string, next: string | null, accounts: Account[]}} Usage
 */

/** Adding up a month reads all of its parts. */
const KEPT_MS = 60_000;
/** @type {{month: string | null, at: number, usage: Usage} | null} */
let known = null;
addEventListener("hashchange", () => (known = null));

/** @type {import("./view.js").Page} */
export const usagePage = {
  path: "usage",
  label: t`Usage`,
  async load({ query }) {
    const month = query.get("month");
    if (known?.month !== month || Date.now() - known.at > KEPT_MS) {
      known = { month, usage: await get("console/usage", { month }), at: Date.now() };
    }
    const { usage, at } = known;
    const link = (/** @type {string} */ label, /** @type {string} */ other) =>
      h("a.button", { "data-key": label, href: withQuery("#/usage", { month: other }) }, label);
    return () => [
      heading(t`Usage in ${usage.month}`, {
        actions: [link(t`← Earlier`, usage.previous), usage.next && link(t`Later →`, usage.next)],
      }),
      usage.accounts.length > 0 ? usage.accounts.map(card) : empty(t`Nothing was sent`, t`No gateway took a part in this month.`),
      h("p.footnote", {}, t`As of ${moment(at)}. Days are those of the service's time zone. Carriers may charge for unanswered parts too.`),
    ];
  },
};

/** @param {Account} account */
function card({ name, quotas, lines }) {
  const total = (/** @type {"accepted" | "unknown"} */ kind) => count(lines.reduce((sum, line) => sum + line[kind], 0));
  return item({ name: name ?? t`No account`, key: JSON.stringify(name) },
    stats(
      stat(t`Parts accepted`, total("accepted")),
      stat(t`Unanswered`, total("unknown")),
      quotas && [quota(t`Today's quota`, quotas[0]), quota(t`This month's quota`, quotas[1])]),
    lines.length > 0 && table(lines, (line) => JSON.stringify([line.day, line.gateway, line.campaign]), [
      { label: t`Day`, cell: (line) => line.day },
      { label: t`Gateway`, cell: (line) => line.gateway },
      { label: t`Campaign`, kind: "wide", cell: (line) => line.campaign ?? NONE },
      { label: t`Accepted`, kind: "number", cell: (line) => count(line.accepted) },
      { label: t`Unanswered`, kind: "number", cell: (line) => count(line.unknown) },
    ]));
}

/**
 * @param {string} label
 * @param {Quota} quota
 */
function quota(label, { used, limit }) {
  return stat(label, count(used), limit === null ? { note: t`No limit` } : { of: t`of ${count(limit)}`, note: meter(limit, ["blue", used]) });
}
