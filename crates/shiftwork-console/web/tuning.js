// The dialog that changes a pool's settings.

import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { t } from "./language.js";
import { post } from "./server.js";
import { field } from "./widgets.js";

/** More digits are a slip, and would be rounded on the way. */
const WHOLE = /^\d{1,15}$/;
const DECIMAL = /^\d{1,15}(\.\d*)?$/;

/** @type {{name: "core_threads" | "max_threads" | "keep_alive_seconds" | "queue_capacity", label: string, form: RegExp, hint?: string}[]} */
const SETTINGS = [
  { name: "core_threads", label: t`Core threads`, form: WHOLE },
  { name: "max_threads", label: t`Maximum threads`, form: WHOLE },
  { name: "keep_alive_seconds", label: t`Keep-alive`, form: DECIMAL, hint: t`In seconds` },
  { name: "queue_capacity", label: t`Queue capacity`, form: WHOLE, hint: t`Empty for unbounded` },
];

/** @param {import("./toolkit.js").Pool} pool */
export function tuneButton(pool) {
  return ask(t`Tune`, () => ({
    title: t`Tune ${pool.name}`,
    confirm: t`Apply`,
    body: [
      h("p.muted", {}, t`Changes apply at once and last until the program restarts. Shrinking loses no task.`),
      // A field of the type "number" would drop what is no digit, and turn 10k into 10.
      h("div.fields", {}, SETTINGS.map(({ name, label, hint }) =>
        field(label, h("input", { name, value: pool[name], inputmode: "decimal", autocomplete: "off" }), hint))),
    ],
    async act(fields) {
      // What was left alone is not sent, as somebody else may have changed it meanwhile.
      const edited = SETTINGS.filter(({ name }) => fields[name] !== String(pool[name] ?? ""));
      const changes = edited.map((setting) => [setting.name, parse(setting, fields[setting.name])]);
      await post("console/tune", { pool: pool.name, ...Object.fromEntries(changes) });
      return t`Changed ${pool.name}.`;
    },
  }));
}

/**
 * @param {(typeof SETTINGS)[number]} setting
 * @param {string} typed
 */
function parse({ name, label, form }, typed) {
  const text = typed.normalize("NFKC").trim();
  if (text === "" && name === "queue_capacity") return null;
  if (!form.test(text)) throw new Error(t`${label} takes a number of up to 15 digits, and nothing else.`);
  return Number(text);
}
