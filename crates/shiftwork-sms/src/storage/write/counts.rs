//! Keeps `sms_count`, so that nobody has to count a million rows to show a total.

use std::collections::BTreeMap;

use shiftwork_store::{Batch, Dialect, Result, Tx, params};

use crate::message::Status;

const ON_CONFLICT: &str =
    "ON CONFLICT (campaign, account, status, shard) DO UPDATE SET n = sms_count.n + excluded.n";

/// The account and the campaign under which a message is counted.
pub(crate) type CountedUnder<'a> = (Option<&'a str>, Option<&'a str>);

/// Changes to the counts, gathered so that a batch costs one statement.
#[derive(Default)]
pub(crate) struct Counts<'a>(BTreeMap<(&'a str, &'a str, Status), i64>);

impl<'a> Counts<'a> {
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
        let changes =
            changes.map(|((campaign, account, status), n)| (campaign, account, status.as_str(), n));
        let into = "sms_count (campaign, account, status, n, shard)";
        if tx.dialect() == Dialect::Sqlite {
            let (on_conflict, rows) = (
                ON_CONFLICT,
                changes.map(|it| params![it.0, it.1, it.2, it.3, 0]),
            );
            return tx
                .send_batch(Batch::Insert { into, on_conflict }, rows)
                .map(drop);
        }
        // Each connection has a shard of its own, so that no writer waits for another here.
        let add = format!(
            "INSERT INTO {into} SELECT *, pg_backend_pid() FROM unnest($1, $2, $3, $4) {ON_CONFLICT}"
        );
        let (campaigns, accounts, statuses, counts): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            changes.collect();
        let columns = params![&campaigns, &accounts, &statuses, &counts];
        tx.send_if(!counts.is_empty(), |tx| tx.send(&add, columns))
            .map(drop)
    }
}
