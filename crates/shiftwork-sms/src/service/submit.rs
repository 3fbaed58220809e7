//! Takes in messages, from requests and from the intake table.

use std::mem;

use shiftwork::Task;
use shiftwork::task::promise;
use shiftwork_store::{Result, Tx};

use super::Service;
use super::gathering::{Request, Stored, SubmitError, timestamp};
use crate::ledger::intake::{Admission, Rejected};
use crate::message::{Checked, Draft, Invalid};
use crate::progress::Fault;

impl Service {
    /// Stores all of `messages` or none. Never blocks; the task ends once they are on disk.
    pub(crate) fn submit(&self, messages: Vec<Checked>) -> Task<Result<Vec<Stored>, SubmitError>> {
        let (reply, task) = promise();
        if let Some(batch) = self.gathering.add(Request { messages, reply }) {
            let (books, gathering) = (self.books.clone(), self.gathering.clone());
            let (same_gathering, same_batch) = (gathering.clone(), batch.clone());
            self.store.write_then(
                move |tx| gathering.close(&batch).store(tx, &books.settings),
                move |decisions| {
                    let batch = mem::take(&mut *same_gathering.close(&same_batch));
                    batch.reply(decisions);
                },
            );
        }
        task
    }

    /// Stores `drafts` inside the caller's transaction. One that is bad or not admitted enters
    /// history as `failed`, and a repeat is dropped.
    pub(crate) fn submit_in(&self, tx: &mut Tx, drafts: Vec<Draft>) -> Result<()> {
        let now = timestamp(tx.now())?;
        let mut messages = Vec::new();
        for draft in drafts {
            match draft.clone().check(self.settings(), now) {
                Ok(message) => messages.push(message),
                Err(invalid) => self.reject_in(tx, &draft, &invalid)?,
            }
        }
        let mut admission = Admission::open(tx, self.settings(), messages.iter())?;
        for message in &messages {
            if let Err(why) = admission.admit(message, None) {
                Rejected::new(message, &why, None).store(tx, &self.books)?;
            }
        }
        admission.store(tx).map(drop)
    }

    /// Enters `draft` in history as `failed`, whatever it holds.
    pub(crate) fn reject_in(&self, tx: &mut Tx, draft: &Draft, invalid: &Invalid) -> Result<()> {
        let rejected = Rejected {
            draft: draft.clone(),
            parts: 0,
            fault: Fault::new(Fault::INVALID, invalid.to_string()),
            origin: None,
        };
        rejected.store(tx, &self.books)
    }
}
