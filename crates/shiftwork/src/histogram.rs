//! Counts of durations, for percentiles.

use std::fmt;
use std::time::Duration;

/// Each doubling is cut into `2^SUB_BITS` buckets.
const SUB_BITS: u32 = 4;

/// How a set of durations is spread. Percentiles are up to 6.25% too high, and never too low.
///
/// It counts from the start of its pool or timer. For a recent window, keep an earlier copy and
/// use [`since`](Self::since).
///
/// ```
/// use std::time::Duration;
///
/// let pool = shiftwork::Pool::single();
/// let earlier = pool.stats().run;
/// pool.submit(|| shiftwork::time::sleep(Duration::from_millis(2)))?.join()?;
/// let recent = pool.stats().run.since(&earlier);
/// assert!(recent.percentile(99.0) >= Some(Duration::from_millis(2)));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Histogram {
    counts: Vec<u64>,
    sum: Duration,
}

impl Histogram {
    /// How many durations it stands for.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their total.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// The duration that `percent` of them do not exceed, as in `percentile(99.0)`, unless it is empty.
    pub fn percentile(&self, percent: f64) -> Option<Duration> {
        let count = self.count();
        let rank = ((count as f64 * percent / 100.0).ceil() as u64).min(count);
        let mut seen = 0;
        self.buckets().find_map(|(bound, count)| {
            seen += count;
            (seen >= rank).then_some(bound)
        })
    }

    /// What was added after `earlier` was copied from the same source.
    pub fn since(&self, earlier: &Self) -> Self {
        let before = earlier.counts.iter().chain(std::iter::repeat(&0));
        let counts = self.counts.iter().zip(before);
        Self {
            counts: counts
                .map(|(now, before)| now.saturating_sub(*before))
                .collect(),
            sum: self.sum.saturating_sub(earlier.sum),
        }
    }

    /// The upper bound and count of each bucket that is not empty, shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> {
        let buckets = (0..).map(upper_bound).zip(self.counts.iter().copied());
        buckets
            .take(self.counts.len())
            .filter(|&(_, count)| count > 0)
    }

    pub(crate) fn record(&mut self, duration: Duration, times: u32) {
        let bucket = bucket_of(duration.as_nanos().try_into().unwrap_or(u64::MAX));
        if bucket >= self.counts.len() {
            self.counts.resize(bucket + 1, 0);
        }
        self.counts[bucket] += u64::from(times);
        self.sum = self.sum.saturating_add(duration.saturating_mul(times));
    }
}

fn bucket_of(nanos: u64) -> usize {
    let shift = (nanos | 1).ilog2().saturating_sub(SUB_BITS);
    ((shift << SUB_BITS) + (nanos >> shift) as u32) as usize
}

fn upper_bound(bucket: u32) -> Duration {
    let shift = (bucket >> SUB_BITS).saturating_sub(1);
    let lowest = u64::from(bucket - (shift << SUB_BITS)) << shift;
    Duration::from_nanos(lowest | ((1 << shift) - 1))
}

impl fmt::Debug for Histogram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Histogram")
            .field("count", &self.count())
            .field("p50", &self.percentile(50.0))
            .field("p99", &self.percentile(99.0))
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_never_low_and_at_most_a_sixteenth_high() {
        let around = |bit: u32| [(1u64 << bit) - 1, 1 << bit, (1 << bit) + (1 << bit) / 3];
        for nanos in (0..64).flat_map(around).chain([u64::MAX]) {
            let (mut histogram, exact) = (Histogram::default(), Duration::from_nanos(nanos));
            histogram.record(exact, 1);
            let shown = histogram.percentile(50.0).unwrap();
            assert!(
                exact <= shown && shown <= exact + exact / 16,
                "{exact:?} as {shown:?}"
            );
        }
    }

    #[test]
    fn since_leaves_only_the_later_durations() {
        let mut histogram = Histogram::default();
        histogram.record(Duration::from_nanos(3), 99);
        let earlier = histogram.clone();
        histogram.record(Duration::from_nanos(20), 1);
        assert_eq!(histogram.percentile(99.0), Some(Duration::from_nanos(3)));
        let recent = histogram.since(&earlier);
        assert_eq!(
            (recent.count(), recent.sum()),
            (1, Duration::from_nanos(20))
        );
        assert_eq!(recent.percentile(0.0), Some(Duration::from_nanos(20)));
        assert_eq!(earlier.since(&earlier).percentile(50.0), None);
    }
}
