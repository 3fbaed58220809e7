//! One reading of everything watched. Serialised, it is `/metrics.json`.

use std::time::Duration;

use serde::{Serialize, Serializer};
use shiftwork::pool::{WorkerState, WorkerStats};
use shiftwork::{Histogram, PoolHandle, TimerHandle};

use crate::watched::Watched;

/// When a task counts as stuck, in a pool that sets no limit of its own.
const STUCK_AFTER: Duration = Duration::from_secs(60);

#[derive(Serialize)]
pub(crate) struct Snapshot {
    pub(crate) pools: Vec<Pool>,
    pub(crate) queues: Vec<Queue>,
    pub(crate) timers: Vec<Timer>,
}

#[derive(Serialize)]
pub(crate) struct Pool {
    pub(crate) name: String,
    pub(crate) shut_down: bool,
    pub(crate) threads: usize,
    pub(crate) core_threads: usize,
    pub(crate) max_threads: usize,
    pub(crate) largest_threads: usize,
    pub(crate) active_threads: usize,
    pub(crate) stuck_threads: usize,
    pub(crate) queued: usize,
    pub(crate) queue_capacity: Option<usize>,
    pub(crate) keep_alive_seconds: f64,
    pub(crate) stuck_after_seconds: f64,
    pub(crate) completed: u64,
    pub(crate) rejected: u64,
    pub(crate) dropped: u64,
    pub(crate) panicked: u64,
    pub(crate) cancelled: u64,
    pub(crate) expired: u64,
    #[serde(serialize_with = "summarise")]
    pub(crate) wait_seconds: Histogram,
    #[serde(serialize_with = "summarise")]
    pub(crate) run_seconds: Histogram,
    workers: Vec<Worker>,
}

#[derive(Serialize)]
struct Worker {
    name: String,
    state: State,
    task: Option<String>,
    running_seconds: Option<f64>,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Idle,
    Running,
    Stuck,
}

#[derive(Serialize)]
pub(crate) struct Queue {
    pub(crate) name: String,
    pub(crate) depth: usize,
    pub(crate) capacity: Option<usize>,
    closed: bool,
}

#[derive(Serialize)]
pub(crate) struct Timer {
    pub(crate) name: String,
    pub(crate) pending: usize,
    pub(crate) fired: u64,
    pub(crate) panicked: u64,
    pub(crate) dropped: u64,
    #[serde(serialize_with = "summarise")]
    pub(crate) lateness_seconds: Histogram,
}

/// A histogram in brief, in seconds.
#[derive(Clone, Serialize)]
pub(crate) struct Summary {
    count: u64,
    sum: f64,
    p50: Option<f64>,
    p90: Option<f64>,
    p99: Option<f64>,
    max: Option<f64>,
}

impl Snapshot {
    pub(crate) fn take(watched: &Watched) -> Self {
        let lists = watched.lists();
        let queues = lists.queues.into_iter().map(|(name, queue)| Queue {
            name,
            depth: queue.depth(),
            capacity: queue.capacity(),
            closed: queue.is_closed(),
        });
        Self {
            pools: lists.pools.into_iter().map(Pool::read).collect(),
            queues: queues.collect(),
            timers: lists.timers.into_iter().map(Timer::read).collect(),
        }
    }
}

impl Pool {
    fn read((name, pool): (String, PoolHandle)) -> Self {
        let stats = pool.stats();
        let stuck_after = stats.stuck_after.unwrap_or(STUCK_AFTER);
        let workers: Vec<_> = pool
            .workers()
            .into_iter()
            .map(|worker| Worker::read(worker, stuck_after))
            .collect();
        Self {
            name,
            shut_down: pool.is_shut_down(),
            threads: stats.threads,
            core_threads: stats.core_threads,
            max_threads: stats.max_threads,
            largest_threads: stats.largest,
            active_threads: stats.active,
            stuck_threads: workers
                .iter()
                .filter(|worker| worker.state == State::Stuck)
                .count(),
            queued: stats.queued,
            queue_capacity: stats.queue_capacity,
            keep_alive_seconds: stats.keep_alive.as_secs_f64(),
            stuck_after_seconds: stuck_after.as_secs_f64(),
            completed: stats.completed,
            rejected: stats.rejected,
            dropped: stats.dropped,
            panicked: stats.panicked,
            cancelled: stats.cancelled,
            expired: stats.expired,
            wait_seconds: stats.wait,
            run_seconds: stats.run,
            workers,
        }
    }
}

impl Worker {
    fn read(worker: WorkerStats, stuck_after: Duration) -> Self {
        let state = match worker.state {
            WorkerState::Idle => State::Idle,
            _ if worker.running_for >= Some(stuck_after) => State::Stuck,
            _ => State::Running,
        };
        Self {
            name: worker.name,
            state,
            task: worker.task,
            running_seconds: worker.running_for.map(|time| time.as_secs_f64()),
        }
    }
}

impl Timer {
    fn read((name, timer): (String, TimerHandle)) -> Self {
        let stats = timer.stats();
        Self {
            name,
            pending: stats.pending,
            fired: stats.fired,
            panicked: stats.panicked,
            dropped: stats.dropped,
            lateness_seconds: stats.lateness,
        }
    }
}

impl Summary {
    pub(crate) fn of(histogram: &Histogram) -> Self {
        let percentile = |rank| histogram.percentile(rank).map(|time| time.as_secs_f64());
        Self {
            count: histogram.count(),
            sum: histogram.sum().as_secs_f64(),
            p50: percentile(50.0),
            p90: percentile(90.0),
            p99: percentile(99.0),
            max: percentile(100.0),
        }
    }
}

fn summarise<S: Serializer>(histogram: &Histogram, serializer: S) -> Result<S::Ok, S::Error> {
    Summary::of(histogram).serialize(serializer)
}
