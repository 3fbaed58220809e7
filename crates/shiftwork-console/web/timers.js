// Each timer's pending tasks, rate and lateness.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { compact, count, duration, rate } from "./format.js";
import { t } from "./language.js";
import { historyOf, loadToolkit, percentiles } from "./toolkit.js";
import { badge, empty, heading, item } from "./widgets.js";

/** @type {import("./view.js").Page} */
export const timersPage = {
  path: "timers",
  label: t`Timers`,
  async load() {
    const { timers, history } = await loadToolkit();
    return () => [
      heading(t`Timers`),
      timers.length > 0
        ? timers.map((timer, index) => card(timer, historyOf(history, (point) => point.timers[index])))
        : empty(t`No timers yet`, t`A timer appears here once the program hands it, or its platform, to the console.`,
          "console.watch_timer(&timer);"),
    ];
  },
};

/**
 * @param {import("./toolkit.js").Timer} timer
 * @param {(import("./toolkit.js").TimerSample & {time: number})[]} points
 */
function card({ name, fired, panicked, dropped, lateness_seconds: lateness }, points) {
  const head = {
    name,
    badges: [
      dropped > 0 && badge("warn", t`${count(dropped)} dropped`),
      panicked > 0 && badge("warn", t`${count(panicked)} panicked`),
    ],
    actions: h("span.muted", {}, t`Since the start: ${count(fired)} fired, at worst ${duration(lateness.max)} late`),
  };
  return item(head, h("div.charts", {},
    chart(t`Pending`, points, compact, [{ label: t`Tasks`, colour: "blue", look: "area", read: (point) => point.pending }]),
    chart(t`Fired`, points, rate, [{ label: t`Runs`, colour: "teal", look: "area", read: (point) => point.fired_rate }]),
    chart(t`Lateness`, points, duration, [
      ...percentiles((point) => point.lateness),
      { label: t`Worst`, colour: "red", read: (point) => point.lateness.max },
    ])));
}
