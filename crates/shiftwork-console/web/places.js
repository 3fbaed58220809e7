// Where the user was on each page, so that going back leads to the same search and the same row.

import { byId } from "./dom.js";

/** @type {Map<string, number>} How far each address was scrolled when it was left. */
const scrolled = new Map();
/** @type {Map<string, string>} The whole address at which each path was left. */
const addresses = new Map();

// The browser would restore the place before the page has its rows.
history.scrollRestoration = "manual";
history.replaceState("visited", "");

/** @param {string} hash */
export function pathOf(hash) {
  return hash.split("?")[0];
}

/**
 * Notes that the user has come to the present address, and tells whether that is a return.
 * @param {string} from The hash that they left.
 */
export function arrive(from) {
  const isReturn = history.state === "visited" || from.startsWith(`${pathOf(location.hash)}/`);
  history.replaceState("visited", "");
  scrolled.set(from, scrollY);
  addresses.set(pathOf(from), from);
  return isReturn;
}

/**
 * Goes to where the present page was left, with the focus on the link that led away.
 * @param {string} from
 */
export function restore(from) {
  const links = [...byId("page").querySelectorAll("a")];
  links.find((link) => link.getAttribute("href") === from)?.focus({ preventScroll: true });
  scrollTo(0, scrolled.get(location.hash) ?? 0);
}

/**
 * A link to a list, with the search that it had when it was left.
 * @param {string} path Such as `#/messages`.
 */
export function lastVisit(path) {
  return addresses.get(path) ?? path;
}
