//! One write, with its types erased.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use crate::error::{Error, Result};
use crate::tx::Tx;

/// What becomes of a write while the database is unavailable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnOutage {
    Fail,
    Retry,
}

pub(crate) trait Job: Send {
    fn on_outage(&self) -> OnOutage;

    fn queued_at(&self) -> Instant;

    /// Runs the closure, and keeps its result in place of any earlier one.
    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()>;

    /// Replaces that result, as a statement which the run had sent has failed since.
    fn reject(&mut self, error: Error);

    /// Hands over the result of the last run.
    fn finish(self: Box<Self>);

    fn fail(mut self: Box<Self>, error: Error) {
        self.reject(error);
        self.finish();
    }
}

pub(crate) struct Write<T, F, C> {
    on_outage: OnOutage,
    queued_at: Instant,
    write: F,
    then: C,
    result: Option<Result<T>>,
}

impl<T, F, C> Write<T, F, C> {
    pub(crate) fn new(on_outage: OnOutage, write: F, then: C) -> Box<Self> {
        Box::new(Self {
            on_outage,
            queued_at: Instant::now(),
            write,
            then,
            result: None,
        })
    }
}

impl<T, F, C> Job for Write<T, F, C>
where
    T: Send,
    F: FnMut(&mut Tx<'_>) -> Result<T> + Send,
    C: FnOnce(Result<T>) + Send,
{
    fn on_outage(&self) -> OnOutage {
        self.on_outage
    }

    fn queued_at(&self) -> Instant {
        self.queued_at
    }

    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        // The earlier result may hold something scarce, which this run will ask for again.
        self.result = None;
        let result = catch_unwind(AssertUnwindSafe(|| (self.write)(tx)))
            .unwrap_or_else(|_| Err(Error::bug("a write panicked")));
        let result = self.result.insert(tx.check().and(result));
        result.as_ref().map(drop).map_err(Error::clone)
    }

    fn finish(self: Box<Self>) {
        // The panic hook has reported a panic here, and the other writes must not suffer for it.
        let _ = catch_unwind(AssertUnwindSafe(move || {
            let Self {
                write,
                then,
                result,
                ..
            } = *self;
            drop(write);
            then(result.unwrap_or_else(|| Err(Error::bug("a write never ran"))));
        }));
    }

    fn reject(&mut self, error: Error) {
        self.result = Some(Err(error));
    }
}
