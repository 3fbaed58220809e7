// Each gateway's state, window and last error, in plain words.

import { action } from "./dialog.js";
import { h } from "./dom.js";
import { NONE, capitalise, count, moment } from "./format.js";
import { explain, t } from "./language.js";
import { get, post, segment } from "./server.js";
import { badge, empty, heading, item, meter, notice, stat, stats, table } from "./widgets.js";

/**
 * @typedef {"idle" | "connecting" | "up" | "throttled" | "down" | "login_refused"} State
 * @typedef {{name: string, state: State, paused: boolean, unable: string | null}} Health
 * @typedef {Health & {protocol: string, address: string}
 *   & Record<"pause_reason" | "last_error" | "last_error_at", string | null>
 *   & Record<"window" | "in_flight" | "accepted" | "refused" | "throttled" | "unanswered" | "reports", number>} Gateway
 */

/** @type {Record<State, {tone: import("./widgets.js").Tone, label: string, advice?: string}>} */
const STATES = {
  up: { tone: "good", label: t`Connected` },
  connecting: { tone: "busy", label: t`Connecting` },
  idle: { tone: "neutral", label: t`Not in use`, advice: t`This process is not sending, so it has not connected.` },
  throttled: {
    tone: "warn", label: t`Throttled`,
    advice: t`The gateway asked for a slower pace. This costs messages no attempts. If it lasts, lower this gateway's rate.`,
  },
  down: {
    tone: "bad", label: t`Down`,
    advice: t`The gateway cannot be reached. The service keeps trying, and this costs messages no attempts.`,
  },
  login_refused: {
    tone: "bad", label: t`Login refused`,
    advice: t`Check the account and password in the settings, and that the carrier allows this machine's address.`,
  },
};

/** @type {import("./view.js").Page} */
export const gatewaysPage = {
  path: "gateways",
  label: t`Gateways`,
  async load() {
    /** @type {{items: Gateway[]}} */
    const { items } = await get("console/gateways");
    return () => [
      heading(t`Gateways`),
      items.length > 0
        ? [...items.map(card), h("p.footnote", {}, t`Figures count parts, since this process started.`)]
        : noGateways(),
    ];
  },
};

/** @param {Gateway[]} gateways */
export function gatewayTable(gateways) {
  if (gateways.length === 0) return noGateways();
  return table(gateways, (gateway) => gateway.name, [
    { label: t`Gateway`, cell: (gateway) => h("a", { href: "#/gateways" }, gateway.name) },
    { label: t`State`, cell: (gateway) => h("div.states", {}, badges(gateway)) },
    { label: t`Window`, cell: (gateway) => t`${count(gateway.in_flight)} of ${count(gateway.window)}` },
    { label: t`Last error`, kind: "wide", cell: (gateway) => h("p", {}, lastError(gateway) ?? NONE) },
  ]);
}

/**
 * Why a gateway is not sending, in a word.
 * @param {Health} gateway
 */
export function troubleOf({ state, paused, unable }) {
  if (paused) return t`Paused`;
  if (STATES[state].tone === "bad") return STATES[state].label;
  return unable && t`Unable`;
}

/** @param {Gateway} gateway */
function card(gateway) {
  const { name, paused, window, in_flight: inFlight } = gateway;
  const { tone, advice } = STATES[gateway.state];
  const change = async (/** @type {string} */ verb) => post(`console/gateways/${segment(name)}/${verb}`);
  const actions = paused
    ? action(t`Resume`, () => change("resume").then(() => t`Resumed ${name}.`))
    : action(t`Pause`, () => change("pause").then(() => t`Paused ${name}.`));
  return item({ name, badges: badges(gateway), actions },
    paused && notice("warn", t`Nothing is sent here until you resume it. Reason: ${explain(gateway.pause_reason ?? "")}`),
    !paused && !advice && gateway.unable && notice("warn", t`It counts as unable, and is tried again gently. Reason: ${explain(gateway.unable)}`),
    advice && notice(tone, advice),
    stats(
      stat(t`Window`, count(inFlight), { of: t`of ${count(window)}`, note: meter(window, ["blue", inFlight]) }),
      stat(t`Accepted`, count(gateway.accepted)),
      stat(t`Refused`, count(gateway.refused)),
      stat(t`Throttled`, count(gateway.throttled)),
      stat(t`Unanswered`, count(gateway.unanswered)),
      stat(t`Reports`, count(gateway.reports))),
    h("dl.facts", {},
      h("dt", {}, t`Link`), h("dd", {}, t`${gateway.protocol.toUpperCase()} at ${gateway.address}`),
      h("dt", {}, t`Last error`), h("dd", {}, lastError(gateway) ?? t`None`)));
}

/** @param {Gateway} gateway */
function badges({ state, paused }) {
  return [badge(STATES[state].tone, STATES[state].label), paused && badge("warn", t`Paused`)];
}

/** @param {Gateway} gateway */
function lastError({ last_error: error, last_error_at: time }) {
  return error && [capitalise(explain(error)), h("span.muted", {}, ` · ${moment(time)}`)];
}

function noGateways() {
  return empty(t`No gateways`, t`Nothing can be sent until the settings have a [[gateway]] section. Add one, then reload.`);
}
