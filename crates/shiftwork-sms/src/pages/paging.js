// Long lists are shown a page at a time, with the place kept in the address.

import { h } from "./dom.js";
import { t } from "./language.js";
import { withQuery } from "./server.js";

/**
 * @template T
 * @typedef {{items: T[], next: string | null, isBehind?: boolean}} Listing
 */

/** A browser takes whatever a finger last touched for pointed at. A device may have a mouse as well. */
let isTouch = false;
addEventListener("pointerover", ({ pointerType }) => (isTouch = pointerType === "touch"));

/**
 * Keeps a list's rows in place while the user points at them, has the focus there, or has just come
 * back to them. On a busy service, a row would otherwise be gone before it could be clicked.
 * @template T
 * @param {(row: T) => string} keyOf
 * @param {(rows: T[]) => Promise<T[]>} [refresh] Reads again rows that the list would no longer have.
 * @returns {(route: import("./view.js").Route, fresh: Listing<T>) => Promise<Listing<T>>}
 */
export function steadier(keyOf, refresh = async (rows) => rows) {
  /** @type {(Listing<T> & {query: string}) | undefined} */
  let shown;
  return async ({ query, isReturn }, fresh) => {
    const inUse = isTouch ? ".rows:focus-within" : ".rows:is(:hover, :focus-within)";
    const isHeld = document.querySelector(inUse) || (isReturn && shown?.items.length);
    if (shown?.query !== String(query) || !isHeld) return (shown = { ...fresh, query: String(query) });

    const { items, next } = shown;
    const current = new Map(fresh.items.map((row) => [keyOf(row), row]));
    const left = items.filter((row) => !current.has(keyOf(row)));
    const isBehind = left.length > 0 || items.length !== fresh.items.length;
    for (const row of left.length > 0 ? await refresh(left) : []) current.set(keyOf(row), row);
    return { items: items.map((row) => current.get(keyOf(row)) ?? row), next, isBehind };
  };
}

/**
 * Says that a list is being held. It takes no room, so that the rows do not move.
 * @param {Listing<unknown>} listing
 */
export function heldNote({ isBehind }) {
  return isBehind && h("p.held", {}, t`The list has changed, and is held while you are in it.`);
}

/**
 * @param {string} path
 * @param {URLSearchParams} query
 * @param {string | null} next
 * @param {[string, string]} labels For the first page and for the next.
 */
export function pager(path, query, next, [first, further] = [t`← Newest`, t`Older →`]) {
  const link = (/** @type {string} */ label, /** @type {string | null} */ cursor) => h("a", {
    "data-key": label,
    href: withQuery(`#/${path}`, { ...Object.fromEntries(query), cursor }),
    onclick: (/** @type {MouseEvent} */ event) => /** @type {Element} */ (event.target).closest("section, main")?.scrollIntoView(),
  }, label);
  return h("div.pager", {}, query.has("cursor") && link(first, null), next && link(further, next));
}
