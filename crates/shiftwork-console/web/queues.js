// Each queue's depth against its capacity.

import { chart } from "./chart.js";
import { h } from "./dom.js";
import { compact } from "./format.js";
import { t } from "./language.js";
import { historyOf, loadToolkit } from "./toolkit.js";
import { badge, empty, heading, item } from "./widgets.js";

/** @type {import("./view.js").Page} */
export const queuesPage = {
  path: "queues",
  label: t`Queues`,
  async load() {
    const { queues, history } = await loadToolkit();
    return () => [
      heading(t`Queues`),
      queues.length > 0
        ? h("div.pairs", {}, queues.map((queue, index) => card(queue, historyOf(history, (point) => point.queues[index]))))
        : empty(t`No queues yet`,
          t`A queue appears here once the program hands it to the console. A pool's own queue is on that pool's page.`,
          'console.watch_queue("uploads", &queue);'),
    ];
  },
};

/**
 * @param {import("./toolkit.js").Queue} queue
 * @param {{time: number, depth: number}[]} points
 */
function card({ name, depth, capacity, closed }, points) {
  const badges = [
    closed && badge("neutral", t`Closed`),
    capacity === null && badge("neutral", t`Unbounded`),
    capacity === 0 && badge("neutral", t`Direct hand-off`),
    capacity !== null && capacity > 0 && depth >= capacity && badge("warn", t`Full`),
  ];
  return item({ name, badges }, chart(t`Depth`, points, compact, [
    { label: t`Items`, colour: "violet", look: "area", read: (point) => point.depth },
    { label: t`Capacity`, colour: "amber", look: "limit", read: () => capacity },
  ]));
}
