// Figures as people read them. A missing one is a dash.

import { language, t, translate } from "./language.js";

/** @typedef {number | null | undefined} Figure */

export const NONE = "–";

const whole = new Intl.NumberFormat(language, { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat(language, { notation: "compact", maximumSignificantDigits: 3 });
const calendar = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "medium" });

/** In seconds. A program says "never" with the longest duration that there is. */
const FOR_EVER = 1e15;
/** @type {[string, number][]} */
const UNITS = [[t`d`, 86400], [t`h`, 3600], [t`min`, 60], [t`s`, 1], [t`ms`, 1e-3], [t`µs`, 1e-6], [t`ns`, 1e-9]];

/** @param {Figure} value */
export function count(value) {
  return value == null ? NONE : whole.format(value);
}

/** @param {Figure} value */
export function compact(value) {
  return value != null && value >= 100_000 ? brief.format(value) : count(value);
}

/** @param {Figure} perSecond */
export function rate(perSecond) {
  return perSecond == null ? NONE : t`${brief.format(Math.round(perSecond * 10) / 10)}/s`;
}

/** @param {Figure} seconds */
export function duration(seconds) {
  if (seconds == null) return NONE;
  if (seconds > FOR_EVER) return t`unlimited`;
  const unit = UNITS.find(([, size]) => seconds >= size * 0.9995);
  return `${unit ? brief.format(seconds / unit[1]) : 0} ${unit?.[0] ?? t`s`}`;
}

/**
 * @param {number} value
 * @param {string} noun
 */
export function plural(value, noun) {
  return translate(`{0} ${noun}${value === 1 && language === "en" ? "" : "s"}`, count(value));
}

/**
 * The date and time in the browser's zone, as `2026-03-01 14:05:09`.
 * @param {string | number | null} time
 */
export function moment(time) {
  return time == null ? NONE : calendar.format(new Date(time));
}

/** @param {string | number} time */
export function clock(time) {
  return moment(time).slice(-8);
}

/** @param {string} words */
export function capitalise(words) {
  return words.charAt(0).toUpperCase() + words.slice(1);
}
