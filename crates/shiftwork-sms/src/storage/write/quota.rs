//! Keeps `sms_quota`: the parts that count against each account's daily and monthly quotas.
//!
//! A message counts on the day when it was stored or retried: with all its parts until it ends, and
//! then with those that may have gone out. Whoever asks for more holds the account's lock, so a
//! quota is exact across nodes. Giving back needs no lock, so dispatch never waits for intake.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use shiftwork_store::{Batch, Reply, Result, Tx, params};

use super::rows::time;
use crate::lifecycle::{Outcome, Progress};
use crate::settings::{Account, Settings};
use crate::time::end_of;

const USED: &str = "
SELECT account, day, CAST(sum(parts) AS BIGINT) FROM sms_quota WHERE account = ANY($1)
GROUP BY account, day";

const ADD: Batch = Batch::Insert {
    into: "sms_quota (account, day, parts)",
    on_conflict: "ON CONFLICT (account, day, shard)
                  DO UPDATE SET parts = sms_quota.parts + excluded.parts",
};

/// Parts by account and day: what has been used, or changes to that.
#[derive(Clone, Default)]
pub(crate) struct Charges(BTreeMap<(String, i64), i64>);

/// What an account has used in the current day or month.
#[derive(serde::Serialize)]
pub(crate) struct Quota {
    /// `daily` or `monthly`.
    pub(crate) period: &'static str,
    pub(crate) used: u64,
    pub(crate) limit: Option<u32>,
    last_day: Date,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct OverQuota {
    cause: String,
    /// Until the quota begins anew.
    pub(crate) retry_after: Duration,
}

/// Those of the named accounts that have a quota.
pub(crate) struct Limited<'a>(BTreeSet<&'a str>);

impl<'a> Limited<'a> {
    pub(crate) fn among<'n>(
        settings: &'a Settings,
        names: impl IntoIterator<Item = Option<&'n str>>,
    ) -> Self {
        let accounts = names.into_iter().filter_map(|name| settings.account(name));
        let limited = accounts.filter(|it| it.daily_parts.or(it.monthly_parts).is_some());
        Self(limited.map(|account| &*account.name).collect())
    }

    /// What to hold before [`ask`](Self::ask).
    pub(crate) fn locks(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(|account| format!("quota {account}"))
    }

    /// The reply is for [`Charges::receive`].
    pub(crate) fn ask(&self, tx: &mut Tx) -> Result<Reply> {
        let names = Vec::from_iter(self.0.iter().copied());
        tx.send_if(!names.is_empty(), |tx| tx.send(USED, params![&names]))
    }

    /// Locks the accounts, and reads what they have used.
    pub(crate) fn lock_and_read(&self, tx: &mut Tx) -> Result<Charges> {
        tx.lock(self.locks())?;
        let used = self.ask(tx)?;
        Charges::receive(tx, used)
    }
}

impl Charges {
    /// What some accounts have used, with no lock.
    pub(crate) fn read(tx: &mut Tx, accounts: &[&str]) -> Result<Self> {
        let used = tx.send(USED, params![accounts])?;
        Self::receive(tx, used)
    }

    pub(crate) fn receive(tx: &mut Tx, used: Reply) -> Result<Self> {
        let used = tx.receive_map(used, |row| Ok(((row.take(0)?, row.get(1)?), row.get(2)?)));
        used.map(Self)
    }

    /// Counts `parts`, which may be negative, on the day of the time `at`.
    pub(crate) fn add(&mut self, account: Option<&str>, at: i64, zone: &TimeZone, parts: i64) {
        if let Some(account) = account.filter(|_| parts != 0) {
            let day = stored_day(date(at, zone));
            *self.0.entry((account.to_owned(), day)).or_default() += parts;
        }
    }

