// Asks for the time at which a campaign is to go out.

import { h } from "./dom.js";
import { moment } from "./format.js";
import { t } from "./language.js";
import { field } from "./widgets.js";

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/**
 * @param {string | null} time
 * @param {boolean} required
 */
export function timeField(time, required) {
  const value = time && moment(time).slice(0, -3).replace(" ", "T");
  const input = h("input", { name: "time", type: "datetime-local", value, required, max: "9999-12-31T23:59" });
  return field(t`Send at`, input, required ? t`In the zone ${ZONE}` : t`In the zone ${ZONE}. Leave it empty to send now`);
}

/**
 * The field's value as the service takes it, which refuses one that has passed.
 * @param {string} typed
 */
export function sendTime(typed) {
  return typed ? new Date(typed).toISOString() : null;
}
