// The service's pages, in the order of the console's bar. Its queue is the database, shown as the backlog.

import { loadAlerts } from "./alerts.js";
import { caller, loadCaller } from "./caller.js";
import { campaignsPage } from "./campaigns.js";
import { gatewaysPage } from "./gateways.js";
import { messagesPage } from "./messages.js";
import { newCampaignPage } from "./new-campaign.js";
import { optOutsPage } from "./opt-outs.js";
import { overviewPage } from "./overview.js";
import { poolsPage } from "./pools.js";
import { repliesPage } from "./replies.js";
import { timersPage } from "./timers.js";
import { usagePage } from "./usage.js";

/** @returns {Promise<import("./view.js").Site>} */
export async function open() {
  await loadCaller();
  const forMarketing = [campaignsPage, newCampaignPage, optOutsPage, usagePage];
  const pages = caller.admin
    ? [overviewPage, messagesPage, ...forMarketing, gatewaysPage, repliesPage, poolsPage, timersPage]
    : forMarketing;
  return { pages, alerts: loadAlerts };
}
