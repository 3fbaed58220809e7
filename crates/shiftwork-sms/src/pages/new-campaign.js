// From a file to a campaign: upload it, and say how to read it. `review.js` has the steps after that.

import { caller } from "./caller.js";
import { h, submitted } from "./dom.js";
import { count } from "./format.js";
import { explain, t } from "./language.js";
import { loadReview } from "./review.js";
import { Failure, get, post, request, segment } from "./server.js";
import { href, redraw, reload } from "./view.js";
import { field, heading, item, meter, notice, select } from "./widgets.js";

/**
 * @typedef {Record<"campaign" | "text" | "sheet" | "to_column" | "encoding", string>
 *   & Record<"include_hidden" | "unique", boolean>} Choices
 * @typedef {object} Upload
 * @property {string} id
 * @property {"receiving" | "checking" | "refused" | "checked" | "storing" | "started"} state
 * @property {string} file_name
 * @property {number} check The number of the latest check.
 * @property {number} rows How far the check or the storing has come.
 * @property {Choices} choices
 * @property {string[]} sheets To choose from, if that is in doubt.
 * @property {string[]} columns
 * @property {string | null} error
 * @property {import("./review.js").Review | null} review
 */

const PATH = "new-campaign";
const CHUNK = 1 << 20;
const TRIES = 3;
const ENCODINGS = ["gb18030", "big5", "windows-1252", "utf-16le"];

/** @type {{sent: number, size: number} | null} */
let progress = null;
let problem = "";
/** The form no longer says what was checked. */
let isEdited = false;
addEventListener("hashchange", () => ([problem, isEdited] = ["", false]));

/** @type {import("./view.js").Page} */
export const newCampaignPage = {
  path: PATH,
  label: t`New campaign`,
  hasItems: true,
  isUnlisted: true,
  async load({ item: id, query }) {
    const title = heading.bind(null, t`New campaign`, { back: [t`Campaigns`, "#/campaigns"] });
    const trouble = () => problem && h("p.error", { role: "alert" }, problem);
    if (!id) return () => [title(), fileForm(), trouble()];
    /** @type {Upload} */
    const upload = await get(`console/uploads/${segment(id)}`);
    const review = upload.state === "checked" ? await loadReview(upload, query) : () => status(upload);
    const isOpen = !["storing", "started"].includes(upload.state);
    return () => [
      title(),
      isOpen && item({ name: upload.file_name }, choicesForm(upload), trouble()),
      h("div.stack", {}, isOpen && isEdited ? notice("neutral", t`Press Preview to see what would go out.`) : review()),
    ];
  },
};

function fileForm() {
  /** @type {[string, string][]} */
  const accounts = caller.accounts.map((name) => [name, name]);
  const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) => attempt(async () => {
    const [file, account] = [target.files?.[0], new FormData(target.form ?? undefined).get("account")];
    target.value = "";
    if (file) await send(file, String(account ?? ""));
  });
  return h("form.card.item", {},
    caller.admin && accounts.length > 0 && field(t`Account`, select("account", [["", t`None`], ...accounts], "")),
    field(t`List of recipients`,
      h("input", { type: "file", accept: ".xlsx,.csv,.tsv,.txt,.jsonl", disabled: progress !== null, onchange }),
      t`An Excel or WPS workbook (.xlsx), or a CSV file. Nothing is sent until you confirm it.`),
    progress && h("div", { role: "status" },
      t`Uploading: ${Math.floor((100 * progress.sent) / progress.size)}%`, meter(progress.size, ["blue", progress.sent])));
}

/**
 * In pieces, so that neither side holds the whole file in memory, and a lost answer costs one piece.
 * @param {File} file
 * @param {string} account
 */
