// The dialog that sends one message, and then opens its page.

import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { t } from "./language.js";
import { post } from "./server.js";
import { href } from "./view.js";
import { field, select } from "./widgets.js";

export function testSendButton() {
  return ask(t`Send a test`, () => {
    const keyFor = keyMaker();
    return {
      title: t`Send a test message`,
      confirm: t`Send`,
      body: [
        h("p.muted", {}, t`This is a real message, sent through your gateways.`),
        h("div.fields", {},
          field(t`To`, h("input", { name: "to", type: "tel", required: true })),
          field(t`Priority`, select("priority", [["urgent", t`Urgent`], ["normal", t`Normal`], ["bulk", t`Bulk`]], "normal"))),
        field(t`Text`, h("textarea", { name: "text", rows: 4, required: true, dir: "auto" })),
      ],
      async act(fields) {
        const message = await post("v1/messages", { ...fields, key: keyFor(fields) });
        location.hash = href("messages", message.id);
        return t`Stored as message ${message.id}.`;
      },
    };
  });
}

/**
 * Gives one key for each different message of a dialog. After a lost answer, pressing Send again then
 * sends nothing twice, and an edited message is not taken for the old one.
 */
export function keyMaker() {
  const token = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  /** @type {string[]} */
  const tried = [];
  return (/** @type {Record<string, string>} */ fields) => {
    const message = JSON.stringify(fields);
    if (!tried.includes(message)) tried.push(message);
    return `console-${token}-${tried.indexOf(message)}`;
  };
}
