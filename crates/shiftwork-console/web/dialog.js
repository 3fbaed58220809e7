// Changing things: a button that acts at once, or a dialog that asks first. Each reports how it went.

import { h, render, submitted } from "./dom.js";
import { reload } from "./view.js";

/** @import { Child } from "./dom.js" */

const TOAST_MS = 6000;
let toastTimer = 0;

/**
 * @param {string} label
 * @param {() => Promise<string>} act Resolves to the words that confirm it.
 */
export function action(label, act) {
  let pending = false;
  const onclick = async () => {
    if (pending) return;
    pending = true;
    await act().then((done) => toast("good", done), (error) => toast("bad", error.message));
    pending = false;
    reload();
  };
  return h("button", { "data-key": label, onclick }, label);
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
  return h("button", { "data-key": label, "aria-haspopup": "dialog", onclick: () => open(describe()) }, label);
}

/** @param {Dialog} dialog */
function open({ title, body, confirm, dangerous, act }) {
  const error = h("p.error", { role: "alert" });
  const button = h(dangerous ? "button.danger" : "button.primary", {}, confirm);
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
      h("div.actions", {}, h("button", { type: "button", onclick: () => dialog.close() }, "Close"), button))));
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
