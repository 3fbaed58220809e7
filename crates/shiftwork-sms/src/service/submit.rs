//! Takes in messages, from requests and from the intake table.

use std::mem;

use shiftwork::Task;
use shiftwork::task::promise;
use shiftwork_store::{Result, Tx, Via};

use super::Service;
use super::gathering::{Request, Stored, SubmitError, timestamp};
use crate::ledger::intake::Admission;
use crate::ledger::rejected::{self, Rejected};
use crate::message::{Checked, Draft, Invalid};

impl Service {
    /// Stores all of `messages` or none. Never blocks; the task ends once they are on disk.
    pub(crate) fn submit(&self, messages: Vec<Checked>) -> Task<Result<Vec<Stored>, SubmitError>> {
        let (reply, task) = promise();
        if let Some(batch) = self.gathering.add(Request { messages, reply }) {
            let (context, gathering) = (self.context.clone(), self.gathering.clone());
            let (same_gathering, same_batch) = (gathering.clone(), batch.clone());
            self.store.via(Via::Shared).write_then(
                move |tx| gathering.close(&batch).store(tx, &context.settings),
                move |decisions| {
                    let batch = mem::take(&mut *same_gathering.close(&same_batch));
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
        let now = timestamp(tx.now())?;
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
