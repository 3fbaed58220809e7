// The service's pages, in the order of the console's bar. Its queue is the database, shown as the backlog.

import { campaignsPage } from "./campaigns.js";
import { gatewaysPage } from "./gateways.js";
import { messagesPage } from "./messages.js";
import { overviewPage } from "./overview.js";
import { poolsPage } from "./pools.js";
import { repliesPage } from "./replies.js";
import { timersPage } from "./timers.js";

export const pages = [overviewPage, messagesPage, campaignsPage, gatewaysPage, repliesPage, poolsPage, timersPage];
