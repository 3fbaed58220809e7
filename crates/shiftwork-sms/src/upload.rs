//! A file on its way from the console to a campaign: received in pieces, checked as often as the
//! user likes, and started once.
//!
//! An upload lives in the process that received it, in a file that has no name and goes with the
//! process. Between two steps it holds little memory, since starting it reads the file again.

mod choices;
mod registry;
mod review;

use std::fs::File;
use std::io::{Seek, SeekFrom, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;
use serde::Serialize;

pub(crate) use choices::FileChoices;
pub(crate) use registry::{MAX_SIZE, Uploads};
use review::Review;

use crate::files::{self, Doubt};
use crate::intake::Intake;
use crate::intake::campaign::{self, LeftOut, LeftOutRows, Plan};
use crate::message::Draft;
use crate::process::lock;

pub(crate) struct Upload {
    pub(crate) account: Option<String>,
    size: u64,
    /// Whoever reads or writes it moves its position. It is gone once the campaign is stored.
    file: Mutex<Option<File>>,
    /// The rows that the last check left out.
    left_out: Mutex<Option<LeftOutRows>>,
    status: Mutex<UploadView>,
}

/// What the page shows.
#[derive(Clone, Default, Serialize)]
pub(crate) struct UploadView {
    id: String,
    file_name: String,
    state: State,
    /// The number of the last check. A test and the start must name it, so that what goes out is
    /// what the user saw.
    check: u32,
    /// How far the check or the storing has come.
    rows: u64,
    choices: FileChoices,
    sheets: Vec<String>,
    columns: Vec<String>,
    error: Option<String>,
    review: Option<Review>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    #[default]
    Receiving,
    Checking,
    Refused,
    Checked,
    Storing,
    Started,
}

/// Work that may take minutes.
pub(crate) type Job = Box<dyn FnOnce(&Intake) + Send>;

const STALE: &str = "the file has been checked anew since: look at the preview again";

impl Upload {
    fn new(id: String, account: Option<String>, file_name: String, size: u64) -> Result<Self> {
        let status = UploadView {
            id,
            choices: FileChoices::for_file(&file_name),
            file_name,
            ..UploadView::default()
        };
        Ok(Self {
            account,
            size,
            file: Mutex::new(Some(tempfile::tempfile()?)),
            left_out: Mutex::default(),
            status: Mutex::new(status),
        })
    }

    pub(crate) fn status(&self) -> UploadView {
        lock(&self.status).clone()
    }

    /// A piece may come twice, but none may be skipped.
    pub(crate) fn receive(&self, offset: u64, piece: &[u8]) -> Result<()> {
        let is_open = || lock(&self.status).state == State::Receiving;
        ensure!(is_open(), "the file has been received already");
        let file = lock(&self.file);
        let Some(mut file) = file.as_ref().filter(|_| is_open()) else {
            bail!("the file has been received already");
        };
        let fits = offset <= file.metadata()?.len() && offset + piece.len() as u64 <= self.size;
        ensure!(fits, "this piece is not the next of the file");
        file.seek(SeekFrom::Start(offset))?;
        Ok(file.write_all(piece)?)
    }

    /// Calls off a check that is under way, and gives the job for a new one.
    pub(crate) fn check(self: &Arc<Self>, choices: FileChoices) -> Result<Job> {
        let mut status = lock(&self.status);
        let has_begun = matches!(status.state, State::Storing | State::Started);
        ensure!(!has_begun, "the campaign has been started already");
        status.check += 1;
        (status.state, status.rows, status.choices) = (State::Checking, 0, choices);
        (status.error, status.review) = (None, None);
        Ok(self.job(status.check, |upload, intake, check| {
            let plan = upload.plan(intake, check, None)?;
            let review = Review::of(intake, &plan)?;
            let mut left_out = lock(&upload.left_out);
            let mut status = upload.status_of(check)?;
            status.columns = named(&plan.columns);
            (status.state, status.review) = (State::Checked, Some(review));
            *left_out = Some(plan.left_out);
            Ok(())
        }))
    }

    /// Gives the job that stores the campaign, unless an earlier call has.
    pub(crate) fn start(
        self: &Arc<Self>,
        check: u32,
        send_at: Option<Timestamp>,
    ) -> Result<Option<Job>> {
        let mut status = self.status_of(check)?;
        let review = match (status.state, &status.review) {
            (State::Storing | State::Started, _) => return Ok(None),
            (State::Checked, Some(review)) => review.clone(),
            _ => bail!(STALE),
        };
        send_at.map(refuse_past).transpose()?;
        (status.state, status.rows) = (State::Storing, 0);
        Ok(Some(self.job(check, move |upload, intake, check| {
            let plan = upload.plan(intake, check, send_at)?;
            ensure!(
                review.is_of(&plan),
                "the settings have changed since the preview: look at it again"
            );
            ensure!(plan.valid > 0, "the file has no good row");
            campaign::import(intake, &plan, None, |rows| {
                lock(&upload.status).rows += rows as u64;
                Ok(())
            })?;
            (*lock(&upload.file), *lock(&upload.left_out)) = (None, None);
            lock(&upload.status).state = State::Started;
            Ok(())
        })))
    }

    /// The first row's message, for another recipient and outside the campaign.
    pub(crate) fn test_message(&self, check: u32, to: String) -> Result<Draft> {
        let status = self.status_of(check)?;
        let Some(first) = status.review.as_ref().and_then(|it| it.first.clone()) else {
            bail!(STALE);
        };
        Ok(Draft {
            to,
            campaign: None,
            ..first
        })
    }

    pub(crate) fn left_out(&self, skipped: usize, most: usize) -> Result<Vec<LeftOut>> {
        match &*lock(&self.left_out) {
            Some(rows) => rows.read(skipped)?.take(most).collect(),
            None => Ok(Vec::new()),
        }
    }

    /// Shows why a job has failed, or never ran.
    pub(crate) fn refuse(&self, check: u32, error: &anyhow::Error) {
        let Ok(mut status) = self.status_of(check) else {
            return;
        };
        match error.downcast_ref() {
            Some(Doubt::Sheet(names)) => status.sheets.clone_from(names),
            Some(Doubt::Columns { names, .. }) => status.columns = named(names),
            None => {}
        }
        (status.state, status.error) = (State::Refused, Some(format!("{error:#}")));
    }

    fn job(
        self: &Arc<Self>,
        check: u32,
        work: impl FnOnce(&Self, &Intake, u32) -> Result<()> + Send + 'static,
    ) -> Job {
        let upload = self.clone();
        Box::new(move |intake| {
            // The page would otherwise wait for ever. The panic hook has logged the cause.
            let done = catch_unwind(AssertUnwindSafe(|| work(&upload, intake, check)));
            let done = done.unwrap_or_else(|_| bail!("the service failed; its log says why"));
            done.unwrap_or_else(|error| upload.refuse(check, &error));
        })
    }

    fn plan(&self, intake: &Intake, check: u32, send_at: Option<Timestamp>) -> Result<Plan> {
        let (settings, status) = (intake.settings(), self.status_of(check)?.clone());
        let common = (status.choices).common(self.account.as_deref(), send_at, settings);
        ensure!(
            common.owner == self.account,
            "the account has left the settings"
        );
        let (options, file) = (status.choices.options()?, lock(&self.file));
        let Some(file) = file.as_ref() else {
            bail!(STALE);
        };
        let is_whole = file.metadata()?.len() == self.size;
        ensure!(is_whole, "the file has not arrived whole: upload it again");

        let (mut file, name) = (file.try_clone()?, status.file_name.as_ref());
        file.rewind()?;
        let read = |visit: files::Visit| files::read_open(file, name, &options, visit);
        let plan = Plan::check(read, common, status.choices.unique, settings, |_, _| {
            let mut status = self.status_of(check)?;
            status.rows += u64::from(status.state == State::Checking);
            Ok(())
        })?;
        ensure!(campaign::is_new(intake, &plan)?, campaign::NAME_IS_TAKEN);
        Ok(plan)
    }

    fn status_of(&self, check: u32) -> Result<MutexGuard<'_, UploadView>> {
        let status = lock(&self.status);
        ensure!(status.check == check, STALE);
        Ok(status)
    }
}

impl UploadView {
    pub(crate) fn check(&self) -> u32 {
        self.check
    }
}

/// On a page, a time in the past is a slip, and would send the campaign at once.
pub(crate) fn refuse_past(time: Timestamp) -> Result<()> {
    ensure!(time > Timestamp::now(), "that time has passed");
    Ok(())
}

/// The columns that a text can name.
fn named(columns: &[String]) -> Vec<String> {
    let can_be_named = |name: &&String| !name.is_empty() && !name.contains(['{', '}']);
    let names = columns
        .iter()
        .take(files::KEPT_COLUMNS)
        .filter(can_be_named);
    names.cloned().collect()
}
