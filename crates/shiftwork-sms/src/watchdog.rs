//! Ends the process when a thread that it needs has died or stalled, so that its supervisor starts
//! a sound one. Whatever was in flight is then recovered, as after any crash.
//!
//! A panic is seen by the process's panic hook, so no thread has to report its own. A stall is
//! seen by a [`Watchdog`], in any loop that has a [`Heartbeat`]. Both end in [`fail`].

mod heartbeat;
mod stalls;
#[cfg(test)]
mod tests;

use std::backtrace::{Backtrace, BacktraceStatus};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{panic, process, thread};

pub(crate) use heartbeat::Heartbeat;
pub(crate) use stalls::Watchdog;

use crate::logging;

/// `EX_SOFTWARE` in sysexits.h.
pub(crate) const EXIT_STATUS: u8 = 70;

/// After a failure the probes answer with it for this long, before the process begins to stop.
const STOP_AFTER: Duration = Duration::from_secs(2);
/// Stopping lets the sound threads finish what is in flight, but it may wait for the failed one.
const EXIT_AFTER: Duration = Duration::from_secs(12);

/// Threads whose panic costs one request or one point of a chart, by how their names begin. A
/// client must not be able to end the process. The main thread's panic does so by itself.
const PANIC_IS_CONTAINED_ON: [&str; 5] = ["main", "http", "requests", "files", "console"];

static FAILURE: OnceLock<Failure> = OnceLock::new();

struct Failure {
    cause: String,
    at: Instant,
}

/// Has a panic on any other thread than those above [`fail`] the process. That includes a panic
/// that a pool or a timer catches, since the loop that it ends may be needed.
pub(crate) fn watch_panics() {
    // The usual hook writes to standard error, which may block for ever.
    panic::set_hook(Box::new(|panic| {
        let thread = thread::current();
        let name = thread.name().unwrap_or("with no name");
        let backtrace = Backtrace::capture();
        match backtrace.status() {
            BacktraceStatus::Captured => tracing::error!("thread {name} {panic}\n{backtrace}"),
            _ => tracing::error!("thread {name} {panic}"),
        }
        if !PANIC_IS_CONTAINED_ON.iter().any(|it| name.starts_with(it)) {
            fail(format!("thread {name} has panicked"));
        }
    }));
}

/// Fails the probes, and sees that the process ends with [`EXIT_STATUS`]. It does not block.
pub(crate) fn fail(cause: String) {
    let at = Instant::now();
    if FAILURE.set(Failure { cause, at }).is_err() {
        return;
    }
    let cause = failure().unwrap_or_default();
    tracing::error!("{cause}; exiting, so that a restart recovers");
    let exit = |wait| {
        thread::sleep(wait);
        logging::flush();
        process::exit(EXIT_STATUS.into());
    };
    let deadline = thread::Builder::new().name("exit".into());
    if deadline.spawn(move || exit(EXIT_AFTER)).is_err() {
        exit(Duration::ZERO);
    }
}

/// Why the process has failed, if it has.
pub(crate) fn failure() -> Option<&'static str> {
    FAILURE.get().map(|failure| failure.cause.as_str())
}

pub(crate) fn is_time_to_stop() -> bool {
    FAILURE.get().is_some_and(|it| it.at.elapsed() > STOP_AFTER)
}
