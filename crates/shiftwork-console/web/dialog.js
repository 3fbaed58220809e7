// Changing things: a button that acts at once, or a dialog that asks first. Each reports how it went.

import { h, render, submitted } from "./dom.js";
import { t } from "./language.js";
import { reload } from "./view.js";

/** @import { Child } from "./dom.js" */

const TOAST_MS = 6000;
/** Longer than a double click, and than it takes to notice that a button has changed. */
const GUARD_MS = 700;
let toastTimer = 0;

/** @type {WeakMap<Element, string>} Where each action's button was when it was last drawn. */
const positions = new WeakMap();
/** @type {WeakSet<Element>} The buttons whose actions are under way. */
const pending = new WeakSet();

/**
 * @param {string} label
 * @param {() => Promise<string>} act Resolves to the words that confirm it.
 */
export function action(label, act) {
  const onclick = async (/** @type {MouseEvent} */ { currentTarget, detail: clicks }) => {
    const button = /** @type {Element} */ (currentTarget);
    if (clicks > 1 || pending.has(button) || button.getAnimations().length > 0) return;
    pending.add(button);
    await act().then((done) => toast("good", done), (error) => toast("bad", error.message));
    pending.delete(button);
    reload();
  };
  const onkeydown = (/** @type {KeyboardEvent} */ event) => !(event.repeat && event.key === "Enter");
  return h("button.action", { "data-key": label, onclick, onkeydown }, label);
}

/** Makes deaf for a moment each action's button that is new or has moved: a click there was meant for another. */
export function guardActions() {
  for (const button of document.querySelectorAll("button.action")) {
    const { x, y } = button.getBoundingClientRect();
    const position = `${Math.round(x + scrollX)} ${Math.round(y + scrollY)}`;
    if (positions.get(button) !== position) button.animate({ pointerEvents: ["none", "none"] }, GUARD_MS);
    positions.set(button, position);
  }
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/**
 * @typedef {object} Dialog
 * @property {string} title
 * @property {Child} body
 * @property {string} confirm The label of the button that goes ahead.
 * @property {boolean} [dangerous]
 * @property {(fields: Record<string, string>) => Promise<string>} act Resolves to the words that confirm it.
 */

/**
 * A button that opens a dialog. If the action fails, the dialog stays open and says why.
 * @param {string} label
 * @param {() => Dialog} describe
 */
export function ask(label, describe) {
  const onclick = (/** @type {MouseEvent} */ { detail: clicks }) => clicks > 1 || open(describe());
  return h("button", { "data-key": label, "aria-haspopup": "dialog", onclick }, label);
}

/** @param {Dialog} dialog */
function open({ title, body, confirm, dangerous, act }) {
  const error = h("p.error", { role: "alert" });
  const button = h(dangerous ? "button.danger" : "button.primary", {
    // The second half of the double click that opened the dialog confirms nothing.
    onclick: (/** @type {MouseEvent} */ { detail: clicks }) => clicks <= 1,
  }, confirm);
  const onsubmit = submitted(async (fields) => {
    button.toggleAttribute("disabled", true);
    try {
      toast("good", await act(fields));
      dialog.close();
    } catch (failure) {
      error.textContent = /** @type {Error} */ (failure).message;
    }
    button.toggleAttribute("disabled", false);
    reload();
  });
  const dialog = /** @type {HTMLDialogElement} */ (h("dialog", { "aria-label": title },
    h("form", { onsubmit }, h("h2", {}, title), body, error,
      h("div.actions", {}, h("button", { type: "button", onclick: () => dialog.close() }, t`Close`), button))));
  dialog.addEventListener("close", () => dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * @param {"good" | "bad"} tone
 * @param {string} text
 */
function toast(tone, text) {
  render("toast", h(`p.${tone}`, {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => render("toast"), TOAST_MS);
}
