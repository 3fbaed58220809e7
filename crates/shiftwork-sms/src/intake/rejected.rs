//! Enters in history the messages that were refused, when nobody is waiting to be told so.

use jiff::Timestamp;
use shiftwork_outbox::seam;
use shiftwork_store::{Batch, Result, Tx, params};

use super::admission::{NotAdmitted, Origin, count};
use crate::lifecycle::Fault;
use crate::logging;
use crate::message::{Checked, Draft, FileRow, Invalid, MessageId, Status};
use crate::routing;
use crate::settings::Settings;
use crate::storage::read::Message;
use crate::storage::write::{Context, TOPIC};
use crate::webhook::{self, Changed};

const INSERT: Batch = Batch::insert(
    "sms_message (id, recipient, sender, text, priority, campaign, reference, owner, account,
         import, place, status, parts, error_code, error, created_at, send_at, expires_at,
         due_at, finished_at, updated_at, flash, line, cells)",
);

/// A message that failed its checks, or was not admitted.
pub(crate) struct Rejected {
    /// May hold anything at all.
    draft: Draft,
    /// Zero unless it passed its checks, and so could be retried.
    parts: u32,
    fault: Fault,
    origin: Option<Origin>,
    file_row: Option<FileRow>,
}

impl Rejected {
    pub(crate) fn new(message: &Checked, why: &NotAdmitted, origin: Option<Origin>) -> Self {
        let code = match why {
            NotAdmitted::OverLimit { .. } => Fault::RECIPIENT_LIMIT,
            NotAdmitted::OverQuota(_) => Fault::OVER_QUOTA,
            NotAdmitted::KeyReused => Fault::INVALID,
        };
        let draft = Draft {
            to: message.to.as_str().into(),
            text: message.text.clone(),
            flash: message.flash,
            from: message.from.clone(),
            priority: message.priority,
            send_at: message.send_at,
            expires_at: Some(message.expires_at),
            campaign: message.campaign.clone(),
            reference: message.reference.clone(),
            owner: message.owner.clone(),
            ..Draft::default()
        };
        Self {
            draft,
            parts: message.parts,
            fault: Fault::new(code, why.to_string()),
            origin,
            file_row: message.file_row.clone(),
        }
    }

    pub(crate) fn invalid(mut draft: Draft, invalid: &Invalid) -> Self {
        (draft.send_at, draft.expires_at) = (None, None);
        Self {
            draft,
            parts: 0,
            fault: Fault::new(Fault::INVALID, invalid.to_string()),
            origin: None,
            file_row: None,
        }
    }

    /// Leaves it only what can be stored and shown.
    fn clean(&mut self, settings: &Settings) {
        let (draft, numbering) = (&mut self.draft, settings.numbering);
        // A row that failed its checks has no parts, and is shown as it is stored, since its
        // recipient may be no number. So a good number is put in the form to show.
        if let Ok(number) = numbering.parse(&draft.to)
            && (self.parts == 0 && numbering.region.is_some())
        {
            draft.to = number.to_string();
        }
        let labels = [&mut draft.from, &mut draft.campaign, &mut draft.reference];
        for label in labels.into_iter().flatten().chain([&mut draft.to]) {
            *label = printable(label, 200);
        }
        draft.campaign.take_if(|name| name.trim().is_empty());
        draft.text = match settings.priority(draft.priority).erase_text {
            true => String::new(),
            false => draft.text.replace('\0', "\u{FFFD}"),
        };
        self.fault.words = printable(&self.fault.words, 1000);
    }
}

/// Stores them as `failed`, and returns their ids in order. Their keys stay free for corrected messages.
pub(crate) fn store(
    tx: &mut Tx,
    context: &Context,
    mut all: Vec<Rejected>,
) -> Result<Vec<MessageId>> {
    all.iter_mut().for_each(|it| it.clean(&context.settings));
    // A message's id is that of an item in the outbox, so each gets an item for a moment.
    let places = Vec::from_iter(all.iter().map(|it| routing::no_queue(it.draft.priority)));
    let (ids, now) = (seam::add_items(tx, TOPIC, &places)?, tx.now());
    seam::remove(tx, &ids)?;
    let account_of = |it: &Rejected| {
        let account = context.settings.account(it.draft.owner.as_deref());
        account.map(|account| &*account.name)
    };
    let rows = all.iter().zip(&ids).map(|(it, &id)| {
        params![
            id,
            &it.draft.to,
            it.draft.from.as_ref(),
            &it.draft.text,
            it.draft.priority.as_str(),
            it.draft.campaign.as_ref(),
            it.draft.reference.as_ref(),
            it.draft.owner.as_ref(),
            account_of(it),
            it.origin.map(|origin| origin.import),
            it.origin.map(|origin| origin.place),
            Status::Failed.as_str(),
            it.parts,
            &it.fault.code,
            &it.fault.words,
            now,
            it.draft.send_at.map(Timestamp::as_millisecond),
            it.draft.expires_at.map_or(now, Timestamp::as_millisecond),
            now,
            now,
            now,
            it.draft.flash,
            it.file_row.as_ref().map(|row| row.line),
            it.file_row.as_ref().map(|row| &row.cells),
        ]
    });
    tx.send_batch(INSERT, rows)?;
    for (Rejected { draft, fault, .. }, &id) in all.iter().zip(&ids) {
        let (to, code) = (logging::masked(&draft.to), fault.code.clone());
        let cause = logging::redacted(&fault.words);
        tx.after_commit(move || tracing::warn!(id, to, code, cause, "a message was not admitted"));
    }

    let stored = Vec::from_iter(ids.iter().copied().map(MessageId));

    // The rows of an import are counted when it is committed.
    let direct = all.iter().zip(ids).filter(|it| it.0.origin.is_none());
    let (campaigns, ids): (Vec<_>, Vec<_>) = (direct.map(|(it, id)| {
        (
            ((account_of(it), it.draft.campaign.as_deref()), 1),
            MessageId(id),
        )
    }))
    .unzip();
    if ids.is_empty() {
        return Ok(stored);
    }
    count(tx, Status::Failed, campaigns)?;
    let messages = Message::read(tx, context.settings.numbering, &ids)?;
    let changes = messages.into_iter().map(|message| Changed {
        message,
        was_sent: false,
        writes: &[],
    });
    webhook::messages_changed(tx, &context.settings, changes)?;
    Ok(stored)
}

fn printable(text: &str, most: usize) -> String {
    let visible = |c: char| if c.is_control() { '\u{FFFD}' } else { c };
    text.chars().take(most).map(visible).collect()
}
