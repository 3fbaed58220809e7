// The service's pages, in the order of the console's bar.

import { campaignsPage } from "./campaigns.js";
import { gatewaysPage } from "./gateways.js";
import { messagesPage } from "./messages.js";
import { overviewPage } from "./overview.js";
import { repliesPage } from "./replies.js";

export const pages = [overviewPage, messagesPage, campaignsPage, gatewaysPage, repliesPage];