async function send(file, account) {
  /** @type {Upload} */
  const { id, choices } = await post("console/uploads", { file_name: file.name, size: file.size, account: account || null });
  for (let sent = 0, failures = 0; sent < file.size;) {
    progress = { sent, size: file.size };
    redraw();
    try {
      await request(`console/uploads/${id}?offset=${sent}`, { method: "PUT", body: file.slice(sent, sent + CHUNK) });
      [sent, failures] = [sent + CHUNK, 0];
    } catch (error) {
      if (!(error instanceof Failure && error.status === 0) || ++failures === TRIES) throw error;
    }
  }
  await post(`console/uploads/${id}/check`, choices);
  location.hash = href(PATH, id);
}

/** @param {() => Promise<unknown>} act */
async function attempt(act) {
  problem = await act().then(() => "", (error) => error.message);
  progress = null;
  reload();
}

/** @param {Upload} upload */
function choicesForm({ id, choices, sheets, columns }) {
  const onsubmit = submitted((fields) => attempt(async () => {
    const flags = { include_hidden: "include_hidden" in fields, unique: "unique" in fields };
    await post(`console/uploads/${id}/check`, { ...choices, ...fields, ...flags });
    location.hash = href(PATH, id);
    isEdited = false;
  }));
  const oninput = () => {
    isEdited = true;
    redraw();
  };
  const onchange = (/** @type {{target: HTMLInputElement}} */ { target }) => target.form?.requestSubmit();
  const choose = (/** @type {"sheet" | "to_column" | "encoding"} */ name, /** @type {string} */ usual, /** @type {string[]} */ all) =>
    select(name, [["", usual], ...all.map((one) => /** @type {[string, string]} */ ([one, one]))], choices[name], { onchange });
  const tick = (/** @type {"include_hidden" | "unique"} */ name, /** @type {string} */ label) =>
    h("label.check", { "data-key": name }, h("input", { name, type: "checkbox", checked: choices[name], onchange }), label);
  return h("form.item", { onsubmit, oninput },
    h("div.fields", {},
      field(t`Campaign name`, h("input", { name: "campaign", value: choices.campaign, required: true, maxlength: 200 })),
      sheets.length > 0 && field(t`Sheet`, choose("sheet", t`Choose…`, sheets)),
      columns.length > 0 && field(t`Column of numbers`, choose("to_column", t`By its name`, columns))),
    field(t`Text`, h("textarea", { name: "text", rows: 4, dir: "auto" }, choices.text),
      t`Press a column to put it in the text. Leave the text empty if the file has a column of texts.`),
    h("div.actions", {}, columns.map((name) => h("button", { type: "button", "data-key": name, onclick: insert }, `{${name}}`))),
    tick("unique", t`Send only once to a repeated number`),
    h("div.fields", {},
      field(t`Encoding of a CSV file`, choose("encoding", "utf-8", ENCODINGS)),
      tick("include_hidden", t`Read hidden rows too`)),
    h("div.actions.last", {}, h("button.primary", {}, t`Preview`)));
}

/** @param {{currentTarget: HTMLButtonElement}} event */
function insert({ currentTarget: button }) {
  const text = /** @type {HTMLTextAreaElement} */ (button.form?.elements.namedItem("text"));
  text.setRangeText(button.textContent ?? "", text.selectionStart, text.selectionEnd, "end");
  text.focus();
  text.dispatchEvent(new Event("input", { bubbles: true }));
}

/** @param {Upload} upload */
function status({ state, rows, error, review, choices }) {
  const total = review?.rows ?? 0;
  switch (state) {
    case "checking":
      return notice("busy", t`Checking: ${count(rows)} rows so far`);
    case "storing":
      return h("div.card", { role: "status" }, t`Storing: ${count(rows)} of ${count(total)} rows`, meter(total, ["blue", rows]));
    case "started":
      return notice("good", t`The campaign ${choices.campaign} has been started.`, h("a", { href: "#/campaigns" }, t`Follow it`));
    default:
      return notice("warn", error ? explain(error) : t`The file has not arrived whole. Upload it again.`);
  }
}
