// Long lists are shown a page at a time, with the place kept in the address.

import { h } from "./dom.js";
import { withQuery } from "./server.js";

/**
 * @template T
 * @typedef {{items: T[], next: string | null}} Listing
 */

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
