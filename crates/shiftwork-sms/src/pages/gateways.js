// Each gateway's state, window and last error, in plain words.

import { action } from "./dialog.js";
import { h } from "./dom.js";
import { NONE, capitalise, count, moment } from "./format.js";
import { get, post, segment } from "./server.js";
import { badge, empty, heading, item, meter, notice, stat, stats, table } from "./widgets.js";

/**
 * @typedef {"idle" | "connecting" | "up" | "throttled" | "down" | "login_refused"} State
 * @typedef {{name: string, protocol: string, address: string, state: State, paused: boolean}
 *   & Record<"pause_reason" | "last_error" | "last_error_at", string | null>
 *   & Record<"window" | "in_flight" | "accepted" | "refused" | "throttled" | "unanswered" | "reports", number>} Gateway
 */

/** @type {Record<State, {tone: import("./widgets.js").Tone, label: string, advice?: string}>} */
const STATES = {
  up: { tone: "good", label: "Connected" },
  connecting: { tone: "busy", label: "Connecting" },
  idle: { tone: "neutral", label: "Not in use", advice: "This process is not sending, so it has not connected." },
  throttled: {
    tone: "warn", label: "Throttled",
    advice: "The gateway asked for a slower pace. This costs messages no attempts. If it lasts, lower this gateway's rate.",
  },
  down: {
    tone: "bad", label: "Down",
    advice: "The gateway cannot be reached. The service keeps trying, and this costs messages no attempts.",
  },
  login_refused: {
    tone: "bad", label: "Login refused",
    advice: "Check the account and password in the settings, and that the carrier allows this machine's address.",
  },
};

/** @type {import("./view.js").Page} */
export const gatewaysPage = {
  path: "gateways",
  label: "Gateways",
  async load() {
    /** @type {{items: Gateway[]}} */
    const { items } = await get("console/gateways");
    return () => [
      heading("Gateways"),
      items.length > 0
        ? [...items.map(card), h("p.footnote", {}, "Figures count parts, since this process started.")]
        : noGateways(),
    ];
  },
};

/** @param {Gateway[]} gateways */
export function gatewayTable(gateways) {
  if (gateways.length === 0) return noGateways();
  return table(gateways, (gateway) => gateway.name, [
    { label: "Gateway", cell: (gateway) => h("a", { href: "#/gateways" }, gateway.name) },
    { label: "State", cell: (gateway) => h("div.states", {}, badges(gateway)) },
    { label: "Window", cell: (gateway) => `${count(gateway.in_flight)} of ${count(gateway.window)}` },
    { label: "Last error", kind: "wide", cell: (gateway) => h("p", {}, lastError(gateway) ?? NONE) },
  ]);
}

/** @param {Gateway} gateway */
function card(gateway) {
  const { name, paused, window, in_flight: inFlight } = gateway;
  const { tone, advice } = STATES[gateway.state];
  const change = async (/** @type {string} */ verb) => post(`console/gateways/${segment(name)}/${verb}`);
  const actions = paused
    ? action("Resume", () => change("resume").then(() => `Resumed ${name}.`))
    : action("Pause", () => change("pause").then(() => `Paused ${name}.`));
  return item({ name, badges: badges(gateway), actions },
    paused && notice("warn", `Nothing is sent here until you resume it. Reason: ${gateway.pause_reason}`),
    advice && notice(tone, advice),
    stats(
      stat("Window", count(inFlight), { of: `of ${count(window)}`, note: meter(window, ["blue", inFlight]) }),
      stat("Accepted", count(gateway.accepted)),
      stat("Refused", count(gateway.refused)),
      stat("Throttled", count(gateway.throttled)),
      stat("Unanswered", count(gateway.unanswered)),
      stat("Reports", count(gateway.reports))),
    h("dl.facts", {},
      h("dt", {}, "Link"), h("dd", {}, `${gateway.protocol.toUpperCase()} at ${gateway.address}`),
      h("dt", {}, "Last error"), h("dd", {}, lastError(gateway) ?? "None")));
}

/** @param {Gateway} gateway */
function badges({ state, paused }) {
  return [badge(STATES[state].tone, STATES[state].label), paused && badge("warn", "Paused")];
}

/** @param {Gateway} gateway */
function lastError({ last_error: error, last_error_at: time }) {
  return error && [capitalise(error), h("span.muted", {}, ` · ${moment(time)}`)];
}

function noGateways() {
  return empty("No gateways", "Nothing can be sent until the settings have a [[gateway]] section. Add one, then restart.");
}
