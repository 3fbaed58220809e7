// The list of pools, and one pool with its charts and threads.

import { chart, sparkline } from "./chart.js";
import { h } from "./dom.js";
import { NONE, capitalise, compact, count, duration, rate } from "./format.js";
import { t, translate } from "./language.js";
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
  label: t`Pools`,
  hasItems: true,
  async load({ item: name }) {
    const { pools, history, tuning } = await loadToolkit();
    const pointsOf = (/** @type {number} */ index) => historyOf(history, (point) => point.pools[index]);
    if (name) {
      const index = pools.findIndex((pool) => pool.name === name);
      if (index < 0) throw new Failure(404, t`No pool is called “${name}”.`);
      return () => details(pools[index], pointsOf(index), tuning);
    }
    return () => [
      heading(t`Pools`),
      pools.length > 0
        ? pools.map((pool, index) => summary(pool, pointsOf(index)))
        : empty(t`No pools yet`, t`A pool appears here once the program hands it, or its platform, to the console.`,
          "console.watch_platform(&platform);\nconsole.watch_pool(&pool);"),
    ];
  },
};

/** @type {import("./chart.js").Series<Point>} */
const COMPLETED = { label: t`Completed`, colour: "teal", look: "area", read: (point) => point.completed_rate };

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
      back: [t`Pools`, "#/pools"],
      badges: badges(pool, now),
      actions: tuning ? !pool.shut_down && tuneButton(pool) : h("span.muted", {}, t`Read-only`),
    }),
    h("div.card", {}, figures(pool, now, t`${count(pool.completed)} completed`)),
    h("div.charts.cards", {}, charts(points)),
    section(t`Threads`, threads(pool),
      h("p.footnote", {}, [
        t`Keep-alive: ${duration(pool.keep_alive_seconds)}`,
        t`Time before a task counts as stuck: ${duration(pool.stuck_after_seconds)}`,
        t`Most threads so far: ${count(pool.largest_threads)}`,
      ].join(" · "))),
    section(t`Tasks since the start`, h("div.card", {}, stats(outcomes.map((outcome) =>
      stat(translate(capitalise(outcome)), count(pool[outcome])))))),
  ];
}

/**
 * @param {Pool} pool
 * @param {Point | undefined} now
 */
function badges(pool, now) {
  return [
    pool.shut_down && badge("neutral", t`Shut down`),
    pool.stuck_threads > 0 && badge("bad", t`${count(pool.stuck_threads)} stuck`),
    Boolean(now?.rejected_rate) && badge("warn", t`Rejecting`),
    pool.dropped > 0 && badge("warn", t`${count(pool.dropped)} dropped`),
    pool.panicked > 0 && badge("warn", t`${count(pool.panicked)} panicked`),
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
    stat(t`Threads`, count(threads), {
      of: t`of ${count(max)}`,
      note: [
        meter(max, ["blue", active], ["grey", Math.max(0, threads - active)]),
        t`${count(active)} busy, core ${count(pool.core_threads)}`,
      ],
    }),
    stat(t`Queue`, count(queued), capacity === null
      ? { note: t`Unbounded` }
      : { of: t`of ${count(capacity)}`, note: capacity > 0 ? meter(capacity, ["violet", queued]) : t`Direct hand-off` }),
    stat(t`Throughput`, rate(now?.completed_rate), { note: throughputNote }),
    stat(t`Rejected`, count(pool.rejected), { note: t`${rate(now?.rejected_rate)} now`, tone: Boolean(now?.rejected_rate) && "bad" }),
    stat(t`Wait, p99`, duration(now?.wait.p99), { note: `p50 ${duration(now?.wait.p50)}` }),
    stat(t`Run, p99`, duration(now?.run.p99), { note: `p50 ${duration(now?.run.p50)}` }));
}

/** @param {Point[]} points */
function charts(points) {
  return [
    chart(t`Threads`, points, compact, [
      { label: t`Busy`, colour: "blue", look: "area", read: (point) => point.active },
      { label: t`Alive`, colour: "teal", read: (point) => point.threads },
      { label: t`Core`, colour: "grey", look: "limit", read: (point) => point.core },
      { label: t`Max`, colour: "amber", look: "limit", read: (point) => point.max },
    ]),
    chart(t`Queue`, points, compact, [
      { label: t`Waiting`, colour: "violet", look: "area", read: (point) => point.queued },
      { label: t`Capacity`, colour: "amber", look: "limit", read: (point) => point.capacity },
    ]),
    chart(t`Throughput`, points, rate, [COMPLETED]),
    chart(t`Rejections`, points, rate, [
      { label: t`Rejected`, colour: "red", look: "area", read: (point) => point.rejected_rate },
    ]),
    chart(t`Wait in the queue`, points, duration, percentiles((point) => point.wait)),
    chart(t`Run time`, points, duration, percentiles((point) => point.run)),
  ];
}

/** @param {Pool} pool */
function threads(pool) {
  if (pool.workers.length === 0) {
    return empty(t`No threads`, pool.shut_down ? t`The pool has shut down.` : t`Threads start when tasks arrive.`);
  }
  const stuckFirst = pool.workers.toSorted((a, b) => Number(b.state === "stuck") - Number(a.state === "stuck"));
  return table(stuckFirst, (worker) => worker.name, [
    { label: t`Thread`, cell: (worker) => worker.name },
    { label: t`State`, cell: (worker) => badge(WORKER_TONES[worker.state], translate(worker.state)) },
    {
      label: t`Task`,
      kind: "wide",
      cell: (worker) => worker.task ?? h("span.muted", {}, worker.state === "idle" ? NONE : t`Unnamed`),
    },
    { label: t`Time in task`, kind: "number", cell: (worker) => duration(worker.running_seconds) },
  ]);
}
