// The parts that pages are made of.

import { h } from "./dom.js";
import { lastVisit } from "./places.js";

/**
 * @import { Child } from "./dom.js"
 * @import { Colour } from "./chart.js"
 * @typedef {"good" | "busy" | "warn" | "bad" | "neutral"} Tone
 */

/**
 * @template R
 * @typedef {object} Column
 * @property {string} label
 * @property {(row: R) => Child} cell
 * @property {"number" | "wide"} [kind] A wide column takes the spare room, and wraps.
 */

/**
 * @param {string} title
 * @param {{back?: [string, string], badges?: Child, actions?: Child}} extras `back` is a list's label and path.
 */
export function heading(title, { back, badges, actions } = {}) {
  return h("div.heading", {},
    back && h("a.back", { href: lastVisit(back[1]) }, `← ${back[0]}`),
    h("div.title", {}, h("h1", {}, title), badges),
    h("div.actions", {}, actions));
}

/**
 * @param {string} title
 * @param {Child[]} children
 */
export function section(title, ...children) {
  return h("section", { "data-key": title }, h("h2", {}, title), ...children);
}

/**
 * A card for one of several things of a kind.
 * @param {{name: string, key?: string, link?: string | false, badges?: Child, actions?: Child}} head
 * @param {Child[]} children
 */
export function item({ name, key = name, link, badges, actions }, ...children) {
  return h("article.card.item", { "data-key": key, "aria-label": name },
    h("header", {},
      h("div.title", {}, h("h2", {}, link ? h("a", { href: link }, name) : name), badges),
      h("div.actions", {}, actions)),
    ...children);
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return h(`span.badge.${tone}`, {}, text);
}

/**
 * @param {Tone} tone
 * @param {Child[]} children
 */
export function notice(tone, ...children) {
  return h(`div.notice.${tone}`, {}, ...children);
}

/** @param {Child[]} children Made by `stat`. */
export function stats(...children) {
  return h("dl.stats", {}, ...children);
}

/**
 * @param {string} label
 * @param {string} value
 * @param {{of?: string, note?: Child, tone?: Tone | false}} extras `of` follows the value, in small type.
 */
export function stat(label, value, { of, note, tone } = {}) {
  return h("div", { "data-key": label },
    h("dt", {}, label),
    h(`dd.value.${tone || "plain"}`, {}, value, of && h("small", {}, ` ${of}`)),
    note && h("dd.note", {}, note));
}

/**
 * A bar of coloured shares. The figures are always given in words beside it.
 * @param {number} total
 * @param {[Colour, number][]} shares
 */
export function meter(total, ...shares) {
  let x = 0;
  return h("svg.meter", { "aria-hidden": "true" }, shares.map(([colour, value]) => {
    const width = total > 0 ? (100 * value) / total : 0;
    x += width;
    return h(`rect.${colour}`, { x: `${x - width}%`, width: `${width}%`, height: "100%" });
  }));
}

/**
 * On a phone, each row becomes a block of labelled lines.
 * @template R
 * @param {R[]} rows
 * @param {(row: R) => string} keyOf
 * @param {Column<R>[]} columns
 */
export function table(rows, keyOf, columns) {
  return h("div.card.table", {}, h("table", {},
    h("thead", {}, h("tr", {}, columns.map(({ label, kind = "text" }) =>
      h(`th.${kind}-cell`, { scope: "col" }, label)))),
    h("tbody.rows", {}, rows.map((row) =>
      h("tr", { "data-key": keyOf(row) }, columns.map(({ label, cell, kind = "text" }) =>
        h(`td.${kind}-cell`, { "data-label": label }, cell(row))))))));
}

/**
 * Says why there is nothing to show, and what would change that.
 * @param {string} title
 * @param {string} advice
 * @param {string} [code]
 */
export function empty(title, advice, code) {
  return h("div.card.empty", {}, h("h2", {}, title), h("p", {}, advice), code && h("pre", {}, code));
}

/**
 * @param {string} label
 * @param {Node} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  return h("label.field", { "data-key": label }, h("span", {}, label), control, hint && h("small", {}, hint));
}

/**
 * @param {string} name
 * @param {[string, string][]} options Each is a value and its label.
 * @param {string} chosen
 * @param {import("./dom.js").Attributes} attributes
 */
export function select(name, options, chosen, attributes = {}) {
  return h("select", { name, ...attributes }, options.map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label)));
}
