//! A timer's settings.

use std::sync::Arc;

use crate::executor::Executor;
use crate::task::Panic;

/// What shutdown does with one-shot tasks that are not due yet. Those that are due always run, and
/// no further run of a periodic task starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnShutdown {
    /// Drop them. Their tasks end as `ShutDown`.
    #[default]
    Drop,
    /// Run them at once, in order.
    RunNow,
    /// Run each at its time, as the JDK does.
    Wait,
}

type PanicHook = dyn Fn(&Panic) + Send + Sync;

#[derive(Clone)]
pub(super) struct Config {
    pub(super) name: String,
    pub(super) capacity: usize,
    pub(super) on_shutdown: OnShutdown,
    pub(super) on_panic: Option<Arc<PanicHook>>,
    pub(super) executor: Option<Arc<dyn Executor>>,
}
