//! The request to stop: SIGTERM, Ctrl-C, or a failure that the watchdog has seen. And the
//! request to reload: SIGHUP.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::watchdog;

/// A flag is all that a handler may touch on every platform, so a signal is waited for by polling.
pub(crate) const POLL: Duration = Duration::from_millis(50);

static STOP: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Whether a [`StopSignal`] has been raised.
pub(crate) fn is_stopping() -> bool {
    STOP.load(Ordering::Relaxed) || watchdog::is_time_to_stop()
}

/// Notes the first signal. A second one ends the process at once.
pub(crate) struct StopSignal(());

impl StopSignal {
    pub(crate) fn listen() -> io::Result<Self> {
        for signal in [SIGTERM, SIGINT] {
            // In this order, or the first signal would find its own flag.
            flag::register_conditional_default(signal, Arc::clone(&STOP))?;
            flag::register(signal, Arc::clone(&STOP))?;
        }
        Ok(Self(()))
    }

    pub(crate) fn is_raised(&self) -> bool {
        is_stopping()
    }

    pub(crate) fn wait(&self) {
        while !self.is_raised() {
            std::thread::sleep(POLL);
        }
    }
}

pub(crate) struct ReloadSignal(Arc<AtomicBool>);

impl ReloadSignal {
    pub(crate) fn listen() -> io::Result<Self> {
        let raised = Arc::<AtomicBool>::default();
        #[cfg(unix)]
        flag::register(signal_hook::consts::SIGHUP, Arc::clone(&raised))?;
        Ok(Self(raised))
    }

    /// Whether it has come since the last call.
    pub(crate) fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}
