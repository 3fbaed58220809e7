// What the key that opened the console may do. The service checks each request again.

import { get } from "./server.js";

export const caller = {
  admin: false,
  /** @type {string[]} The accounts that it may act for. */
  accounts: [],
};

export async function loadCaller() {
  Object.assign(caller, await get("console/caller"));
}
