// Requests to the program. Paths are relative, so the console also works under a proxy's prefix.

import { explain, t } from "./language.js";

const TIMEOUT_MS = 10_000;
const KEY = "shiftwork-key";
const HISTORY_MS = 300_000;

/** A request that failed, with the cause in words. `status` is 0 when no answer came. */
export class Failure extends Error {
  /**
   * @param {number} status
   * @param {string} detail
   */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** The key stays in this tab. Unlike a cookie, it is never sent on another site's behalf. */
export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (/** @type {string} */ value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

/**
 * @param {string} path
 * @param {Record<string, string | number | null>} query Empty values are left out.
 */
export function get(path, query = {}) {
  return request(withQuery(path, query), { signal: AbortSignal.timeout(TIMEOUT_MS) }).then(json);
}

/**
 * Waits for as long as it takes: giving up would not undo the change.
 * @param {string} path
 * @param {object} [body]
 */
export function post(path, body) {
  return request(path, { method: "POST", body: body && JSON.stringify(body) }).then(json);
}

/**
 * @param {string} path
 * @param {Record<string, string | number | null>} query Empty values are left out.
 */
export function withQuery(path, query) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  return given.length > 0 ? `${path}?${new URLSearchParams(given)}` : path;
}

/**
 * A name as one step of a path.
 * @param {string} name
 */
export function segment(name) {
  // Browsers resolve these however they are encoded, and the request would go to another route.
  if (name === "." || name === "..") throw new Failure(400, t`A browser cannot ask for “${name}”. Use the command line.`);
  return encodeURIComponent(name);
}

/**
 * Follows a route whose answer has a `history`, asking only for the points that are new.
 * @param {string} path
 * @returns {() => Promise<any>}
 */
export function follow(path) {
  /** @type {{time: number}[]} */
  let points = [];
  let started = 0;
  return async () => {
    const answer = await get(path, { after: points.at(-1)?.time ?? 0 });
    // After a restart, the old points may describe other pools.
    if (answer.history.started !== started) points = [];
    started = answer.history.started;
    const known = points.at(-1)?.time ?? 0;
    points.push(...answer.history.points.filter((/** @type {{time: number}} */ point) => point.time > known));
    const newest = points.at(-1)?.time ?? 0;
    points = points.filter((point) => point.time >= newest - HISTORY_MS);
    return { ...answer, history: points };
  };
}

/**
 * Any request. A body that is a string is sent as JSON.
 * @param {string} path
 * @param {RequestInit} options
 */
export async function request(path, options = {}) {
  const headers = new Headers(typeof options.body === "string" ? { "Content-Type": "application/json" } : {});
  if (key.get()) headers.set("Authorization", `Bearer ${key.get()}`);
  const response = await fetch(path, { ...options, headers, cache: "no-store" }).catch(silent);
  if (response.ok) return response;
  const detail = (await json(response))?.detail;
  throw new Failure(response.status, detail ? explain(detail) : t`The answer was HTTP ${response.status}.`);
}

/**
 * @param {Response} response
 * @returns {Promise<any>}
 */
async function json(response) {
  return response.headers.get("Content-Type")?.includes("json") ? response.json().catch(silent) : null;
}

function silent() {
  return Promise.reject(new Failure(0, t`The program does not answer.`));
}
