//! A file as a campaign: checked whole, compared with what is stored, and then imported.
//!
//! A row's key is its campaign, its recipient and its place among that recipient's rows. So the
//! same file can be sent again after a crash, or with rows added, and only what is new goes out.

mod left_out;
mod plan;
mod unapplied;

use std::collections::HashMap;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use shiftwork::Queue;

pub(crate) use left_out::{LeftOut, LeftOutRows};
pub(crate) use plan::{Plan, PlannedRow, Repeat};
pub(crate) use unapplied::{Field, Unapplied};

use super::Intake;
use super::import::StoredRow;
use crate::message::{CampaignId, Status};
use crate::opt_out;
use crate::settings::Priority;
use crate::storage::read::Campaign;
use crate::storage::write::quota::Charges;
use crate::time::local;

pub(crate) const NAME_IS_TAKEN: &str = "there is a campaign of this name: choose another";

/// What sending a file does to the campaign of that name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ImportMode {
    New,
    Resume,
    /// Adds rows to a campaign that has finished.
    Append,
}

impl ImportMode {
    /// Refuses a finished campaign unless `append` is set.
    pub(crate) fn of(intake: &Intake, id: &CampaignId, append: bool) -> Result<Self> {
        let Some(campaign) = intake
            .records()
            .campaign(id)?
            .filter(|campaign| campaign.total > 0)
        else {
            return Ok(Self::New);
        };
        let remaining = intake.records().remaining(Some(id))?;
        if remaining.active + remaining.stalled > 0 {
            return Ok(Self::Resume);
        }
        if !append {
            bail!(
                "the campaign {id} {}. To send the whole file anew, give it another name \
                 with --campaign; to send only its new rows, use --append",
                how_it_ended(&campaign, &intake.settings().timezone)
            );
        }
        Ok(Self::Append)
    }
}

fn how_it_ended(campaign: &Campaign, zone: &TimeZone) -> String {
    let (total, stored) = (campaign.total, local(campaign.created_at, zone));
    let canceled = campaign.counts.of(Status::Canceled);
    if canceled == total {
        format!("was stored on {stored}, and canceled before any of it went out")
    } else if campaign.state == "canceled" && canceled > 0 {
        format!(
            "was stored on {stored} and canceled, which stopped {canceled} of its {total} messages"
        )
    } else if canceled + campaign.counts.of(Status::Expired) == total {
        format!("was stored on {stored}, and expired")
    } else {
        format!("ran on {stored} and has finished")
    }
}

/// Whether the plan's campaign has no messages yet.
pub(crate) fn is_new(intake: &Intake, plan: &Plan) -> Result<bool> {
    let stored = intake.records().campaign(plan.campaign())?;
    Ok(stored.is_none_or(|campaign| campaign.total == 0))
}

/// Stores the rows that the campaign lacks, all or none, and says how many they were. It adds to a
/// campaign that exists only if it is given `unapplied`, for the changes that stored rows miss.
///
/// `progress` hears how many rows each batch had, and may call the import off with an error.
pub(crate) fn import(
    intake: &Intake,
    plan: &Plan,
    unapplied: Option<&mut Unapplied>,
    mut progress: impl FnMut(usize) -> Result<()>,
) -> Result<u64> {
    check_quota(intake, plan)?;
    let mut import = intake.begin_import(plan.campaign())?;
    // Asked only now: until this import began, another could still have committed.
    let mut unapplied = match is_new(intake, plan)? {
        true => None,
        false => Some(unapplied.context(NAME_IS_TAKEN)?),
    };
    let mut added = 0;
    read_ahead(
        plan.batches(intake.settings(), Timestamp::now())?,
        |batch| {
            let mut batch = batch?;
            let size = batch.len();
            if let Some(unapplied) = &mut unapplied {
                batch = without_stored(intake, plan, batch, unapplied)?;
            }
            if !batch.is_empty() {
                added += batch.len() as u64;
                let rows = batch.into_iter().map(|row| (row.message, row.place));
                import.add(rows.collect())?;
            }
            progress(size)
        },
    )?;
    import.add_file(&plan.columns, plan.left_out.read(0)?)?;
    import.commit()?;
    Ok(added)
}

/// Refuses a file whose new rows would exceed a quota of its account.
pub(crate) fn check_quota(intake: &Intake, plan: &Plan) -> Result<()> {
    let (settings, account) = (intake.settings(), plan.campaign().account.as_deref());
    let (mut used, now) = intake.store.read(|tx| {
        let used = Charges::read(tx, account.as_slice())?;
        Ok((used, tx.now()))
    })?;
    if used.take(settings, account, now, plan.parts).is_ok() {
        return Ok(());
    }
    let mut parts = plan.parts;
    if !is_new(intake, plan)? {
        parts = 0;
        for batch in plan.batches(settings, Timestamp::now())? {
            let new = without_stored(intake, plan, batch?, &mut Unapplied::default())?;
            parts += new
                .iter()
                .map(|it| u64::from(it.message.parts))
                .sum::<u64>();
        }
    }
    Ok(used.take(settings, account, now, parts)?)
}

/// Those of the rows' recipients whom an opt-out would stop.
pub(crate) fn opted_out(intake: &Intake, rows: &[PlannedRow]) -> Result<opt_out::Listed> {
    let bulk = (rows.iter()).filter(|row| row.message.priority == Priority::Bulk);
    let handsets = bulk.map(|row| row.message.to.handset().into()).collect();
    let numbering = intake.settings().numbering;
    Ok((intake.store).read(|tx| opt_out::among(tx, numbering, handsets))?)
}

/// Fetches the next batch while this one is stored, since sorted rows lie all over their file.
fn read_ahead<B: Send>(
    mut batches: impl Iterator<Item = B> + Send,
    store: impl FnMut(B) -> Result<()>,
) -> Result<()> {
    let (ahead, fetched) = Queue::bounded(1).split();
    std::thread::scope(|scope| {
        // An error in `store` drops the consumer, which ends the fetching.
        scope.spawn(move || batches.all(|batch| ahead.put(batch).is_ok()));
        fetched.into_iter().try_for_each(store)
    })
}

/// Drops the rows that the campaign has already. One whose text has changed is an error, and
/// other changes are noted in `unapplied`.
pub(crate) fn without_stored(
    intake: &Intake,
    plan: &Plan,
    batch: Vec<PlannedRow>,
    unapplied: &mut Unapplied,
) -> Result<Vec<PlannedRow>> {
    let (campaign, now) = (plan.campaign(), Timestamp::now());
    let recipients: Vec<&str> = batch.iter().map(|row| row.message.to.as_str()).collect();
    let stored = intake.campaign_rows(campaign, &recipients)?;
    let stored = stored
        .iter()
        .map(|it| ((it.recipient.as_str(), it.place), it));
    let stored: HashMap<_, _> = stored.collect();
    let mut new = Vec::new();
    for row in batch {
        match stored.get(&(row.message.to.as_str(), row.place)) {
            None => new.push(row),
            // An erased text cannot be compared.
            Some(same) if same.text.is_empty() || same.text == row.message.text => {
                // A row's sender may have gained a `+`.
                let mut asked = plan.common().clone();
                asked.from = row.message.from;
                unapplied.note(same, &asked, now, &intake.settings().timezone);
            }
            Some(StoredRow { text, .. }) => bail!(
                "line {}: the text for {} has changed since the campaign {campaign} stored it, \
                 from {text:?} to {:?}. Put it back, or name a new campaign with --campaign",
                row.line,
                row.message.to,
                row.message.text
            ),
        }
    }
    Ok(new)
}
