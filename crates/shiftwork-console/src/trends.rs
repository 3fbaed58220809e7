//! Turns successive snapshots into what the charts draw: levels, rates and recent percentiles.
//!
//! This module reads no clock and no pool. It is given each snapshot and its time.

use std::collections::VecDeque;
use std::time::Instant;

use serde::Serialize;

use crate::snapshot::{Snapshot, Summary};

/// How many samples back a percentile looks. One second has too few timings for a p99.
const PERCENTILE_WINDOW: usize = 10;

#[derive(Default)]
pub(crate) struct Trends {
    recent: VecDeque<(Instant, Snapshot)>,
}

/// Each list is in the order of the snapshot's, which only ever grows at its end.
#[derive(Clone, Serialize)]
pub(crate) struct Sample {
    pools: Vec<PoolSample>,
    queues: Vec<QueueSample>,
    timers: Vec<TimerSample>,
}

#[derive(Clone, Serialize)]
struct PoolSample {
    threads: usize,
    active: usize,
    core: usize,
    max: usize,
    queued: usize,
    capacity: Option<usize>,
    completed_rate: f64,
    rejected_rate: f64,
    wait: Summary,
    run: Summary,
}

#[derive(Clone, Serialize)]
struct QueueSample {
    depth: usize,
}

#[derive(Clone, Serialize)]
struct TimerSample {
    pending: usize,
    fired_rate: f64,
    lateness: Summary,
}

impl Trends {
    /// Nothing comes of the first snapshot, as a rate takes two.
    pub(crate) fn next(&mut self, now: Instant, snapshot: Snapshot) -> Option<Sample> {
        let sample = self.compare(now, &snapshot);
        if self.recent.len() == PERCENTILE_WINDOW {
            self.recent.pop_front();
        }
        self.recent.push_back((now, snapshot));
        sample
    }

    fn compare(&self, now: Instant, snapshot: &Snapshot) -> Option<Sample> {
        let (then, previous) = self.recent.back()?;
        let seconds = now.duration_since(*then).as_secs_f64();
        let rate = |count: u64, before: u64| count.saturating_sub(before) as f64 / seconds;
        let recent = || self.recent.iter().map(|(_, snapshot)| snapshot);

        let pools = snapshot.pools.iter().zip(&previous.pools).enumerate();
        let pools = pools.map(|(index, (pool, before))| {
            let oldest = recent()
                .find_map(|old| old.pools.get(index))
                .unwrap_or(before);
            PoolSample {
                threads: pool.threads,
                active: pool.active_threads,
                core: pool.core_threads,
                max: pool.max_threads,
                queued: pool.queued,
                capacity: pool.queue_capacity,
                completed_rate: rate(pool.completed, before.completed),
                rejected_rate: rate(pool.rejected, before.rejected),
                wait: Summary::of(&pool.wait_seconds.since(&oldest.wait_seconds)),
                run: Summary::of(&pool.run_seconds.since(&oldest.run_seconds)),
            }
        });
        let timers = snapshot.timers.iter().zip(&previous.timers).enumerate();
        let timers = timers.map(|(index, (timer, before))| {
            let oldest = recent()
                .find_map(|old| old.timers.get(index))
                .unwrap_or(before);
            TimerSample {
                pending: timer.pending,
                fired_rate: rate(timer.fired, before.fired),
                lateness: Summary::of(&timer.lateness_seconds.since(&oldest.lateness_seconds)),
            }
        });
        Some(Sample {
            pools: pools.collect(),
            queues: snapshot
                .queues
                .iter()
                .map(|queue| QueueSample { depth: queue.depth })
                .collect(),
            timers: timers.collect(),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::snapshot::Timer;

    fn fired(counts: &[u64]) -> Snapshot {
        let timers = counts.iter().map(|&fired| Timer {
            name: String::new(),
            pending: 0,
            fired,
            panicked: 0,
            dropped: 0,
            lateness_seconds: shiftwork::Histogram::default(),
        });
        Snapshot {
            pools: Vec::new(),
            queues: Vec::new(),
            timers: timers.collect(),
        }
    }

    #[test]
    fn a_rate_covers_the_time_since_the_previous_snapshot() {
        let start = Instant::now();
        let mut trends = Trends::default();
        let mut rates = |seconds, counts: &[u64]| {
            let sample = trends.next(start + Duration::from_secs(seconds), fired(counts))?;
            Some(
                sample
                    .timers
                    .iter()
                    .map(|timer| timer.fired_rate)
                    .collect::<Vec<_>>(),
            )
        };
        assert_eq!(rates(0, &[100]), None);
        assert_eq!(rates(2, &[110]), Some(vec![5.0]));
        // What a timer did before it was watched is no spike.
        assert_eq!(rates(3, &[111, 9000]), Some(vec![1.0]));
        assert_eq!(rates(4, &[111, 9003]), Some(vec![0.0, 3.0]));
    }
}
