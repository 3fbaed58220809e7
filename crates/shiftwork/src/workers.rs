//! What threads are doing, at any time or when they should have ended.

use std::error::Error;
use std::fmt;
use std::time::Duration;

/// What one of a pool's threads, or a timer's, is doing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WorkerStats {
    /// The thread's name.
    pub name: String,
    /// Whether it has a task.
    pub state: WorkerState,
    /// The name of its task, if that has one.
    pub task: Option<String>,
    /// How long its task has run. For an unnamed task that sampling passed over, this counts from
    /// the first time that it was asked for. A timer does not time its tasks.
    pub running_for: Option<Duration>,
}

/// Whether a worker has a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum WorkerState {
    /// It waits for one.
    Idle,
    /// It runs one.
    Running,
}

/// What was left when the time to terminate a pool, a timer or a platform ran out.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Stragglers {
    /// The threads that were still running a task.
    pub workers: Vec<WorkerStats>,
    /// How many queued tasks were dropped.
    pub dropped: usize,
}

impl Stragglers {
    pub(crate) fn merge(mut self, more: Self) -> Self {
        // A series' last run is known both to its timer and to the pool that runs it.
        let known: Vec<_> = self.workers.iter().map(|it| it.name.clone()).collect();
        let is_new =
            |worker: &WorkerStats| worker.running_for.is_some() || !known.contains(&worker.name);
        self.workers.extend(more.workers.into_iter().filter(is_new));
        self.dropped += more.dropped;
        self
    }
}

impl fmt::Display for Stragglers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "termination timed out; queued tasks dropped: {}",
            self.dropped
        )?;
        for (index, worker) in self.workers.iter().enumerate() {
            let lead = if index == 0 {
                "; still running: "
            } else {
                ", "
            };
            write!(f, "{lead}{}", worker.name)?;
            if let Some(task) = &worker.task {
                write!(f, " ({task})")?;
            }
        }
        Ok(())
    }
}

impl Error for Stragglers {}
