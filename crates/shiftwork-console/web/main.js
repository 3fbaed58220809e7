// The shell: the bar, routing, polling, and what to show when the program does not answer.

import { closeDialogs, guardActions } from "./dialog.js";
import { byId, h, render, submitted } from "./dom.js";
import { clock, duration } from "./format.js";
import { language, loadCatalogue, switchLanguage, t } from "./language.js";
import { arrive, pathOf, restore } from "./places.js";
import { poolsPage } from "./pools.js";
import { queuesPage } from "./queues.js";
import { Failure, get, key } from "./server.js";
import { timersPage } from "./timers.js";
import { empty, field, heading } from "./widgets.js";

/** @import { Alert, Page, Site, View } from "./view.js" */

const POLL_MS = 1000;
/** A page that is slow again and again rests this many times as long, so that it cannot hog the program. */
const REST = 5;
/** A page that is older says so. */
const LIVE_MS = 4000;

let title = "Shiftwork";
/** @type {Site} It has no pages until the program has first answered. */
let site = { pages: [] };
/** @type {Alert[]} */
let alerts = [];
/** @type {View | null} The open page as it last loaded. It stays up through a failure. */
let view = null;
let loadedAt = Date.now();
let lastLoadMs = 0;
/** @type {Failure | null} */
let failure = null;
/** @type {string | null} Where the user has come back from, until the page is as they left it. */
let backFrom = null;
/** Counts the polls, so that a slow answer cannot overwrite a later one. */
let polls = 0;
let nextPoll = 0;

async function poll() {
  clearTimeout(nextPoll);
  const mine = ++polls;
  const began = performance.now();
  const outcome = await load().catch(asFailure);
  if (mine !== polls) return;
  if (outcome instanceof Failure) {
    failure = outcome;
  } else {
    [view, loadedAt, failure] = [outcome, Date.now(), null];
  }
  draw();
  if (backFrom !== null) restore(backFrom);
  backFrom = null;
  const loadMs = failure ? 0 : performance.now() - began;
  const rest = Math.min(loadMs, lastLoadMs) * REST;
  lastLoadMs = loadMs;
  if (!document.hidden && !isLocked()) nextPoll = setTimeout(poll, Math.max(POLL_MS, rest));
}

async function load() {
  if (site.pages.length === 0) site = await openSite();
  const [loaded] = await Promise.all([loadPage(), site.alerts?.().then((now) => (alerts = now))]);
  return loaded;
}

/** @returns {Promise<Site>} */
async function openSite() {
  const about = await get("console/about");
  title = about.title;
  if (!about.pages) return { pages: [poolsPage, queuesPage, timersPage] };
  await loadCatalogue(about.pages.replace(/js$/, "json"));
  return (await import(`./${about.pages}`)).open();
}

async function loadPage() {
  const { page, item, query } = locate();
  if (!page) throw new Failure(404, t`There is no such page.`);
  return page.load({ item, query, isReturn: backFrom !== null });
}

/** @param {unknown} error */
function asFailure(error) {
  return error instanceof Failure ? error : new Failure(500, String(error));
}

function locate() {
  const [, path, item = "", query = ""] = /^#\/([^/?]*)\/?([^/?]*)(?:\?(.*))?$/.exec(location.hash || "#/") ?? [];
  const page = path === "" ? site.pages.at(0) : site.pages.find((page) => page.path === path);
  const route = { page: item && !page?.hasItems ? undefined : page, item: "", query: new URLSearchParams(query) };
  try {
    return { ...route, item: decodeURIComponent(item) };
  } catch {
    return { ...route, page: undefined };
  }
}

/** A key that opens no page at all is asked for again, as a wrong one is. */
function isLocked() {
  return failure?.status === 401 || (failure?.status === 403 && site.pages.length === 0 && Boolean(key.get()));
}

function draw() {
  const { page } = locate();
  const stale = failure && view && !isLocked() ? failure : null;
  document.title = page ? `${page.label} · ${title}` : title;
  document.body.classList.toggle("stale", stale !== null);
  render("bar", bar(page));
  render("trouble",
    stale && h("p", {},
      h("strong", {}, stale.message), " ", t`This page is as it was at ${clock(loadedAt)}, and will catch up by itself.`),
    !isLocked() && alerts.map(({ text }) => h("p", {}, text)));
  render("page", h("div", { "data-key": `${isLocked()} ${pathOf(location.hash)}` }, content(page)));
  guardActions();
}

/** @param {Page | undefined} page */
function content(page) {
  if (isLocked()) return keyForm();
  if (view) return view();
  if (!failure) return h("p.loading", {}, t`Loading…`);
  return [
    heading(page?.label ?? title),
    failure.status === 0
      ? empty(t`Disconnected`, t`${failure.message} The console keeps trying.`)
      : empty(failure.status === 404 ? t`Not found` : t`This page cannot be shown`, failure.message),
  ];
}

/** @param {Page | undefined} open */
function bar(open) {
  const [tone, word] = connection();
  const [other, otherName] = language === "en" ? ["zh-Hans", "中文"] : ["en", "English"];
  const lock = () => {
    key.forget();
    location.reload();
  };
  return h("div.bar", {},
    h("button.skip", { onclick: () => byId("page").focus() }, t`Skip to content`),
    h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), h("span", {}, title)),
    h("nav", { "aria-label": t`Pages` }, site.pages.filter((page) => !page.isUnlisted).map((page) =>
      h("a", { href: `#/${page.path}`, "aria-current": page === open && "page" }, page.label))),
    h("div.session", {},
      h(`span.connection.${tone}`, {}, word),
      h("button.quiet", { lang: other, onclick: switchLanguage }, otherName),
      Boolean(key.get()) && !isLocked() && h("button.quiet", { onclick: lock }, t`Lock`)));
}

function connection() {
  const age = Date.now() - loadedAt;
  if (isLocked()) return ["neutral", t`Locked`];
  if (failure?.status === 0) return ["bad", t`Disconnected`];
  if (failure && failure.status >= 500) return ["warn", t`Unavailable`];
  if (view && age > LIVE_MS) return ["warn", t`${duration(Math.round(age / 1000))} old`];
  return alerts.length > 0 ? [alerts[0].tone, alerts[0].word] : ["good", t`Live`];
}

function keyForm() {
  const unlock = submitted((fields) => {
    key.set(fields.key.trim());
    // Another key may have other pages.
    site = { pages: [] };
    poll();
  });
  return h("form.card.gate", { onsubmit: unlock },
    h("h1", {}, t`This console needs a key`),
    h("p.muted", {}, t`It is kept until you close this tab.`),
    field(t`Key`, h("input", {
      name: "key", type: "password", required: true, autofocus: true, pattern: "[ -~]+", title: t`Printable ASCII`,
    })),
    Boolean(key.get()) && h("p.error", { role: "alert" }, failure?.message),
    h("button.primary", {}, t`Open the console`));
}

addEventListener("hashchange", async (event) => {
  const from = new URL(event.oldURL).hash;
  closeDialogs();
  backFrom = arrive(from) ? from : null;
  // A new search stays where it is; a new page starts at its top.
  if (pathOf(from) !== pathOf(location.hash)) {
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
// The page grows older also while no answer comes.
setInterval(() => render("bar", bar(locate().page)), POLL_MS);
poll();
