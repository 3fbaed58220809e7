//! A snapshot as Prometheus metrics. The names are public: `docs/console.md` lists them.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use shiftwork::Histogram;

use crate::snapshot::{Pool, Queue, Snapshot, Timer};
use crate::watched::Watched;

/// In seconds. The toolkit's own buckets are too many to export.
const BOUNDS: [f64; 15] = [
    1e-5,
    1e-4,
    5e-4,
    0.001,
    0.005,
    0.01,
    0.05,
    0.1,
    0.5,
    1.0,
    5.0,
    10.0,
    60.0,
    600.0,
    f64::INFINITY,
];

/// A name without its prefix, a help text and where the value comes from.
type Metric<T> = (&'static str, &'static str, Source<T>);

enum Source<T> {
    /// `None` leaves the series out, as for the capacity of an unbounded queue.
    Gauge(fn(&T) -> Option<usize>),
    Counter(fn(&T) -> u64),
    Timings(fn(&T) -> &Histogram),
}

use Source::{Counter, Gauge, Timings};

#[rustfmt::skip]
const POOL: &[Metric<Pool>] = &[
    ("threads", "Threads that exist now.", Gauge(|pool| Some(pool.threads))),
    ("active_threads", "Threads that are running a task.", Gauge(|pool| Some(pool.active_threads))),
    ("stuck_threads", "Threads whose task has run too long.", Gauge(|pool| Some(pool.stuck_threads))),
    ("core_threads", "Threads kept while idle.", Gauge(|pool| Some(pool.core_threads))),
    ("max_threads", "The limit on threads.", Gauge(|pool| Some(pool.max_threads))),
    ("largest_threads", "The most threads there have been.", Gauge(|pool| Some(pool.largest_threads))),
    ("queued_tasks", "Tasks waiting for a thread.", Gauge(|pool| Some(pool.queued))),
    ("queue_capacity", "The limit on waiting tasks.", Gauge(|pool| pool.queue_capacity)),
    ("tasks_completed", "Tasks that ran.", Counter(|pool| pool.completed)),
    ("tasks_rejected", "Tasks handed back to their caller.", Counter(|pool| pool.rejected)),
    ("tasks_dropped", "Tasks dropped by the when-full policy.", Counter(|pool| pool.dropped)),
    ("tasks_panicked", "Tasks that panicked.", Counter(|pool| pool.panicked)),
    ("tasks_cancelled", "Tasks cancelled while queued.", Counter(|pool| pool.cancelled)),
    ("tasks_expired", "Tasks whose deadline passed in the queue.", Counter(|pool| pool.expired)),
    ("task_wait_seconds", "Time in the queue, from a sample of tasks.", Timings(|pool| &pool.wait_seconds)),
    ("task_run_seconds", "Time running, from a sample of tasks.", Timings(|pool| &pool.run_seconds)),
];

#[rustfmt::skip]
const QUEUE: &[Metric<Queue>] = &[
    ("depth", "Items in the queue.", Gauge(|queue| Some(queue.depth))),
    ("capacity", "The limit on items.", Gauge(|queue| queue.capacity)),
];

#[rustfmt::skip]
const TIMER: &[Metric<Timer>] = &[
    ("pending_tasks", "Tasks waiting for their time.", Gauge(|timer| Some(timer.pending))),
    ("tasks_fired", "Runs that fell due.", Counter(|timer| timer.fired)),
    ("tasks_panicked", "Runs that panicked.", Counter(|timer| timer.panicked)),
    ("tasks_dropped", "Runs that their executor never took.", Counter(|timer| timer.dropped)),
    ("lateness_seconds", "How late runs fired.", Timings(|timer| &timer.lateness_seconds)),
];

/// Takes a snapshot at each scrape.
pub(crate) struct Metrics(pub(crate) Arc<Watched>);

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let snapshot = Snapshot::take(&self.0);
        encode(&mut encoder, "pool", POOL, &snapshot.pools, |pool| {
            &pool.name
        })?;
        encode(&mut encoder, "queue", QUEUE, &snapshot.queues, |queue| {
            &queue.name
        })?;
        encode(&mut encoder, "timer", TIMER, &snapshot.timers, |timer| {
            &timer.name
        })
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Metrics").finish_non_exhaustive()
    }
}

/// `kind` is both part of each name and the label that tells the items apart.
fn encode<T>(
    encoder: &mut DescriptorEncoder,
    kind: &str,
    metrics: &[Metric<T>],
    items: &[T],
    name_of: fn(&T) -> &str,
) -> fmt::Result {
    if items.is_empty() {
        return Ok(());
    }
    for (name, help, source) in metrics {
        let name = format!("shiftwork_{kind}_{name}");
        let mut family = encoder.encode_descriptor(&name, help, None, source.metric_type())?;
        for item in items {
            source.encode(item, family.encode_family(&[(kind, name_of(item))])?)?;
        }
    }
    Ok(())
}

impl<T> Source<T> {
    fn metric_type(&self) -> MetricType {
        match self {
            Gauge(_) => MetricType::Gauge,
            Counter(_) => MetricType::Counter,
            Timings(_) => MetricType::Histogram,
        }
    }

    fn encode(&self, item: &T, mut series: MetricEncoder) -> fmt::Result {
        match self {
            Gauge(read) => read(item).map_or(Ok(()), |value| series.encode_gauge(&(value as i64))),
            Counter(read) => ConstCounter::new(read(item)).encode(series),
            Timings(read) => {
                let histogram = read(item);
                let (sum, count) = (histogram.sum().as_secs_f64(), histogram.count());
                series.encode_histogram::<NoLabelSet>(sum, count, &coarsen(histogram), None)
            }
        }
    }
}

/// A fine bucket that straddles a bound counts above it, so timings are never understated.
fn coarsen(histogram: &Histogram) -> [(f64, u64); BOUNDS.len()] {
    let mut buckets = BOUNDS.map(|bound| (bound, 0));
    for (upper, count) in histogram.buckets() {
        buckets[BOUNDS.partition_point(|&bound| bound < upper.as_secs_f64())].1 += count;
    }
    buckets
}
