//! Keeps `sms_count`, so that nobody has to count a million rows to show a total.

use std::collections::BTreeMap;

use shiftwork_store::{Batch, Result, Tx, params};

use crate::message::Status;

const ADD: Batch = Batch::Insert {
    into: "sms_count (campaign, account, status, n)",
    on_conflict: "ON CONFLICT (campaign, account, status, shard)
                  DO UPDATE SET n = sms_count.n + excluded.n",
};

/// The account and the campaign under which a message is counted.
pub(crate) type CountedUnder<'a> = (Option<&'a str>, Option<&'a str>);

/// Changes to the counts, gathered so that a batch costs one statement.
#[derive(Default)]
pub(crate) struct CountChanges<'a>(BTreeMap<(&'a str, &'a str, Status), i64>);

impl<'a> CountChanges<'a> {
    pub(crate) fn add(
        &mut self,
        (account, campaign): CountedUnder<'a>,
        status: Status,
        change: i64,
    ) {
        let key = (campaign.unwrap_or(""), account.unwrap_or(""), status);
        *self.0.entry(key).or_default() += change;
    }

    pub(crate) fn save(self, tx: &mut Tx) -> Result<()> {
        let changes = self.0.into_iter().filter(|&(_, change)| change != 0);
        let rows = changes
            .map(|((campaign, account, status), n)| params![campaign, account, status.as_str(), n]);
        tx.send_batch(ADD, rows).map(drop)
    }
}
