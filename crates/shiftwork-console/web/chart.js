// Line charts of the last minutes. The pointer, a tap or the arrow keys read one moment off all of them.

import { h } from "./dom.js";
import { clock } from "./format.js";
import { t } from "./language.js";
import { redraw } from "./view.js";

/**
 * @import { Figure } from "./format.js"
 * @typedef {"blue" | "teal" | "violet" | "amber" | "red" | "grey"} Colour
 */

/**
 * @template P
 * @typedef {object} Series
 * @property {string} label
 * @property {Colour} colour
 * @property {(point: P) => Figure} read
 * @property {"area" | "limit"} [look] A limit is dashed, and stays out of sight while far above the rest.
 */

/** @typedef {{start: number, end: number, top: number}} Frame */

const WIDTH = 600;
const HEIGHT = 100;
const MINUTE_MS = 60_000;
/** Points further apart than this are not joined. */
const GAP_MS = 5000;
const LIMIT_IN_SIGHT = 20;

/** How many points each key moves by. @type {Record<string, number | undefined>} */
const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity };

/** @type {number | null} The time that is being read. */
let chosen = null;
// A chart that goes with its page never hears the pointer leave.
addEventListener("hashchange", () => (chosen = null));

/**
 * @template {{time: number}} P
 * @param {string} title
 * @param {P[]} points
 * @param {(value: Figure) => string} format
 * @param {Series<P>[]} series
 */
export function chart(title, points, format, series) {
  const frame = frameOf(points, series);
  const minutes = (frame.end - frame.start) / MINUTE_MS;
  const pointed = chosen === null ? undefined : nearest(points, chosen);
  const shown = pointed ?? points.at(-1);
  const hasData = points.some((point) => series.some(({ read, look }) => look !== "limit" && read(point) != null));
  const readings = series.map(({ label, read }) => `${label} ${format(shown && read(shown))}`);
  return h("figure.chart", {},
    h("figcaption", {},
      h("strong", {}, title),
      h("ul.legend", {}, series.map(({ label, colour, read, look }) =>
        h(`li.${colour}.${look ?? "line"}`, {}, label, h("b", {}, format(shown && read(shown))))))),
    h("div.scale", { "aria-hidden": "true" },
      [1, 0.5, 0].map((share) => h("span", {}, hasData && format(frame.top * share)))),
    h("div.plot", { ...slider(points, shown, frame), "aria-label": title, "aria-valuetext": [clock(shown?.time ?? frame.end), ...readings].join(", ") },
      canvas(t`${title}, over the last ${minutes} min`,
        h("path.grid", { d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join("") }),
        hasData && series.flatMap((one) => lines(points, one, frame)),
        pointed && h("path.pointer", { d: `M${x(pointed.time, frame)} 0V${HEIGHT}` })),
      !hasData && h("p", {}, t`Nothing to measure in this time`)),
    h("div.times", { "aria-hidden": "true" },
      h("span", {}, t`${minutes} min ago`), h("span", {}, pointed ? clock(pointed.time) : t`now`)));
}

/**
 * A chart with no axes, to sit beside its latest figure.
 * @template {{time: number}} P
 * @param {P[]} points
 * @param {Series<P>[]} series
 */
export function sparkline(points, series) {
  const frame = frameOf(points, series);
  const names = series.map(({ label }) => label).join(", ");
  const label = t`${names}, over the last minutes`;
  return h("div.sparkline", {}, canvas(label, series.flatMap((one) => lines(points, one, frame))));
}

/**
 * The attributes that let a plot choose a moment.
 * @template {{time: number}} P
 * @param {P[]} points
 * @param {P | undefined} shown
 * @param {Frame} frame
 */
