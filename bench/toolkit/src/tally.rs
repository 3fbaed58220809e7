//! Counts finished tasks. Each thread has a cache line of its own, so counting costs about 1 ns.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::sleep;
use std::time::{Duration, Instant};

#[repr(align(128))]
struct Counter(AtomicU64);

static COUNTERS: Mutex<Vec<&'static Counter>> = Mutex::new(Vec::new());

thread_local! {
    static OWN: &'static Counter = {
        let counter = &*Box::leak(Box::new(Counter(AtomicU64::new(0))));
        COUNTERS.lock().unwrap().push(counter);
        counter
    };
}

#[inline]
pub fn count_one() {
    OWN.with(|Counter(count)| count.store(count.load(Relaxed) + 1, Relaxed));
}

/// Runs `submit`, then waits until exactly `tasks` more have been counted.
pub fn expect<T>(tasks: u64, submit: impl FnOnce() -> T) -> T {
    let expected = total() + tasks;
    let result = submit();
    wait_for(expected);
    result
}

/// Waits until exactly `expected` tasks have been counted in all.
pub fn wait_for(expected: u64) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while total() < expected && Instant::now() < deadline {
        sleep(Duration::from_micros(200));
    }
    assert_eq!(total(), expected, "each task must run once");
}

pub fn total() -> u64 {
    COUNTERS
        .lock()
        .unwrap()
        .iter()
        .map(|Counter(count)| count.load(Relaxed))
        .sum()
}
