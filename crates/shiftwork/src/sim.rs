//! Virtual time, for tests of code that waits (feature `sim`).
//!
//! The caller of [`run`], and the threads started inside it by Shiftwork or [`spawn`], share one
//! virtual clock. It jumps to the next deadline when all of them wait in Shiftwork, and never while
//! one computes. A std lock, channel or socket counts as computing.
//!
//! ```
//! use std::time::Duration;
//! use shiftwork::{Pool, sim, time};
//!
//! const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
//!
//! sim::run(|| {
//!     let pool = Pool::fixed(2);
//!     let start = time::now();
//!     pool.submit(|| time::sleep(YEAR)).unwrap().join().unwrap();
//!     assert_eq!(time::now() - start, YEAR);
//! });
//! ```
//!
//! Make pools, timers and threads inside `run`. The clock cannot see one made outside, and takes a
//! wait for it to be a deadlock.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, SystemTime};

use crate::job::Job;
use crate::panic;
use crate::task::{Details, Draft, Task};
use crate::wait::Thread;
use crate::wait::world::{self, Member, World};

const STALL: Duration = Duration::from_secs(10);

/// Runs `test` in virtual time, with at most a million jumps of the clock.
///
/// # Panics
///
/// With each thread's name and what it waits for: when all wait with no deadline, when a thread is
/// left waiting at the end, or when the jumps run out. Those threads then stay blocked for good,
/// once they have unwound out of any scoped task.
pub fn run<R>(test: impl FnOnce() -> R) -> R {
    Builder::new().run(test)
}

/// Settings for one [`run`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    max_jumps: u64,
}

impl Builder {
    /// The settings that [`run`] uses.
    pub fn new() -> Self {
        Self {
            max_jumps: 1_000_000,
        }
    }

    /// How often the clock may jump. This ends a test that a periodic timer would keep going for ever.
    pub fn max_jumps(mut self, jumps: u64) -> Self {
        self.max_jumps = jumps;
        self
    }

    /// Like [`run`], with these settings.
    pub fn run<R>(self, test: impl FnOnce() -> R) -> R {
        assert!(world::member().is_none(), "sim::run cannot be nested");
        let caller = thread::current();
        let (world, founder) = World::found(caller.name().unwrap_or("caller"), self.max_jumps);
        let _watching = watch_for_stalls(world.clone());
        let _entered = founder.enter();
        let result = test();
        let ending = panic::catch(|| {
            settle();
            if world.population() > 1 {
                panic!("{}", world.report("a thread was left waiting at the end"));
            }
        });
        if let Err(report) = ending {
            panic::discard([result]);
            report.resume();
        }
        result
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

/// Waits until every other thread of this [`run`] is waiting or has ended. The clock does not move.
///
/// # Panics
///
/// Outside `run`.
pub fn settle() {
    this_member().settle();
}

/// Steps this [`run`]'s system clock, as an operator or a machine's sleep would. No time passes for
/// sleeps and timeouts. Until it is set, that clock counts from the real time at which `run` began.
///
/// # Panics
///
/// Outside `run`.
pub fn set_system_time(time: SystemTime) {
    this_member().set_system_time(time);
}

/// Starts a thread that shares this [`run`]'s clock.
///
/// # Panics
///
/// Outside `run`, or if the operating system refuses the thread.
#[track_caller]
pub fn spawn<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> Task<T> {
    this_member();
    let name = format!("the thread spawned at {}", std::panic::Location::caller());
    let draft = Draft::new(body, Details::default());
    let (task, job) = (draft.task(), Job::of_task(draft));
    Thread::spawn(&name, || job.run()).expect("a thread for sim::spawn");
    task
}

#[track_caller]
fn this_member() -> Arc<Member> {
    world::member().expect("this thread is not inside sim::run")
}

/// Prints the threads when none has waited for a while. It stops when the sender is dropped.
fn watch_for_stalls(world: Arc<World>) -> mpsc::Sender<()> {
    let (watching, ended) = mpsc::channel();
    thread::spawn(move || {
        let tick = STALL / 10;
        let (mut events, mut quiet) = (world.events(), Duration::ZERO);
        while ended.recv_timeout(tick) == Err(RecvTimeoutError::Timeout) {
            let before = std::mem::replace(&mut events, world.events());
            quiet = if before == events {
                quiet + tick
            } else {
                Duration::ZERO
            };
            if quiet == STALL {
                let headline = format!("sim: no progress for {STALL:?} of real time");
                eprintln!("{}", world.report(&headline));
            }
        }
    });
    watching
}
