//! The timer beside a simple model: a list of due times, in the order that they were set.

use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use shiftwork::{Alarm, Timer, sim};

use crate::support::*;

#[derive(Clone, Debug)]
enum Step {
    Set(Duration),
    Cancel(Index),
    Reset(Index, Duration),
    Pass(Duration),
}

/// From a nanosecond to half a year. Small multiples of powers of two give many ties and near misses.
fn span() -> impl Strategy<Value = Duration> {
    (0..4u64, 0..27u32, 0..2u64)
        .prop_map(|(few, scale, odd)| Duration::from_nanos((few << (2 * scale)) + odd))
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => span().prop_map(Step::Set),
        1 => any::<Index>().prop_map(Step::Cancel),
        2 => (any::<Index>(), span()).prop_map(|(which, delay)| Step::Reset(which, delay)),
        2 => span().prop_map(Step::Pass),
    ]
}

#[derive(Default)]
struct Model {
    now: Duration,
    pending: Vec<(usize, Duration)>,
    fired: Vec<(usize, Duration)>,
}

impl Model {
    fn remove(&mut self, number: usize) -> bool {
        self.pending
            .extract_if(.., |entry| entry.0 == number)
            .count()
            > 0
    }

    fn fire_what_is_due(&mut self) {
        self.pending.sort_by_key(|&(_, due)| due);
        self.fired
            .extend(self.pending.extract_if(.., |entry| entry.1 <= self.now));
    }
}

proptest! {
    #![proptest_config(seeded(128))]

    #[test]
    fn each_timer_fires_once_at_its_exact_time_unless_cancelled(first in span(), steps in vec(step(), 0..80)) {
        sim::run(|| {
            let (timer, log, mut model) = (Timer::new(), Log::new(), Model::default());
            let mut alarms: Vec<Alarm> = Vec::new();
            for step in [Step::Set(first)].into_iter().chain(steps).chain([Step::Pass(YEAR)]) {
                match step {
                    Step::Set(delay) => {
                        model.pending.push((alarms.len(), model.now + delay));
                        alarms.push(timer.after(delay, log.task(alarms.len())).unwrap());
                    }
                    Step::Cancel(which) => {
                        assert_eq!(which.get(&alarms).cancel(), model.remove(which.index(alarms.len())));
                    }
                    Step::Reset(which, delay) => {
                        let number = which.index(alarms.len());
                        let was_pending = model.remove(number);
                        model.pending.extend(was_pending.then_some((number, model.now + delay)));
                        assert_eq!(alarms[number].reset(delay), was_pending);
                    }
                    Step::Pass(span) => {
                        pass(span);
                        model.now += span;
                    }
                }
                sim::settle();
                model.fire_what_is_due();
                assert_eq!(log.timed(), model.fired);
                assert_eq!(timer.stats().pending, model.pending.len());
            }
        });
    }
}
