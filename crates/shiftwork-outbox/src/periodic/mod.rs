//! Items that are enqueued by the calendar.

#[cfg(feature = "cron")]
mod every;
#[cfg(feature = "cron")]
mod scheduler;
#[cfg(feature = "cron")]
mod series;
#[cfg(feature = "cron")]
mod spans;

#[cfg(feature = "cron")]
pub use self::every::WhenMissed;
#[cfg(feature = "cron")]
pub(crate) use self::scheduler::Scheduler;

/// Without the feature `cron` there are no periodic items, so nothing is ever due.
#[cfg(not(feature = "cron"))]
#[derive(Debug, Default)]
pub(crate) struct Scheduler;

#[cfg(not(feature = "cron"))]
impl Scheduler {
    pub(crate) fn enqueue_due(&self, _: &shiftwork_store::Store) -> crate::error::Result<()> {
        Ok(())
    }
}
