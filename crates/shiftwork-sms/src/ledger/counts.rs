//! Keeps `sms_count`, so that nobody has to count a million rows to show a total.

use std::collections::BTreeMap;

use shiftwork_store::{Result, Tx, params};

use crate::message::Status;

const ADD: &str = "
INSERT INTO sms_count (campaign, status, n, shard) VALUES ($1, $2, $3,
--sqlite 0
--postgres pg_backend_pid()
) ON CONFLICT (campaign, status, shard) DO UPDATE SET n = sms_count.n + excluded.n";

/// Changes to the counts, gathered so that a batch costs one statement for each count.
#[derive(Default)]
pub(crate) struct Counts<'a>(BTreeMap<(&'a str, Status), i64>);

impl<'a> Counts<'a> {
    pub(crate) fn add(&mut self, campaign: Option<&'a str>, status: Status, change: i64) {
        *self.0.entry((campaign.unwrap_or(""), status)).or_default() += change;
    }

    pub(crate) fn save(self, tx: &mut Tx) -> Result<()> {
        let changes = self.0.into_iter().filter(|&(_, change)| change != 0);
        let rows = changes.map(|((campaign, status), n)| params![campaign, status.as_str(), n]);
        tx.execute_many(ADD, rows).map(drop)
    }
}
