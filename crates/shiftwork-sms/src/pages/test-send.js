// The dialog that sends one message, and then opens its page.

import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { post } from "./server.js";
import { href } from "./view.js";
import { field, select } from "./widgets.js";

export function testSendButton() {
  return ask("Send a test", () => {
    const token = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
    return {
      title: "Send a test message",
      confirm: "Send",
      body: [
        h("p.muted", {}, "This is a real message, sent through your gateways."),
        h("div.fields", {},
          field("To", h("input", { name: "to", type: "tel", required: true })),
          field("Priority", select("priority", [["urgent", "Urgent"], ["normal", "Normal"], ["bulk", "Bulk"]], "normal"))),
        field("Text", h("textarea", { name: "text", rows: 4, required: true, dir: "auto" })),
      ],
      async act(fields) {
        // With a key, pressing Send again after a lost answer sends nothing twice.
        const message = await post("v1/messages", { ...fields, key: `console-${token}` });
        location.hash = href("messages", message.id);
        return `Stored as message ${message.id}.`;
      },
    };
  });
}
