//! The last minutes of some figures, kept so that a chart is full as soon as its page opens.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use shiftwork::{Schedule, Timer};

const PERIOD: Duration = Duration::from_secs(1);
const POINTS: usize = 300;

/// Takes a sample each second on a thread of its own, until it is dropped.
pub struct History<T> {
    started: u64,
    points: Arc<Points<T>>,
    _timer: Timer,
}

/// The points that a page lacks, oldest first.
#[derive(Serialize)]
pub struct Recent<T> {
    /// When recording began, by which a page can tell that the program has restarted.
    started: u64,
    points: Vec<Point<T>>,
}

#[derive(Clone, Serialize)]
struct Point<T> {
    /// Unix time in milliseconds. It never goes back, whatever happens to the system's clock.
    time: u64,
    #[serde(flatten)]
    sample: T,
}

/// The query with which a page asks for the points that it lacks.
#[derive(Deserialize)]
pub struct Newer {
    #[serde(default)]
    after: u64,
}

struct Points<T>(Mutex<VecDeque<Point<T>>>);

impl<T: Clone + Send + 'static> History<T> {
    /// Starts a thread called `name`. A `None` from `sample` leaves a gap.
    pub fn record(
        name: &str,
        mut sample: impl FnMut() -> Option<T> + Send + 'static,
    ) -> std::io::Result<Self> {
        let points = Arc::new(Points(Mutex::default()));
        let recorded = Arc::clone(&points);
        let started = Instant::now();
        let epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let timer = Timer::builder().name(name).build();
        let schedule = Schedule::fixed_rate(PERIOD).first_after(Duration::ZERO);
        timer
            .repeat(schedule, move || {
                if let Some(sample) = sample() {
                    let time = (epoch + started.elapsed()).as_millis() as u64;
                    recorded.push(Point { time, sample });
                }
            })
            .map_err(|refusal| std::io::Error::other(refusal.to_string()))?;
        Ok(Self {
            started: epoch.as_millis() as u64,
            points,
            _timer: timer,
        })
    }

    /// Answers a page's query.
    pub fn recent(&self, newer: &Newer) -> Recent<T> {
        let points = self.points.lock();
        let points = points
            .iter()
            .filter(|point| point.time > newer.after)
            .cloned()
            .collect();
        Recent {
            started: self.started,
            points,
        }
    }
}

impl<T> Points<T> {
    fn push(&self, point: Point<T>) {
        let mut points = self.lock();
        if points.len() == POINTS {
            points.pop_front();
        }
        points.push_back(point);
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Point<T>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_points_make_room() {
        let points = Points(Mutex::default());
        for time in 0..POINTS as u64 + 7 {
            points.push(Point { time, sample: () });
        }
        assert_eq!(points.lock().len(), POINTS);
        assert_eq!(points.lock()[0].time, 7);
    }
}