function slider(points, shown, { start, end }) {
  const [index, last] = [shown ? points.indexOf(shown) : 0, Math.max(0, points.length - 1)];
  const choose = (/** @type {number | null} */ time) => {
    chosen = time;
    redraw();
  };
  const point = (/** @type {PointerEvent} */ event) => {
    const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
    choose(start + ((event.clientX - box.left) / box.width) * (end - start));
  };
  return {
    role: "slider", tabindex: 0, "aria-valuemin": 0, "aria-valuemax": last, "aria-valuenow": index,
    onpointerdown: point,
    onpointermove: point,
    // A finger leaves as soon as it has tapped.
    onpointerleave: (/** @type {PointerEvent} */ event) => event.pointerType === "touch" || choose(null),
    // Drawing may be what took the focus away, so this leaves it to the next.
    onblur: () => (chosen = null),
    onkeydown(/** @type {KeyboardEvent} */ event) {
      const step = STEPS[event.key];
      if (step === undefined || event.altKey) return;
      event.preventDefault();
      choose(points.at(Math.min(last, Math.max(0, index + step)))?.time ?? null);
    },
  };
}

/**
 * @param {string} label
 * @param {import("./dom.js").Child[]} shapes
 */
function canvas(label, ...shapes) {
  const viewBox = `0 0 ${WIDTH} ${HEIGHT}`;
  return h("svg", { viewBox, preserveAspectRatio: "none", role: "img", "aria-label": label }, ...shapes);
}

/**
 * @template {{time: number}} P
 * @param {P[]} points
 * @param {Series<P>[]} series
 * @returns {Frame}
 */
function frameOf(points, series) {
  const end = points.at(-1)?.time ?? 0;
  const minutes = Math.max(1, Math.ceil((end - (points.at(0)?.time ?? 0)) / MINUTE_MS));
  const values = (/** @type {boolean} */ limits) => series
    .filter(({ look }) => (look === "limit") === limits)
    .flatMap(({ read }) => points.map((point) => read(point) ?? 0));
  const measured = values(false);
  const peak = Math.max(0, ...measured);
  const top = Math.max(peak, ...values(true).filter((limit) => limit <= Math.max(peak, 1) * LIMIT_IN_SIGHT));
  // The middle of the scale is labelled too, and half a thread means nothing.
  const half = measured.every(Number.isInteger) ? Math.ceil(roundUp(Math.max(top / 2, 1))) : roundUp(top / 2);
  return { start: end - minutes * MINUTE_MS, end, top: half * 2 };
}

/** @param {number} value More than zero. */
function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(value));
  return magnitude * ([1, 1.5, 2, 3, 4, 5, 6, 8].find((step) => step * magnitude >= value) ?? 10);
}

/**
 * @template {{time: number}} P
 * @param {P[]} points
 * @param {Series<P>} series
 * @param {Frame} frame
 */
function lines(points, { read, colour, look }, frame) {
  /** @type {[string, string][][]} */
  const runs = [];
  let joinsUntil = 0;
  for (const point of points) {
    const value = read(point);
    if (value == null || value > frame.top) {
      joinsUntil = 0;
      continue;
    }
    if (point.time > joinsUntil) runs.push([]);
    runs[runs.length - 1].push([x(point.time, frame), (HEIGHT * (1 - value / frame.top)).toFixed(1)]);
    joinsUntil = point.time + GAP_MS;
  }
  // The closing `h0` makes a lone point a dot.
  const line = runs.map((run) => `M${run.join("L")}h0`);
  const area = runs.map((run, index) => `${line[index]}V${HEIGHT}H${run[0][0]}Z`);
  return [
    look === "area" && h(`path.fill.${colour}`, { d: area.join("") }),
    h(`path.stroke.${colour}.${look ?? "line"}`, { d: line.join("") }),
  ];
}

/**
 * @param {number} time
 * @param {Frame} frame
 */
function x(time, { start, end }) {
  return ((WIDTH * (time - start)) / (end - start)).toFixed(1);
}

/**
 * @template {{time: number}} P
 * @param {P[]} points
 * @param {number} time
 */
function nearest(points, time) {
  return points.find((point) => point.time >= time - 500);
}
