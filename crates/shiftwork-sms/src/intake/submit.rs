//! Takes in messages, from requests and from the intake table.

use std::mem;

use shiftwork::Task;
use shiftwork::task::promise;
use shiftwork_store::{Result, Tx, Via};

use super::Intake;
use super::admission::Admission;
use super::rejected::{self, Rejected};
use super::submit_batch::{Request, Stored, SubmitError};
use crate::message::{Checked, Draft, Invalid};
use crate::storage::write::time;

impl Intake {
    /// Stores all of `messages` or none. Never blocks; the task ends once they are on disk.
    pub(crate) fn submit(&self, messages: Vec<Checked>) -> Task<Result<Vec<Stored>, SubmitError>> {
        let (reply, task) = promise();
        if let Some(batch) = self.open_batch.add(Request { messages, reply }) {
            let (context, open) = (self.context.clone(), self.open_batch.clone());
            let (same_open, same_batch) = (open.clone(), batch.clone());
            self.store.via(Via::Shared).write_then(
                move |tx| open.close(&batch).store(tx, &context.settings),
                move |decisions| {
                    let batch = mem::take(&mut *same_open.close(&same_batch));
                    batch.reply(decisions);
                },
            );
        }
        task
    }

    /// Stores `drafts`, each with whether it could be read, inside the caller's transaction.
    /// One that is bad or not admitted enters
    /// history as `failed`, and a repeat is dropped.
    pub(crate) fn submit_in(
        &self,
        tx: &mut Tx,
        drafts: Vec<(Draft, Result<(), Invalid>)>,
    ) -> Result<()> {
        let now = time(tx.now());
        let (mut messages, mut refused) = (Vec::new(), Vec::new());
        for (draft, read) in drafts {
            match read.and_then(|()| draft.clone().check(self.settings(), now)) {
                Ok(message) => messages.push(message),
                Err(invalid) => refused.push(Rejected::invalid(draft, &invalid)),
            }
        }
        let mut admission = Admission::open(tx, self.settings(), messages.iter())?;
        for message in &messages {
            let why = admission.admit(message, None).err();
            refused.extend(why.map(|why| Rejected::new(message, &why, None)));
        }
        rejected::store(tx, &self.context, refused)?;
        admission.store(tx).map(drop)
    }
}
