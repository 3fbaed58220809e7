//! Takes in messages one request at a time, and stores them many requests at a time.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use shiftwork::Task;
use shiftwork::task::{Promise, promise};
use shiftwork_store::{Error, Result, Tx};

use super::Service;
use crate::ledger::intake::{Admission, Admitted, Rejected};
use crate::message::{Checked, Draft, Invalid, MessageId};
use crate::progress::Fault;
use crate::settings::Settings;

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
    /// The message at `index` is over a limit on its recipient.
    #[error("{cause}")]
    OverLimit { index: usize, cause: String },
    #[error(transparent)]
    Store(#[from] Error),
}

/// The batch that requests may still join, because the writer has not reached it.
#[derive(Default)]
pub(super) struct Gathering(Mutex<Option<Arc<Mutex<Batch>>>>);

#[derive(Default)]
struct Batch {
    requests: Vec<Request>,
    messages: usize,
}

struct Request {
    messages: Vec<Checked>,
    reply: Promise<Result<Vec<Stored>, SubmitError>>,
}

/// What a batch's transaction decided.
struct Decisions {
    /// For each request.
    verdicts: Vec<Result<Vec<Admitted>, (usize, String)>>,
    /// For each admitted message.
    ids: Vec<MessageId>,
    now: Timestamp,
}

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

    /// Stores `drafts` inside the caller's transaction. One that is bad or over a limit enters
    /// history as `failed`, and one whose key is known is dropped.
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
            if let Err(cause) = admission.admit(message, None) {
                Rejected::over_limit(message, cause, None).store(tx, &self.books)?;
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

impl Gathering {
    /// Returns the batch that the request joined, if that is new and so has yet to be written.
    fn add(&self, request: Request) -> Option<Arc<Mutex<Batch>>> {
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
    fn close<'a>(&self, batch: &'a Arc<Mutex<Batch>>) -> MutexGuard<'a, Batch> {
        lock(&self.0).take_if(|open| Arc::ptr_eq(open, batch));
        lock(batch)
    }
}

impl Batch {
    fn store(&self, tx: &mut Tx, settings: &Settings) -> Result<Decisions> {
        let requests = self.requests.iter();
        let messages = requests.clone().flat_map(|request| &request.messages);
        let mut admission = Admission::open(tx, settings, messages)?;
        Ok(Decisions {
            verdicts: requests
                .map(|it| admission.admit_all(&it.messages))
                .collect(),
            ids: admission.store(tx)?,
            now: timestamp(tx.now())?,
        })
    }

    fn reply(self, decisions: Result<Decisions>) {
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
        let admitted = admitted.map_err(|(index, cause)| SubmitError::OverLimit {
            index: *index,
            cause: cause.clone(),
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

fn timestamp(millis: i64) -> Result<Timestamp> {
    Timestamp::from_millisecond(millis).map_err(|error| Error::bug(error.to_string()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
