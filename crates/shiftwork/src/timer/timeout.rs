//! A time limit on a task.

use std::time::Duration;

use super::handle::TimerHandle;
use crate::executor::{Executor, Rejected};
use crate::job::Job;
use crate::task::Task;

impl<T: Send + 'static> Task<T> {
    /// Cancels the task if it has not ended after `limit`, queued or running, so that it ends as
    /// [`Cancelled`](crate::TaskError::Cancelled). An earlier end frees the timer's entry.
    ///
    /// The cancel comes from the timer's own thread, even if its other tasks run on a pool, which
    /// may be just what is stuck. A timer that shuts down treats the limit as any other of its tasks.
    ///
    /// ```
    /// use std::time::Duration;
    /// use shiftwork::{Pool, Timer, task};
    ///
    /// let (pool, timer) = (Pool::single(), Timer::new());
    /// let slow = pool.submit(|| task::sleep(Duration::from_secs(3600)).map_or(0, |()| 42))?;
    /// let answer = slow.cancel_after(&timer, Duration::from_millis(10))?.recover(|_| -1);
    /// assert_eq!(answer.join()?, -1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn cancel_after(
        self,
        timer: &TimerHandle,
        limit: Duration,
    ) -> Result<Self, Rejected<Self>> {
        let canceller = self.canceller();
        match timer
            .on(InPlace)
            .after(limit, move || _ = canceller.cancel())
        {
            Ok(alarm) => Ok(self.finally(move || _ = alarm.cancel())),
            Err(refused) => Err(refused.map(|_| self)),
        }
    }
}

/// Keeps a run on the timer's thread.
struct InPlace;

impl Executor for InPlace {
    fn post(&self, job: Job) -> Result<(), Rejected<Job>> {
        crate::executor::not_retrying(|| job.run());
        Ok(())
    }
}
