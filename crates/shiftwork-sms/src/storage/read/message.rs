//! A message as users see it.

use jiff::Timestamp;
use serde::Serialize;
use shiftwork_store::{Result, Row, Tx, params};
use utoipa::ToSchema;

use super::sql;
use super::waiting::WaitingFor;
use crate::message::{Checked, Fingerprint, MessageId, Status};
use crate::recipient::Numbering;
use crate::schema::COMMITTED;
use crate::settings::{Priority, Settings};

/// The columns that [`Message::from_row`] takes.
pub(super) const SELECT: &str = "SELECT id, recipient, sender, text, status, priority, parts, \
    attempts, possible_duplicate, error, error_code, gateway, campaign, reference, key, owner, \
    created_at, send_at, expires_at, sent_at, finished_at, updated_at, \
    paused AND finished_at IS NULL, request_digest, account, flash, callback_url, dlr_mask \
    FROM sms_message";

/// An outgoing message.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub(crate) struct Message {
    #[schema(value_type = String, example = "42")]
    pub(crate) id: MessageId,
    /// The recipient's number. Given as a `to`, it reaches the same handset. It has a `+` if it is
    /// outside the service's region, or if the setting `numbers` is `e164`. Empty once erased.
    pub(crate) to: String,
    /// Null when the gateway's own sender is used.
    pub(crate) from: Option<String>,
    /// As it goes out, signature and footer included. Empty once erased.
    pub(crate) text: String,
    /// Whether the handset shows it at once, and need not store it.
    pub(crate) flash: bool,
    pub(crate) status: Status,
    /// Why it has not gone yet. Null if only its turn has yet to come, or it is past waiting. The
    /// answer that stores it tells only of `time` and `hours`.
    pub(crate) waiting_for: Option<WaitingFor>,
    /// Whether an operator holds this one message. A pause of its campaign or gateway is not shown.
    pub(crate) paused: bool,
    pub(crate) priority: Priority,
    /// How many parts the text takes.
    pub(crate) parts: u32,
    pub(crate) attempts: u32,
    /// Whether a part was sent again while an earlier copy's fate was unknown.
    pub(crate) possible_duplicate: bool,
    /// What last went wrong, in words.
    pub(crate) error: Option<String>,
    /// The same as a code: the gateway's, or one such as `opted_out`.
    pub(crate) error_code: Option<String>,
    /// The one that had its last attempt, or is given its next. Null while any may take it.
    pub(crate) gateway: Option<String>,
    pub(crate) campaign: Option<String>,
    pub(crate) reference: Option<String>,
    pub(crate) key: Option<String>,
    /// Where its request asked to be told of it.
    pub(crate) callback_url: Option<String>,
    /// With this, `callback_url` is Kannel's `dlr-url`.
    #[serde(skip)]
    pub(crate) dlr_mask: Option<u8>,
    /// The account that sent it. Null if the settings had no `[account]` table for its API key.
    pub(crate) account: Option<String>,
    /// The name of the API key that sent it.
    #[serde(skip)]
    pub(crate) owner: Option<String>,
    /// See [`Fingerprint::digest`].
    #[serde(skip)]
    pub(crate) request_digest: Option<i64>,
    pub(crate) created_at: Timestamp,
    pub(crate) send_at: Option<Timestamp>,
    pub(crate) expires_at: Option<Timestamp>,
    /// When the gateway had accepted every part.
    pub(crate) sent_at: Option<Timestamp>,
    /// When it entered history.
    pub(crate) finished_at: Option<Timestamp>,
    pub(crate) updated_at: Timestamp,
}

