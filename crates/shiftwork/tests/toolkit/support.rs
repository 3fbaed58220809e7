//! Small tools that the tests share.

use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use shiftwork::pool::PoolBuilder;
use shiftwork::{Pool, PoolHandle, Queue, RejectReason, Rejected, Task, sim, time};

pub(crate) const YEAR: Duration = secs(365 * 24 * 3600);

pub(crate) const fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub(crate) const fn millis(milliseconds: u64) -> Duration {
    Duration::from_millis(milliseconds)
}

/// Declares tests whose bodies run in virtual time, where a hang fails at once with a report.
macro_rules! sim_tests {
    ($($(#[$attribute:meta])* fn $name:ident() $body:block)+) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            shiftwork::sim::run(|| $body);
        }
    )+};
}

/// Clones the named variables into a `move` closure: `with!(queue, log => move || ..)`.
macro_rules! with {
    ($($variable:ident),+ => $closure:expr) => {{
        $(let $variable = $variable.clone();)+
        $closure
    }};
}

/// Starts a thread, and checks that it comes to wait.
#[track_caller]
pub(crate) fn blocked<T: Send + 'static>(body: impl FnOnce() -> T + Send + 'static) -> Task<T> {
    let thread = sim::spawn(body);
    sim::settle();
    assert!(!thread.is_finished(), "the thread did not wait");
    thread
}

/// The result of a task that must end without the clock moving.
#[track_caller]
pub(crate) fn promptly<T>(task: Task<T>) -> T {
    sim::settle();
    assert!(task.is_finished(), "the task has not ended");
    task.join().unwrap()
}

/// Checks how long `body` takes on Shiftwork's clock.
#[track_caller]
pub(crate) fn takes<T>(expected: Duration, body: impl FnOnce() -> T) -> T {
    let start = time::now();
    let result = body();
    assert_eq!(time::now() - start, expected);
    result
}

/// Lets the clock run, and then everything that fell due.
pub(crate) fn pass(span: Duration) {
    time::sleep(span);
    sim::settle();
}

/// The message with which `body` panics.
#[track_caller]
pub(crate) fn panic_message<T>(body: impl FnOnce() -> T) -> String {
    let payload = catch_unwind(AssertUnwindSafe(body)).err().expect("a panic");
    match payload.downcast::<String>() {
        Ok(message) => *message,
        Err(payload) => payload
            .downcast_ref::<&str>()
            .expect("a message")
            .to_string(),
    }
}

/// Panics without a report, which would be noise and would slow the stress test.
pub(crate) fn fail<T>() -> T {
    std::panic::resume_unwind(Box::new("on purpose"))
}

/// The start of most pools here. Its threads are `pool-1`, `pool-2` and so on.
pub(crate) fn sized(threads: RangeInclusive<usize>, queue_capacity: usize) -> PoolBuilder {
    Pool::builder()
        .name("pool")
        .threads(threads)
        .queue_capacity(queue_capacity)
}

/// Gives the pool `tasks` that last until the gate opens.
#[track_caller]
pub(crate) fn occupy(pool: &PoolHandle, tasks: usize) -> Gate {
    let gate = Gate::new();
    for _ in 0..tasks {
        pool.try_execute(gate.task()).unwrap();
        sim::settle();
    }
    gate
}

#[track_caller]
pub(crate) fn refusal<T, F>(outcome: Result<T, Rejected<F>>) -> RejectReason {
    outcome.err().expect("a rejection").reason()
}

/// Holds threads until it is opened.
#[derive(Clone)]
pub(crate) struct Gate(Queue<()>);

impl Gate {
    pub(crate) fn new() -> Self {
        Self(Queue::unbounded())
    }

    pub(crate) fn wait(&self) {
        let _opened_or_let_through = self.0.take();
    }

    /// A task that waits here.
    pub(crate) fn task(&self) -> impl Fn() + Send + Sync + use<> {
        let gate = self.clone();
        move || gate.wait()
    }

    pub(crate) fn let_one_through(&self) {
        self.0.put(()).unwrap();
    }

    pub(crate) fn open(&self) {
        self.0.close();
    }
}

/// Records what happened, and when.
#[derive(Clone)]
pub(crate) struct Log<T> {
    start: Instant,
    entries: Arc<Mutex<Vec<(T, Duration)>>>,
}

impl<T: Clone + Send + Sync + 'static> Log<T> {
    pub(crate) fn new() -> Self {
        Self {
            start: time::now(),
            entries: Arc::default(),
        }
    }

    pub(crate) fn push(&self, entry: T) {
        self.entries
            .lock()
            .unwrap()
            .push((entry, time::now() - self.start));
    }

    /// A task that records `entry`.
    pub(crate) fn task(&self, entry: T) -> impl Fn() + Send + Sync + use<T> {
        let log = self.clone();
        move || log.push(entry.clone())
    }

    pub(crate) fn timed(&self) -> Vec<(T, Duration)> {
        self.entries.lock().unwrap().clone()
    }

    pub(crate) fn entries(&self) -> Vec<T> {
        self.timed().into_iter().map(|(entry, _)| entry).collect()
    }

    /// When each entry was made, in milliseconds since the log began.
    pub(crate) fn times(&self) -> Vec<u128> {
        self.timed()
            .into_iter()
            .map(|(_, time)| time.as_millis())
            .collect()
    }
}

/// Runs a closure when dropped.
pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

/// Drives a future by hand, and counts how often it is woken.
pub(crate) struct Polled<F> {
    future: Pin<Box<F>>,
    wakes: Arc<AtomicUsize>,
}

impl<F: Future> Polled<F> {
    /// Polls once, and checks that the future has to wait.
    #[track_caller]
    pub(crate) fn pending(future: F) -> Self {
        let mut polled = Self {
            future: Box::pin(future),
            wakes: Arc::default(),
        };
        assert!(polled.poll().is_pending(), "the future did not wait");
        polled
    }

    /// Each poll brings a new waker, and only that one's wakes count.
    pub(crate) fn poll(&mut self) -> Poll<F::Output> {
        self.wakes = Arc::default();
        let wakes = self.wakes.clone();
        let waker = waker(move || {
            wakes.fetch_add(1, SeqCst);
        });
        self.future.as_mut().poll(&mut Context::from_waker(&waker))
    }

    pub(crate) fn is_woken(&self) -> bool {
        self.wakes.load(SeqCst) > 0
    }

    /// The output of a future that has been woken for it.
    #[track_caller]
    pub(crate) fn finish(mut self) -> F::Output {
        assert!(self.is_woken(), "the future was not woken");
        let Poll::Ready(output) = self.poll() else {
            panic!("the future still waits")
        };
        output
    }
}

pub(crate) fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    struct OnWake<F>(F);

    impl<F: Fn()> Wake for OnWake<F> {
        fn wake(self: Arc<Self>) {
            (self.0)();
        }
    }

    Arc::new(OnWake(on_wake)).into()
}

pub(crate) fn thread_name() -> String {
    std::thread::current().name().unwrap_or_default().to_owned()
}

/// Property tests are seeded, so that every run tries the same cases.
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        cases,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
