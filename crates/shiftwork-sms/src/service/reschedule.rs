//! Moves the waiting messages of a campaign to another time.

use jiff::Timestamp;
use shiftwork_store::{Error, Tx, params};

use super::{Selection, Service, Tally};
use crate::lifecycle::is_default_expiry;
use crate::message::CampaignId;
use crate::schema::COMMITTED;
use crate::settings::{Priority, Settings};
use crate::storage::write::time;
use crate::storage::write::walk::Walk;

#[derive(Debug, thiserror::Error)]
pub(crate) enum RescheduleError {
    /// Some messages were given an expiry that is not after the new time.
    #[error("some messages expire before that, at {0}")]
    WouldExpire(Timestamp),
    #[error(transparent)]
    Store(#[from] Error),
}

impl Service {
    /// Has the campaign's messages that were never tried wait for `send_at`. Without `expires_at`,
    /// a default expiry moves along, and one that was given stays.
    pub(crate) fn reschedule(
        &self,
        campaign: &CampaignId,
        send_at: Timestamp,
        expires_at: Option<Timestamp>,
    ) -> Result<Tally, RescheduleError> {
        let send_at = send_at.as_millisecond();
        let expires_at = expires_at.map(Timestamp::as_millisecond);
        if expires_at.is_none() {
            let find = |tx: &mut Tx| given_expiry_by(tx, self.settings(), campaign, send_at);
            if let Some(expiry) = self.store.read(find)? {
                return Err(RescheduleError::WouldExpire(time(expiry)));
            }
        }
        let walk = Walk::new(&self.store, Selection::of(campaign), move |entry, at| {
            entry.progress.reschedule(send_at, expires_at, at)
        });
        Ok(walk?.finish(&self.store, &self.current.context)?)
    }
}

/// The earliest expiry up to `time` that was given for a waiting message of the campaign.
fn given_expiry_by(
    tx: &mut Tx,
    settings: &Settings,
    campaign: &CampaignId,
    time: i64,
) -> Result<Option<i64>, Error> {
    let select = format!(
        "SELECT expires_at - due_at, min(expires_at) FROM sms_message
         WHERE campaign = $1 AND priority = $2 AND status = 'queued' AND round_attempts = 0
             AND expires_at <= $3 AND coalesce(account, '') = $4 AND {COMMITTED}
         GROUP BY 1"
    );
    let (name, account) = (&campaign.name, campaign.account.as_deref().unwrap_or(""));
    let mut given = Vec::new();
    for priority in Priority::ALL {
        for row in tx.query(&select, params![name, priority.as_str(), time, account])? {
            if !is_default_expiry(row.get(0)?, priority, settings) {
                given.push(row.get::<i64>(1)?);
            }
        }
    }
    Ok(given.into_iter().min())
}
