// The list of pools, and one pool with its charts and threads.

import { chart, sparkline } from "./chart.js";
import { h } from "./dom.js";
import { NONE, capitalise, compact, count, duration, rate } from "./format.js";
import { Failure } from "./server.js";
import { historyOf, loadToolkit, percentiles } from "./toolkit.js";
import { tuneButton } from "./tuning.js";
import { href } from "./view.js";
import { badge, empty, heading, item, meter, section, stat, stats, table } from "./widgets.js";

/**
 * @import { Pool, PoolSample, Worker } from "./toolkit.js"
 * @typedef {PoolSample & {time: number}} Point
 */

/** @type {import("./view.js").Page} */
export const poolsPage = {
  path: "pools",
  label: "Pools",
  async load({ item: name }) {
    const { pools, history, tuning } = await loadToolkit();
    const pointsOf = (/** @type {number} */ index) => historyOf(history, (point) => point.pools[index]);
    if (name) {
      const index = pools.findIndex((pool) => pool.name === name);
      if (index < 0) throw new Failure(404, `No pool is called “${name}”.`);
      return () => details(pools[index], pointsOf(index), tuning);
    }
    return () => [
      heading("Pools"),
      pools.length > 0
        ? pools.map((pool, index) => summary(pool, pointsOf(index)))
        : empty("No pools yet", "A pool appears here once the program hands it, or its platform, to the console.",
          "console.watch_platform(&platform);\nconsole.watch_pool(&pool);"),
    ];
  },
};

/** @type {import("./chart.js").Series<Point>} */
const COMPLETED = { label: "Completed", colour: "teal", look: "area", read: (point) => point.completed_rate };

/** @type {Record<Worker["state"], import("./widgets.js").Tone>} */
const WORKER_TONES = { idle: "neutral", running: "busy", stuck: "bad" };

/**
 * @param {Pool} pool
 * @param {Point[]} points
 */
function summary(pool, points) {
  const now = points.at(-1);
  return item({ name: pool.name, link: href("pools", pool.name), badges: badges(pool, now) },
    figures(pool, now, sparkline(points, [COMPLETED])));
}

/**
 * @param {Pool} pool
 * @param {Point[]} points
 * @param {boolean} tuning
 */
function details(pool, points, tuning) {
  const now = points.at(-1);
  const outcomes = /** @type {const} */ (["completed", "rejected", "dropped", "panicked", "cancelled", "expired"]);
  return [
    heading(pool.name, {
      back: ["Pools", "#/pools"],
      badges: badges(pool, now),
      actions: tuning ? !pool.shut_down && tuneButton(pool) : h("span.muted", {}, "Read-only"),
    }),
    h("div.card", {}, figures(pool, now, `${count(pool.completed)} completed`)),
    h("div.charts.cards", {}, charts(points)),
    section("Threads", threads(pool),
      h("p.footnote", {}, [
        `Keep-alive: ${duration(pool.keep_alive_seconds)}`,
        `Time before a task counts as stuck: ${duration(pool.stuck_after_seconds)}`,
        `Most threads so far: ${count(pool.largest_threads)}`,
      ].join(" · "))),
    section("Tasks since the start", h("div.card", {}, stats(outcomes.map((outcome) =>
      stat(capitalise(outcome), count(pool[outcome])))))),
  ];
}

/**
 * @param {Pool} pool
 * @param {Point | undefined} now
 */
function badges(pool, now) {
  return [
    pool.shut_down && badge("neutral", "Shut down"),
    pool.stuck_threads > 0 && badge("bad", `${count(pool.stuck_threads)} stuck`),
    Boolean(now?.rejected_rate) && badge("warn", "Rejecting"),
    pool.panicked > 0 && badge("warn", `${count(pool.panicked)} panicked`),
  ];
}

/**
 * @param {Pool} pool
 * @param {Point | undefined} now
 * @param {import("./dom.js").Child} throughputNote
 */
function figures(pool, now, throughputNote) {
  const { threads, active_threads: active, max_threads: max, queued, queue_capacity: capacity } = pool;
  return stats(
    stat("Threads", count(threads), {
      of: `of ${count(max)}`,
      note: [
        meter(max, ["blue", active], ["grey", Math.max(0, threads - active)]),
        `${count(active)} busy, core ${count(pool.core_threads)}`,
      ],
    }),
    stat("Queue", count(queued), capacity === null
      ? { note: "Unbounded" }
      : { of: `of ${count(capacity)}`, note: capacity > 0 ? meter(capacity, ["violet", queued]) : "Direct hand-off" }),
    stat("Throughput", rate(now?.completed_rate), { note: throughputNote }),
    stat("Rejected", count(pool.rejected), { note: `${rate(now?.rejected_rate)} now`, tone: Boolean(now?.rejected_rate) && "bad" }),
    stat("Wait, p99", duration(now?.wait.p99), { note: `p50 ${duration(now?.wait.p50)}` }),
    stat("Run, p99", duration(now?.run.p99), { note: `p50 ${duration(now?.run.p50)}` }));
}

/** @param {Point[]} points */
function charts(points) {
  return [
    chart("Threads", points, compact, [
      { label: "Busy", colour: "blue", look: "area", read: (point) => point.active },
      { label: "Alive", colour: "teal", read: (point) => point.threads },
      { label: "Core", colour: "grey", look: "limit", read: (point) => point.core },
      { label: "Max", colour: "amber", look: "limit", read: (point) => point.max },
    ]),
    chart("Queue", points, compact, [
      { label: "Waiting", colour: "violet", look: "area", read: (point) => point.queued },
      { label: "Capacity", colour: "amber", look: "limit", read: (point) => point.capacity },
    ]),
    chart("Throughput", points, rate, [COMPLETED]),
    chart("Rejections", points, rate, [
      { label: "Rejected", colour: "red", look: "area", read: (point) => point.rejected_rate },
    ]),
    chart("Wait in the queue", points, duration, percentiles((point) => point.wait)),
    chart("Run time", points, duration, percentiles((point) => point.run)),
  ];
}

/** @param {Pool} pool */
function threads(pool) {
  if (pool.workers.length === 0) {
    return empty("No threads", pool.shut_down ? "The pool has shut down." : "Threads start when tasks arrive.");
  }
  return table(pool.workers, (worker) => worker.name, [
    { label: "Thread", cell: (worker) => worker.name },
    { label: "State", cell: (worker) => badge(WORKER_TONES[worker.state], worker.state) },
    {
      label: "Task",
      kind: "wide",
      cell: (worker) => worker.task ?? h("span.muted", {}, worker.state === "idle" ? NONE : "Unnamed"),
    },
    { label: "Time in task", kind: "number", cell: (worker) => duration(worker.running_seconds) },
  ]);
}
