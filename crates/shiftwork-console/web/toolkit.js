// The pools, queues and timers as the program reports them. `snapshot.rs` and `trends.rs` are the other side.

import { follow } from "./server.js";

/**
 * @typedef {{count: number} & Record<"p50" | "p90" | "p99" | "max", number | null>} Summary
 *
 * @typedef {object} Worker
 * @property {string} name
 * @property {"idle" | "running" | "stuck"} state
 * @property {string | null} task
 * @property {number | null} running_seconds
 *
 * @typedef {Record<"threads" | "core_threads" | "max_threads" | "largest_threads" | "active_threads"
 *   | "stuck_threads" | "queued" | "keep_alive_seconds" | "stuck_after_seconds" | "completed" | "rejected"
 *   | "dropped" | "panicked" | "cancelled" | "expired", number>
 *   & {name: string, shut_down: boolean, queue_capacity: number | null, workers: Worker[]}} Pool
 * @typedef {{name: string, depth: number, capacity: number | null, closed: boolean}} Queue
 * @typedef {{name: string, pending: number, fired: number, panicked: number, dropped: number, lateness_seconds: Summary}} Timer
 *
 * @typedef {Record<"threads" | "active" | "core" | "max" | "queued" | "completed_rate" | "rejected_rate", number>
 *   & {capacity: number | null, wait: Summary, run: Summary}} PoolSample
 * @typedef {{pending: number, fired_rate: number, lateness: Summary}} TimerSample
 * @typedef {{time: number, pools: PoolSample[], queues: {depth: number}[], timers: TimerSample[]}} Point
 *
 * @typedef {{tuning: boolean, pools: Pool[], queues: Queue[], timers: Timer[], history: Point[]}} Toolkit
 */

/** @type {() => Promise<Toolkit>} */
export const loadToolkit = follow("console/update");

/**
 * The history of one pool, queue or timer, from when it was first watched.
 * @template S
 * @param {Point[]} history
 * @param {(point: Point) => S | undefined} pick
 */
export function historyOf(history, pick) {
  return history.flatMap((point) => {
    const sample = pick(point);
    return sample ? [{ time: point.time, ...sample }] : [];
  });
}

/**
 * @template P
 * @param {(point: P) => Summary} pick
 * @returns {import("./chart.js").Series<P>[]}
 */
export function percentiles(pick) {
  return [
    { label: "p50", colour: "blue", read: (point) => pick(point).p50 },
    { label: "p90", colour: "teal", read: (point) => pick(point).p90 },
    { label: "p99", colour: "violet", read: (point) => pick(point).p99 },
  ];
}
