// What a page is, and how any module asks for the open one to be shown afresh.

/**
 * @typedef {object} Route Where the user is: `#/pools/sender?x=1` has the item `sender`.
 * @property {string} item Empty on a page's own list.
 * @property {URLSearchParams} query
 * @property {boolean} isReturn The user has just come back to it.
 *
 * @typedef {() => import("./dom.js").Child} View Draws data that has been loaded.
 *
 * @typedef {object} Page
 * @property {string} path
 * @property {string} label
 * @property {boolean} [hasItems] Whether an address may name an item.
 * @property {boolean} [isUnlisted] Whether to leave it out of the bar.
 * @property {(route: Route) => Promise<View>} load Called about once a second while the page is open.
 *
 * @typedef {object} Alert Trouble that every page shows.
 * @property {import("./widgets.js").Tone} tone
 * @property {string} word For the bar.
 * @property {import("./dom.js").Child} text
 *
 * @typedef {{pages: Page[], alerts?: () => Promise<Alert[]>}} Site What the present key is shown.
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
