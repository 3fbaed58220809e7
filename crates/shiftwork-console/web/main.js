// The shell: the bar, routing, polling, and what to show when the program does not answer.

import { byId, h, render, submitted } from "./dom.js";
import { clock } from "./format.js";
import { poolsPage } from "./pools.js";
import { queuesPage } from "./queues.js";
import { Failure, get, key } from "./server.js";
import { timersPage } from "./timers.js";
import { empty, field, heading } from "./widgets.js";

/** @import { Page, View } from "./view.js" */

const POLL_MS = 1000;
/** A slow page rests this many times as long as it took to load, so that it cannot hog the program. */
const REST = 5;

let title = "Shiftwork";
/** @type {Page[]} Empty until the program has first answered. */
let pages = [];
/** @type {View | null} The open page as it last loaded. It stays up through a failure. */
let view = null;
let loadedAt = 0;
/** @type {Failure | null} */
let failure = null;
/** Counts the polls, so that a slow answer cannot overwrite a later one. */
let turn = 0;
let nextPoll = 0;

async function poll() {
  clearTimeout(nextPoll);
  const mine = ++turn;
  const began = performance.now();
  const outcome = await load().catch(asFailure);
  if (mine !== turn) return;
  if (outcome instanceof Failure) {
    failure = outcome;
  } else {
    [view, loadedAt, failure] = [outcome, Date.now(), null];
  }
  draw();
  const rest = failure ? 0 : (performance.now() - began) * REST;
  if (!document.hidden && !isLocked()) nextPoll = setTimeout(poll, Math.max(POLL_MS, rest));
}

async function load() {
  if (pages.length === 0) {
    const about = await get("console/about");
    title = about.title;
    pages = about.pages ? (await import(`./${about.pages}`)).pages : [poolsPage, queuesPage, timersPage];
  }
  const { page, item, query } = locate();
  if (!page) throw new Failure(404, "There is no such page.");
  return page.load({ item: decodeURIComponent(item), query });
}

/** @param {unknown} error */
function asFailure(error) {
  return error instanceof Failure ? error : new Failure(500, String(error));
}

function locate() {
  const [, path = "", item = "", query = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)/.exec(location.hash) ?? [];
  const page = path ? pages.find((page) => page.path === path) : pages.at(0);
  return { page, item, query: new URLSearchParams(query) };
}

function isLocked() {
  return failure?.status === 401;
}

function draw() {
  const { page } = locate();
  const stale = failure && view && !isLocked() ? failure : null;
  document.title = page ? `${page.label} · ${title}` : title;
  document.body.classList.toggle("stale", stale !== null);
  render("bar", bar(page));
  render("trouble", stale && h("p", {},
    h("strong", {}, stale.message), ` This page is as it was at ${clock(loadedAt)}, and will catch up by itself.`));
  render("page", h("div", { "data-key": `${isLocked()} ${location.hash.split("?")[0]}` }, content(page)));
}

/** @param {Page | undefined} page */
function content(page) {
  if (isLocked()) return keyForm();
  if (view) return view();
  if (!failure) return h("p.loading", {}, "Loading…");
  return [
    heading(page?.label ?? title),
    failure.status === 0
      ? empty("Disconnected", `${failure.message} The console keeps trying.`)
      : empty(failure.status === 404 ? "Not found" : "This page cannot be shown", failure.message),
  ];
}

/** @param {Page | undefined} open */
function bar(open) {
  const [tone, word] = connection();
  const lock = () => {
    key.forget();
    location.reload();
  };
  return h("div.bar", {},
    h("button.skip", { onclick: () => byId("page").focus() }, "Skip to content"),
    h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), h("span", {}, title)),
    h("nav", { "aria-label": "Pages" }, pages.map((page) =>
      h("a", { href: `#/${page.path}`, "aria-current": page === open && "page" }, page.label))),
    h("div.session", {},
      h(`span.connection.${tone}`, {}, word),
      Boolean(key.get()) && !isLocked() && h("button.quiet", { onclick: lock }, "Lock")));
}

function connection() {
  if (isLocked()) return ["neutral", "Locked"];
  if (failure?.status === 0) return ["bad", "Disconnected"];
  if (failure && failure.status >= 500) return ["warn", "Unavailable"];
  return ["good", "Live"];
}

function keyForm() {
  const unlock = submitted((fields) => {
    key.set(fields.key.trim());
    poll();
  });
  return h("form.card.gate", { onsubmit: unlock },
    h("h1", {}, "This console needs a key"),
    h("p.muted", {}, "It is kept until you close this tab."),
    field("Key", h("input", {
      name: "key", type: "password", required: true, autofocus: true, pattern: "[ -~]+", title: "Printable ASCII",
    })),
    Boolean(key.get()) && h("p.error", { role: "alert" }, failure?.message),
    h("button.primary", {}, "Open the console"));
}

addEventListener("hashchange", async (event) => {
  const [before, after] = [event.oldURL, event.newURL].map((url) => new URL(url).hash.split("?")[0]);
  // A new search stays where it is; a new page starts at its top.
  if (before !== after) {
    [view, failure] = [null, isLocked() ? failure : null];
    draw();
    scrollTo(0, 0);
    byId("page").focus({ preventScroll: true });
  }
  await poll();
});
addEventListener("console:redraw", draw);
addEventListener("console:reload", poll);
document.addEventListener("visibilitychange", () => document.hidden || poll());
poll();
