// Long lists are shown a page at a time, with the place kept in the address.

import { h } from "./dom.js";
import { withQuery } from "./server.js";

/**
 * @template T
 * @typedef {{items: T[], next: string | null}} Listing
 */

/**
 * @template T
 * @typedef {(query: URLSearchParams, fresh: Listing<T>) => Listing<T>} Steady
 */

/**
 * Keeps a table's rows in place while the user points at them or has the focus there. On a busy
 * service, a row would otherwise be gone before it could be clicked.
 * @template {{id: string}} T
 * @returns {Steady<T>}
 */
export function steadier() {
  /** @type {(Listing<T> & {query: string}) | undefined} */
  let shown;
  return (query, fresh) => {
    // On a touch screen, whatever was last touched counts as pointed at.
    const inUse = matchMedia("(hover: hover)").matches ? "tbody:is(:hover, :focus-within)" : "tbody:focus-within";
    if (shown?.query === String(query) && document.querySelector(inUse)) {
      shown.items = shown.items.map((old) => fresh.items.find(({ id }) => id === old.id) ?? old);
    } else {
      shown = { ...fresh, query: String(query) };
    }
    return shown;
  };
}

/**
 * @param {string} path
 * @param {URLSearchParams} query
 * @param {string | null} next
 */
export function pager(path, query, next) {
  const link = (/** @type {string} */ label, /** @type {string | null} */ cursor) => h("a", {
    "data-key": label,
    href: withQuery(`#/${path}`, { ...Object.fromEntries(query), cursor }),
    onclick: () => scrollTo(0, 0),
  }, label);
  return h("div.pager", {}, query.has("cursor") && link("← Newest", null), next && link("Older →", next));
}