    /// Like [`add`](Self::add), unless that would exceed a quota.
    pub(crate) fn take(
        &mut self,
        settings: &Settings,
        account: Option<&str>,
        at: i64,
        parts: u64,
    ) -> Result<(), OverQuota> {
        let (zone, Some(account)) = (&settings.timezone, settings.account(account)) else {
            return Ok(());
        };
        // The monthly one comes first, since it takes longer to begin anew.
        for quota in self.quotas(account, at, zone).into_iter().rev() {
            let Some(limit) = quota.limit else { continue };
            let (left, period) = (u64::from(limit).saturating_sub(quota.used), quota.period);
            if parts > left {
                let ends = end_of(quota.last_day, zone).map_or(at, |end| end.as_millisecond());
                return Err(OverQuota {
                    cause: format!(
                        "the account {:?} has {left} left of its {period} quota of {limit} parts, \
                         and this needs {parts}",
                        account.name
                    ),
                    retry_after: Duration::from_millis(ends.abs_diff(at)),
                });
            }
        }
        self.add(Some(&account.name), at, zone, parts as i64);
        Ok(())
    }

    /// The account's day and month at the time `at`.
    pub(crate) fn quotas(&self, account: &Account, at: i64, zone: &TimeZone) -> [Quota; 2] {
        let quota = |period, limit, first_day, last_day| {
            let key = |day| (account.name.clone(), stored_day(day));
            let days = self.0.range(key(first_day)..=key(last_day));
            Quota {
                period,
                used: u64::try_from(days.map(|it| it.1).sum::<i64>()).unwrap_or(0),
                limit,
                last_day,
            }
        };
        let day = date(at, zone);
        let (first, last) = (day.first_of_month(), day.last_of_month());
        [
            quota("daily", account.daily_parts, day, day),
            quota("monthly", account.monthly_parts, first, last),
        ]
    }

    /// Adds these changes to what is stored.
    pub(crate) fn save(&self, tx: &mut Tx) -> Result<()> {
        let changes = self.0.iter().filter(|(_, parts)| **parts != 0);
        let rows = changes.map(|((account, day), parts)| params![account, *day, *parts]);
        tx.send_batch(ADD, rows).map(drop)
    }
}

/// How many parts of a message count against its account's quotas.
pub(super) fn charged(progress: &Progress) -> i64 {
    if progress.is_live() {
        return progress.parts.into();
    }
    // Parts go out in order.
    let gone = progress
        .writes
        .iter()
        .filter(|it| it.outcome != Outcome::Refused);
    gone.map(|write| write.part).max().unwrap_or(0).into()
}

/// Deletes the days of months that are over.
pub(crate) fn purge(tx: &mut Tx, zone: &TimeZone) -> Result<()> {
    let yesterday = date(tx.now() - 24 * 60 * 60 * 1000, zone);
    let first_kept = stored_day(yesterday.first_of_month());
    (tx.send("DELETE FROM sms_quota WHERE day < $1", params![first_kept])).map(drop)
}

fn date(at: i64, zone: &TimeZone) -> Date {
    zone.to_datetime(time(at)).date()
}

fn stored_day(day: Date) -> i64 {
    i64::from(day.year()) * 10_000 + i64::from(day.month()) * 100 + i64::from(day.day())
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use jiff::Timestamp;

    use super::*;

    #[test]
    fn days_and_months_begin_at_midnight_in_the_zone_of_the_service() {
        let text = "timezone = 'Asia/Shanghai'\n[account.a]\ndaily_parts = 5\nmonthly_parts = 8";
        let settings = Settings::parse(text, Path::new("")).unwrap();
        let mut used = Charges::default();
        let mut wait = |at: &str, parts| {
            let at = at.parse::<Timestamp>().unwrap().as_millisecond();
            let over = used.take(&settings, Some("a"), at, parts).err();
            over.map(|it| it.retry_after)
        };
        let hours = |hours| Some(Duration::from_hours(hours));
        assert_eq!(wait("2026-01-29T00:00+08", 5), None);
        assert_eq!(wait("2026-01-29T23:00+08", 1), hours(1));
        assert_eq!(wait("2026-01-30T00:00+08", 4), hours(48));
        assert_eq!(wait("2026-01-30T00:00+08", 3), None);
        assert_eq!(wait("2026-01-31T23:00+08", 1), hours(1));
        assert_eq!(wait("2026-02-01T00:00+08", 5), None);
    }
}
