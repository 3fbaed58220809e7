//! What runs jobs, and how it refuses one.

use std::cell::Cell;
use std::error::Error;
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, io};

use crate::job::Job;
use crate::primitives::per_thread;

/// Something that runs jobs: a pool, an inbox, a platform, or your own.
///
/// ```
/// use shiftwork::{Executor, Job, Rejected};
///
/// struct ThreadPerJob;
///
/// impl Executor for ThreadPerJob {
///     fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
///         std::thread::spawn(|| job.run());
///         Ok(())
///     }
/// }
///
/// let timer = shiftwork::Timer::builder().run_on(ThreadPerJob).build();
/// let task = timer.submit_after(std::time::Duration::ZERO, || 6 * 7)?;
/// assert_eq!(task.join()?, 42);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait Executor: Send + Sync {
    /// Never blocks and never runs the job on the caller, whatever `WhenFull` says.
    ///
    /// A pool may start a thread for the job, which takes as long as its spawner and start hook do.
    fn post(&self, job: Job) -> Result<(), Rejected<Job>>;

    /// The same number for every handle of one executor, and for no other while one of them lives.
    /// A timer keeps in order the runs that wait for room in it.
    #[doc(hidden)]
    fn executor_id(&self) -> Option<usize> {
        None
    }
}

impl<E: Executor + ?Sized> Executor for Arc<E> {
    fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
        E::post(self, job)
    }

    fn executor_id(&self) -> Option<usize> {
        E::executor_id(self).or(Some(Arc::as_ptr(self).addr()))
    }
}

impl<E: Executor + ?Sized> Executor for Box<E> {
    fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
        E::post(self, job)
    }

    fn executor_id(&self) -> Option<usize> {
        E::executor_id(self)
    }
}

impl<E: Executor + ?Sized> Executor for &E {
    fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
        E::post(self, job)
    }

    fn executor_id(&self) -> Option<usize> {
        E::executor_id(self)
    }
}

per_thread! {
    /// Not an argument of `post`, so that it passes through executors that wrap a pool.
    static WILL_RETRY: Cell<bool> = Cell::new(false);
}

/// Runs `post`, which must not unwind, for a caller that offers its job again after a passing refusal.
pub(crate) fn retrying(post: impl FnOnce()) {
    with_retry(true, post);
}

/// Runs a job from inside a `post`. What that job posts in turn, nobody offers again.
pub(crate) fn not_retrying(run: impl FnOnce()) {
    with_retry(false, run);
}

fn with_retry(will_retry: bool, body: impl FnOnce()) {
    let before = WILL_RETRY.with(|flag| flag.replace(will_retry));
    body();
    WILL_RETRY.with(|flag| flag.set(before));
}

/// Whether a refusal on this thread is the last word, and not just a delay.
pub(crate) fn is_final(reason: RejectReason) -> bool {
    reason == RejectReason::ShutDown || !WILL_RETRY.with(Cell::get)
}

/// Why work was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RejectReason {
    /// There is no room. Trying later may work.
    Full,
    /// Shutdown has begun. Trying again never will.
    ShutDown,
    /// No thread could be started, and none is alive. Trying later may work.
    NoThread,
}

/// Work that was refused. It has not run, and [`into_inner`](Self::into_inner) gives it back.
///
/// ```
/// use shiftwork::{Pool, RejectReason};
///
/// let pool = Pool::single();
/// pool.shutdown();
/// let rejected = pool.submit(|| 6 * 7).unwrap_err();
/// assert_eq!(rejected.reason(), RejectReason::ShutDown);
/// assert_eq!(rejected.into_inner()(), 42);
/// ```
pub struct Rejected<F> {
    refusal: Refusal,
    /// The mutex is never locked. It is here to make the error `Sync`.
    work: Mutex<F>,
}

/// A rejection, apart from its work.
pub(crate) struct Refusal {
    pub(crate) reason: RejectReason,
    cause: Option<io::Error>,
}

impl Refusal {
    pub(crate) fn no_thread(cause: Option<io::Error>) -> Self {
        let reason = RejectReason::NoThread;
        Self { reason, cause }
    }

    pub(crate) fn of<F>(self, work: F) -> Rejected<F> {
        Rejected {
            refusal: self,
            work: Mutex::new(work),
        }
    }
}

impl From<RejectReason> for Refusal {
    fn from(reason: RejectReason) -> Self {
        Self {
            reason,
            cause: None,
        }
    }
}

impl<F> Rejected<F> {
    /// For an [`Executor`] of your own to refuse a job with.
    pub fn new(reason: RejectReason, work: F) -> Self {
        Refusal::from(reason).of(work)
    }

    /// Why it was refused.
    pub fn reason(&self) -> RejectReason {
        self.refusal.reason
    }

    /// Takes the work back.
    pub fn into_inner(self) -> F {
        self.work
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn map<G>(self, change: impl FnOnce(F) -> G) -> Rejected<G> {
        let work = self
            .work
            .into_inner()
            .unwrap_or_else(PoisonError::into_inner);
        self.refusal.of(change(work))
    }
}

impl<F> fmt::Debug for Rejected<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rejected = f.debug_struct("Rejected");
        rejected.field("reason", &self.refusal.reason);
        if let Some(cause) = &self.refusal.cause {
            rejected.field("cause", cause);
        }
        rejected.finish_non_exhaustive()
    }
}

impl<F> fmt::Display for Rejected<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.reason() {
            RejectReason::Full => "the task was refused: there is no room for it",
            RejectReason::ShutDown => "the task was refused: shutdown has begun",
            RejectReason::NoThread => "the task was refused: no thread could be started",
        })
    }
}

impl<F> Error for Rejected<F> {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.refusal.cause.as_ref()?)
    }
}
