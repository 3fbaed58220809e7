//! Takes in messages, from requests and from send tables.

use std::mem;

use shiftwork::Task;
use shiftwork::task::promise;
use shiftwork_store::{Result, Tx, Via};

use super::Intake;
use super::admission::{Admission, Admitted};
use super::rejected::{self, Rejected};
use super::submit_batch::{Request, Stored, SubmitError};
use crate::message::{Checked, Draft, Invalid, MessageId};
use crate::storage::write::time;

impl Intake {
    /// Stores all of `messages` or none. Never blocks; the task ends once they are on disk.
    pub(crate) fn submit(&self, messages: Vec<Checked>) -> Task<Result<Vec<Stored>, SubmitError>> {
        let (reply, task) = promise();
        if let Some(batch) = self.open_batch.add(Request { messages, reply }) {
            let (context, open) = (self.context.clone(), self.open_batch.clone());
            let (same_open, same_batch) = (open.clone(), batch.clone());
            self.store.via(Via::GroupCommit).write_then(
                move |tx| open.close(&batch).store(tx, &context.settings),
                move |decisions| {
                    let batch = mem::take(&mut *same_open.close(&same_batch));
                    batch.reply(decisions);
                },
            );
        }
        task
    }

    /// Stores `drafts`, each with whether it could be read, inside the caller's transaction, and
    /// says what became of each. One that is bad or not admitted enters history as `failed`.
    pub(crate) fn submit_in(
        &self,
        tx: &mut Tx,
        drafts: Vec<(Draft, Result<(), Invalid>)>,
    ) -> Result<Vec<Taken>> {
        let now = time(tx.now());
        let checked = Vec::from_iter(drafts.into_iter().map(|(draft, read)| {
            let checked = read.and_then(|()| draft.clone().check(self.settings(), now));
            (draft, checked)
        }));
        let messages = checked.iter().filter_map(|it| it.1.as_ref().ok());
        let mut admission = Admission::open(tx, self.settings(), messages)?;
        // A verdict of `Err` is a place among the refused.
        let (mut verdicts, mut refused) = (Vec::new(), Vec::new());
        for (draft, checked) in &checked {
            let place = refused.len();
            let verdict = match checked {
                Ok(message) => (admission.admit(message, None))
                    .map_err(|why| refused.push(Rejected::new(message, &why, None))),
                Err(invalid) => {
                    refused.push(Rejected::invalid(draft.clone(), invalid));
                    Err(())
                }
            };
            verdicts.push(verdict.map_err(|()| place));
        }
        let failed = rejected::store(tx, &self.context, refused)?;
        let stored = admission.store(tx)?;
        let taken = verdicts.into_iter().map(|verdict| match verdict {
            Ok(Admitted::New(index)) => Taken::Stored(stored[index]),
            Ok(Admitted::SameAs(index)) => Taken::Repeats(stored[index]),
            Ok(Admitted::Known(id)) => Taken::Repeats(id),
            Err(place) => Taken::Stored(failed[place]),
        });
        Ok(taken.collect())
    }
}

/// What became of a row of a send table.
pub(crate) enum Taken {
    /// It is this message, which may have failed already.
    Stored(MessageId),
    /// It has this message's key, and nothing was stored.
    Repeats(MessageId),
}
