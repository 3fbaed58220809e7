// Each timer's pending tasks, rate and lateness.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { compact, count, duration, rate } from "./format.js";
import { historyOf, loadToolkit, percentiles } from "./toolkit.js";
import { badge, empty, heading, item } from "./widgets.js";

/** @type {import("./view.js").Page} */
export const timersPage = {
  path: "timers",
  label: "Timers",
  async load() {
    const { timers, history } = await loadToolkit();
    return () => [
      heading("Timers"),
      timers.length > 0
        ? timers.map((timer, index) => card(timer, historyOf(history, (point) => point.timers[index])))
        : empty("No timers yet", "A timer appears here once the program hands it, or its platform, to the console.",
          "console.watch_timer(&timer);"),
    ];
  },
};

/**
 * @param {import("./toolkit.js").Timer} timer
 * @param {(import("./toolkit.js").TimerSample & {time: number})[]} points
 */
function card({ name, fired, panicked }, points) {
  const head = {
    name,
    badges: panicked > 0 && badge("warn", `${count(panicked)} panicked`),
    actions: h("span.muted", {}, `${count(fired)} fired since the start`),
  };
  return item(head, h("div.charts", {},
    chart("Pending", points, compact, [{ label: "Tasks", colour: "blue", look: "area", read: (point) => point.pending }]),
    chart("Fired", points, rate, [{ label: "Runs", colour: "teal", look: "area", read: (point) => point.fired_rate }]),
    chart("Lateness", points, duration, percentiles((point) => point.lateness))));
}
