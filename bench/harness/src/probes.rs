//! Small instruments that several benchmarks use.

use std::time::Duration;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

/// What this process has used, over all its threads.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    /// Processor time, in user code and in the kernel.
    pub cpu: Duration,
    /// Context switches, voluntary or not.
    pub switches: u64,
}

impl Usage {
    /// The totals so far.
    pub fn now() -> Self {
        let usage = getrusage(UsageWho::RUSAGE_SELF).expect("a process may read its own usage");
        let cpu = usage.user_time() + usage.system_time();
        let switches = usage.voluntary_context_switches() + usage.involuntary_context_switches();
        Self {
            cpu: Duration::from_micros(cpu.num_microseconds() as u64),
            switches: switches as u64,
        }
    }

    /// What has been used since this reading.
    pub fn elapsed(&self) -> Self {
        let now = Self::now();
        Self {
            cpu: now.cpu - self.cpu,
            switches: now.switches - self.switches,
        }
    }
}

/// The processor time that this thread has used.
pub fn thread_cpu() -> Duration {
    let usage = getrusage(UsageWho::RUSAGE_THREAD).expect("a thread may read its own usage");
    Duration::from_micros((usage.user_time() + usage.system_time()).num_microseconds() as u64)
}

/// The least sample that `percent` of them do not pass. Panics if there are none.
pub fn percentile(samples: &mut [Duration], percent: f64) -> Duration {
    let rank = (samples.len() as f64 * percent / 100.0).ceil() as usize;
    *samples.select_nth_unstable(rank.saturating_sub(1)).1
}

/// A duration in microseconds.
pub fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}
