// graphile-worker as a peer. Given a line `JOBS QUEUE`, it adds that many jobs, works them off with
// a local queue of that size and batched completion (0: neither), and prints the seconds it took.
import { createInterface } from "node:readline";
import { Logger, makeWorkerUtils, run } from "graphile-worker";

const [connectionString, workers] = process.argv.slice(2);
const logger = new Logger(() => (level, message) => {
  if (level === "error") console.error(message);
});
const utils = await makeWorkerUtils({ connectionString, logger });
await utils.migrate();

/** @param {string} sql */
const query = (sql) => utils.withPgClient((client) => client.query(sql));

/**
 * @param {number} jobs
 * @param {number} queue
 * @returns {Promise<number>} seconds from the first job until all are recorded
 */
async function workOff(jobs, queue) {
  await query("TRUNCATE graphile_worker._private_jobs");
  await utils.addJobs(Array.from({ length: jobs }, () => ({ identifier: "empty", payload: {} })));
  await query("ANALYZE graphile_worker._private_jobs");

  let handled = 0;
  let started = 0;
  /** @type {(value: unknown) => void} */
  let finish = () => {};
  const finished = new Promise((resolve) => (finish = resolve));
  const empty = () => {
    if (++handled === 1) started = performance.now();
    if (handled === jobs) finish(undefined);
  };
  const batching = { localQueue: { size: queue }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
  const worker = { concurrentJobs: +workers, maxPoolSize: +workers + 1, ...(queue ? batching : {}) };
  const options = { connectionString, logger, noHandleSignals: true, parsedCronItems: [] };
  const runner = await run({ ...options, taskList: { empty }, preset: { worker } });
  await finished;
  while ((await query("SELECT 1 FROM graphile_worker._private_jobs LIMIT 1")).rowCount);
  const seconds = (performance.now() - started) / 1000;
  await runner.stop();
  if (handled !== jobs) throw new Error(`${handled} runs for ${jobs} jobs`);
  return seconds;
}

for await (const line of createInterface({ input: process.stdin })) {
  const [jobs, queue] = line.split(" ").map(Number);
  console.log(String(await workOff(jobs, queue)));
}
await utils.release();
