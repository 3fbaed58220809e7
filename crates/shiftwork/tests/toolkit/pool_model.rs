//! Pool admission beside a simple model of the JDK's rules.

use std::collections::{BTreeSet, VecDeque};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use shiftwork::{Growth, Task, TaskError, WhenFull, sim};

use crate::support::*;

#[derive(Clone, Debug)]
enum Step {
    Submit,
    FinishRunning(Index),
    CancelQueued(Index),
    Resize(usize, usize),
    SetCapacity(usize),
    OutlastKeepAlive,
}

fn threads() -> impl Strategy<Value = (usize, usize)> {
    (0..4usize, 0..3usize).prop_map(|(core, extra)| (core, (core + extra).max(1)))
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        10 => Just(Step::Submit),
        5 => any::<Index>().prop_map(Step::FinishRunning),
        2 => any::<Index>().prop_map(Step::CancelQueued),
        1 => threads().prop_map(|(core, max)| Step::Resize(core, max)),
        1 => (0..4usize).prop_map(Step::SetCapacity),
        1 => Just(Step::OutlastKeepAlive),
    ]
}

#[derive(Default)]
struct Model {
    core: usize,
    max: usize,
    capacity: usize,
    growth: Growth,
    policy: WhenFull,
    idle: usize,
    running: Vec<usize>,
    queue: VecDeque<usize>,
    dropped: BTreeSet<usize>,
    started: BTreeSet<usize>,
}

impl Model {
    fn threads(&self) -> usize {
        self.idle + self.running.len()
    }

    /// Below this many threads, no task waits in the queue.
    fn eager(&self) -> usize {
        if self.growth == Growth::ThreadsFirst {
            self.max
        } else {
            self.core.max(1)
        }
    }

    fn start(&mut self, task: usize) {
        self.running.push(task);
        self.started.insert(task);
    }

    /// Says whether the task was accepted.
    fn submit(&mut self, task: usize) -> bool {
        if self.threads() < self.core {
            self.start(task);
        } else if self.idle > 0 {
            self.idle -= 1;
            self.start(task);
        } else if self.threads() >= self.eager() && self.queue.len() < self.capacity {
            self.queue.push_back(task);
        } else if self.threads() < self.max {
            self.start(task);
        } else if self.policy == WhenFull::DropNewest {
            self.dropped.insert(task);
        } else if self.policy == WhenFull::DropOldest && self.capacity > 0 {
            self.dropped.extend(self.queue.pop_front());
            self.queue.push_back(task);
        } else {
            return false;
        }
        true
    }

    fn finish(&mut self, place: usize) -> usize {
        let finished = self.running.remove(place);
        if self.threads() < self.max {
            match self.queue.pop_front() {
                Some(next) => self.start(next),
                None => self.idle += 1,
            }
        }
        finished
    }

    fn resize(&mut self, core: usize, max: usize) {
        (self.core, self.max) = (core, max);
        self.retire_down_to(max);
        while self.threads() < self.eager()
            && let Some(next) = self.queue.pop_front()
        {
            self.start(next);
        }
    }

    fn retire_down_to(&mut self, threads: usize) {
        self.idle = self.idle.min(threads.saturating_sub(self.running.len()));
    }
}

proptest! {
    #![proptest_config(seeded(192))]

    #[test]
    fn a_pool_admits_runs_and_drops_the_tasks_that_the_model_does(
        (core, max) in threads(),
        capacity in 0..4usize,
        growth in select(&[Growth::QueueFirst, Growth::ThreadsFirst][..]),
        policy in select(&[WhenFull::Reject, WhenFull::DropNewest, WhenFull::DropOldest][..]),
        steps in vec(step(), 1..60),
    ) {
        sim::run(|| {
            let builder = sized(core..=max, capacity).growth(growth).when_full(policy);
            let (pool, started) = (builder.keep_alive(YEAR).build().unwrap(), Log::new());
            let mut model = Model { core, max, capacity, growth, policy, ..Model::default() };
            let mut tasks: Vec<(Gate, Task<()>)> = Vec::new();
            for step in steps {
                match step {
                    Step::Submit => {
                        let (number, gate) = (tasks.len(), Gate::new());
                        let outcome = pool.submit(with!(started, gate => move || {
                            started.push(number);
                            gate.wait();
                        }));
                        assert_eq!(outcome.is_ok(), model.submit(number));
                        tasks.extend(outcome.map(|task| (gate, task)));
                    }
                    Step::FinishRunning(which) if !model.running.is_empty() => {
                        tasks[model.finish(which.index(model.running.len()))].0.open();
                    }
                    Step::CancelQueued(which) if !model.queue.is_empty() => {
                        let number = model.queue.remove(which.index(model.queue.len())).unwrap();
                        assert!(tasks[number].1.cancel());
                    }
                    Step::FinishRunning(_) | Step::CancelQueued(_) => {}
                    Step::Resize(core, max) => {
                        pool.resize(core..=max).unwrap();
                        model.resize(core, max);
                    }
                    Step::SetCapacity(capacity) => {
                        pool.set_queue_capacity(capacity).unwrap();
                        model.capacity = capacity;
                    }
                    Step::OutlastKeepAlive => {
                        // Short only for this step, so that the model need not know how long each has idled.
                        pool.set_keep_alive(secs(1));
                        pass(secs(1));
                        pool.set_keep_alive(YEAR);
                        model.retire_down_to(model.core);
                    }
                }
                sim::settle();
                let stats = pool.stats();
                assert_eq!(
                    (stats.threads, stats.active, stats.queued),
                    (model.threads(), model.running.len(), model.queue.len())
                );
                assert_eq!(BTreeSet::from_iter(started.entries()), model.started);
            }
            tasks.iter().for_each(|(gate, _)| gate.open());
            for (number, (_, task)) in tasks.into_iter().enumerate() {
                assert_eq!(task.join() == Err(TaskError::Dropped), model.dropped.contains(&number));
            }
        });
    }
}
