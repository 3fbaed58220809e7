//! Gathers the requests that arrive while the writer is busy, to be stored as one batch.

use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use shiftwork::task::Promise;
use shiftwork_store::{Error, Result, Tx};

use super::admission::{Admission, Admitted, NotAdmitted};
use crate::message::{Checked, MessageId};
use crate::process::lock;
use crate::settings::Settings;
use crate::storage::write::time;

/// A batch takes no more requests once it has this many messages, so that no write is long.
const BATCH_FULL: usize = 1000;

/// A message that is on disk.
pub(crate) struct Stored {
    pub(crate) id: MessageId,
    /// Its key was known. `id` is that of the first message, and nothing new was stored.
    pub(crate) repeated: bool,
    pub(crate) created_at: Timestamp,
    pub(crate) message: Checked,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SubmitError {
    /// The message at `index` keeps them all from being stored.
    #[error("{why}")]
    NotAdmitted { index: usize, why: NotAdmitted },
    #[error(transparent)]
    Store(#[from] Error),
}

/// The batch that requests may still join, because the writer has not reached it.
#[derive(Default)]
pub(super) struct OpenBatch(Mutex<Option<Arc<Mutex<Batch>>>>);

#[derive(Default)]
pub(super) struct Batch {
    requests: Vec<Request>,
    messages: usize,
}

pub(super) struct Request {
    pub(super) messages: Vec<Checked>,
    pub(super) reply: Promise<Result<Vec<Stored>, SubmitError>>,
}

/// What a batch's transaction decided.
pub(super) struct Decisions {
    /// For each request.
    verdicts: Vec<Result<Vec<Admitted>, (usize, NotAdmitted)>>,
    /// For each admitted message.
    ids: Vec<MessageId>,
    now: Timestamp,
}

impl OpenBatch {
    /// Returns the batch that the request joined, if that is new and so has yet to be written.
    pub(super) fn add(&self, request: Request) -> Option<Arc<Mutex<Batch>>> {
        let mut open = lock(&self.0);
        open.take_if(|batch| lock(batch).messages >= BATCH_FULL);
        let is_new = open.is_none();
        let shared = open.get_or_insert_default();
        let mut batch = lock(shared);
        batch.messages += request.messages.len();
        batch.requests.push(request);
        is_new.then(|| shared.clone())
    }

    /// Sees that no more requests join `batch`.
    pub(super) fn close<'a>(&self, batch: &'a Arc<Mutex<Batch>>) -> MutexGuard<'a, Batch> {
        lock(&self.0).take_if(|open| Arc::ptr_eq(open, batch));
        lock(batch)
    }
}

impl Batch {
    pub(super) fn store(&self, tx: &mut Tx, settings: &Settings) -> Result<Decisions> {
        let requests = self.requests.iter();
        let messages = requests.clone().flat_map(|request| &request.messages);
        let mut admission = Admission::open(tx, settings, messages)?;
        Ok(Decisions {
            verdicts: requests
                .map(|it| admission.admit_all(&it.messages))
                .collect(),
            ids: admission.store(tx)?,
            now: time(tx.now()),
        })
    }

    pub(super) fn reply(self, decisions: Result<Decisions>) {
        for (index, Request { messages, reply }) in self.requests.into_iter().enumerate() {
            reply.complete(match &decisions {
                Ok(decisions) => decisions.for_request(index, messages),
                Err(error) => Err(error.clone().into()),
            });
        }
    }
}

impl Decisions {
    fn for_request(
        &self,
        request: usize,
        messages: Vec<Checked>,
    ) -> Result<Vec<Stored>, SubmitError> {
        let admitted = self.verdicts[request].as_ref();
        let admitted = admitted.map_err(|(index, why)| SubmitError::NotAdmitted {
            index: *index,
            why: why.clone(),
        })?;
        let stored = admitted.iter().zip(messages).map(|(admitted, message)| {
            let (id, repeated) = match *admitted {
                Admitted::New(index) => (self.ids[index], false),
                Admitted::SameAs(index) => (self.ids[index], true),
                Admitted::Known(id) => (id, true),
            };
            Stored {
                id,
                repeated,
                created_at: self.now,
                message,
            }
        });
        Ok(stored.collect())
    }
}