impl Message {
    /// A message as it was at the moment it was stored, which saves reading it back.
    pub(crate) fn just_stored(
        id: MessageId,
        message: Checked,
        settings: &Settings,
        now: Timestamp,
    ) -> Self {
        let status = shown(Status::Queued, message.send_at, now.as_millisecond());
        Self {
            id,
            to: message.to.to_string(),
            from: message.from,
            text: message.text,
            flash: message.flash,
            status,
            waiting_for: WaitingFor::by_the_clock(status, message.priority, settings, now),
            paused: false,
            priority: message.priority,
            parts: message.parts,
            attempts: 0,
            possible_duplicate: false,
            error: None,
            error_code: None,
            gateway: None,
            campaign: message.campaign,
            reference: message.reference,
            key: message.key,
            callback_url: message.callback_url,
            dlr_mask: message.dlr_mask,
            account: message.account,
            owner: message.owner,
            request_digest: message.fingerprint.and_then(|it| it.digest),
            created_at: now,
            send_at: message.send_at.map(as_stored),
            expires_at: Some(as_stored(message.expires_at)),
            sent_at: None,
            finished_at: None,
            updated_at: now,
        }
    }

    /// Of the request that stored it.
    pub(crate) fn fingerprint(&self, numbering: Numbering) -> Fingerprint {
        Fingerprint {
            handset: numbering.handset(&self.to),
            text: self.text.clone(),
            digest: self.request_digest,
        }
    }

    /// Those of the messages that exist, as `tx` sees them, in no set order.
    pub(crate) fn read(tx: &mut Tx, numbering: Numbering, ids: &[MessageId]) -> Result<Vec<Self>> {
        let ids: Vec<i64> = ids.iter().map(|id| id.0).collect();
        let sql = format!("{SELECT} WHERE id = ANY($1) AND {COMMITTED}");
        let now = tx.now();
        tx.query_map(&sql, params![&ids], |row| {
            Self::from_row(row, numbering, now)
        })
    }

    pub(super) fn read_by_key(
        tx: &mut Tx,
        numbering: Numbering,
        owner: Option<&str>,
        keys: &[&str],
    ) -> Result<Vec<Self>> {
        let sql = format!(
            "{SELECT} WHERE key = ANY($1) AND key IS NOT NULL AND coalesce(owner, '') = $2"
        );
        let now = tx.now();
        tx.query_map(&sql, params![keys, owner.unwrap_or("")], |row| {
            Self::from_row(row, numbering, now)
        })
    }

    pub(super) fn from_row(row: &Row, numbering: Numbering, now: i64) -> Result<Self> {
        let (to, parts) = (row.get(1)?, row.get(6)?);
        let send_at = sql::optional_time(row, 17)?;
        Ok(Self {
            id: MessageId(row.get(0)?),
            // One with no parts failed its checks, and holds its number as it is shown.
            to: if parts > 0 { numbering.show(to) } else { to },
            from: row.get(2)?,
            text: row.get(3)?,
            flash: row.get(25)?,
            callback_url: row.get(26)?,
            dlr_mask: row.get(27)?,
            status: shown(sql::name(row, 4)?, send_at, now),
            waiting_for: None,
            paused: row.get(22)?,
            priority: sql::name(row, 5)?,
            parts,
            attempts: row.get(7)?,
            possible_duplicate: row.get(8)?,
            error: row.get(9)?,
            error_code: row.get(10)?,
            gateway: row.get(11)?,
            campaign: row.get(12)?,
            reference: row.get(13)?,
            key: row.get(14)?,
            account: row.get(24)?,
            owner: row.get(15)?,
            request_digest: row.get(23)?,
            created_at: sql::time(row, 16)?,
            send_at,
            expires_at: sql::optional_time(row, 18)?,
            sent_at: sql::optional_time(row, 19)?,
            finished_at: sql::optional_time(row, 20)?,
            updated_at: sql::time(row, 21)?,
        })
    }
}

/// `scheduled` is never stored: it is `queued` before its time.
fn shown(stored: Status, send_at: Option<Timestamp>, now: i64) -> Status {
    if stored == Status::Queued && send_at.is_some_and(|time| time.as_millisecond() > now) {
        Status::Scheduled
    } else {
        stored
    }
}

/// The database keeps milliseconds.
fn as_stored(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time)
}
