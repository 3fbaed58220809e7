// The dialog that changes a pool's settings.

import { ask } from "./dialog.js";
import { h } from "./dom.js";
import { post } from "./server.js";
import { field } from "./widgets.js";

/** @param {import("./toolkit.js").Pool} pool */
export function tuneButton(pool) {
  return ask("Tune", () => ({
    title: `Tune ${pool.name}`,
    confirm: "Apply",
    body: [
      h("p.muted", {}, "Changes apply at once and last until the program restarts. Shrinking loses no task."),
      h("div.fields", {},
        field("Core threads", number("core", pool.core_threads)),
        field("Maximum threads", number("max", pool.max_threads, { min: 1 })),
        field("Keep-alive", number("keepAlive", pool.keep_alive_seconds, { step: "any" }), "In seconds"),
        field("Queue capacity", number("capacity", pool.queue_capacity, { required: false }), "Empty for unbounded")),
    ],
    async act({ core, max, keepAlive, capacity }) {
      await post("console/tune", {
        pool: pool.name,
        core_threads: Number(core),
        max_threads: Number(max),
        keep_alive_seconds: Number(keepAlive),
        queue_capacity: capacity === "" ? null : Number(capacity),
      });
      return `Changed ${pool.name}.`;
    },
  }));
}

/**
 * @param {string} name
 * @param {number | null} value
 * @param {import("./dom.js").Attributes} attributes
 */
function number(name, value, attributes = {}) {
  return h("input", { name, value, type: "number", min: 0, required: true, ...attributes });
}
