// What a page is, and how any module asks for the open one to be shown afresh.

/**
 * @typedef {object} Route Where the user is: `#/pools/sender?x=1` has the item `sender`.
 * @property {string} item Empty on a page's own list.
 * @property {URLSearchParams} query
 *
 * @typedef {() => import("./dom.js").Child} View Draws data that has been loaded.
 *
 * @typedef {object} Page
 * @property {string} path
 * @property {string} label
 * @property {(route: Route) => Promise<View>} load Called about once a second while the page is open.
 */

/** Draws the open page again, from the data that it has. */
export function redraw() {
  dispatchEvent(new Event("console:redraw"));
}

/** Loads the open page's data again, without waiting for its turn. */
export function reload() {
  dispatchEvent(new Event("console:reload"));
}

/**
 * @param {string} path
 * @param {string} item
 */
export function href(path, item) {
  return `#/${path}/${encodeURIComponent(item)}`;
}
