// Why messages are not going out, which every page shows at its top.

import { caller } from "./caller.js";
import { h } from "./dom.js";
import { troubleOf } from "./gateways.js";
import { t } from "./language.js";
import { get } from "./server.js";

/** More would push the page itself off a phone's screen. */
const GATEWAYS_NAMED = 3;

/** @returns {Promise<import("./view.js").Alert[]>} */
export async function loadAlerts() {
  /** @type {{paused: boolean, gateways: import("./gateways.js").Health[]}} */
  const { paused, gateways } = await get("console/health");
  const troubles = gateways.filter(troubleOf).map((gateway) => t`${gateway.name}: ${troubleOf(gateway)}`);
  const named = troubles.slice(0, GATEWAYS_NAMED).join(" · ") + (troubles.length > GATEWAYS_NAMED ? " …" : "");
  const link = (/** @type {string} */ path, /** @type {string} */ text) => (caller.admin ? h("a", { href: path }, text) : text);
  /** @type {import("./view.js").Alert[]} */
  const alerts = [];
  if (paused) {
    alerts.push({ tone: "warn", word: t`Service paused`, text: link("#/overview", t`The service is paused. It stores messages and sends none.`) });
  }
  if (troubles.length > 0) {
    alerts.push({ tone: "bad", word: t`Gateway trouble`, text: link("#/gateways", t`Not every gateway is sending. ${named}`) });
  }
  return alerts;
}
