//! The request to stop: SIGTERM, Ctrl-C, or a failure that the watchdog has seen.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::watchdog;

/// Notes the first signal. A second one ends the process at once.
pub(crate) struct StopSignal(Arc<AtomicBool>);

impl StopSignal {
    pub(crate) fn listen() -> io::Result<Self> {
        let raised = Arc::<AtomicBool>::default();
        for signal in [SIGTERM, SIGINT] {
            // In this order, or the first signal would find its own flag.
            flag::register_conditional_default(signal, Arc::clone(&raised))?;
            flag::register(signal, Arc::clone(&raised))?;
        }
        Ok(Self(raised))
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed) || watchdog::is_time_to_stop()
    }

    /// A flag is all that a handler may touch on every platform, so this polls.
    pub(crate) fn wait(&self) {
        while !self.is_raised() {
            std::thread::sleep(Duration::from_millis(50));
        }
    }
}
