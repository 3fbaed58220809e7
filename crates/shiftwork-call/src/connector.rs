//! The owner of the I/O thread.

use std::sync::Arc;
use std::{fmt, io};

use shiftwork::{Platform, PlatformHandle};

use crate::reactor::{self, Mailbox};

/// Makes clients, of any protocols, that share one I/O thread and one executor.
///
/// Clones share the thread. It ends once every clone is dropped and every client has closed.
///
/// ```
/// let platform = shiftwork::Platform::new();
/// let connector = shiftwork_call::Connector::on(&platform)?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct Connector {
    lease: Arc<Lease>,
    platform: PlatformHandle,
}

/// Keeps the I/O thread open for new clients.
struct Lease(Arc<Mailbox>);

impl Connector {
    /// A connector with a platform of its own, whose workers start only if something needs them.
    pub fn new() -> io::Result<Self> {
        let platform = Platform::new();
        Self::start(platform.handle(), Some(platform))
    }

    /// A connector whose clients use this platform's workers as their executor.
    ///
    /// Close the clients before terminating the platform. Callbacks and handlers that outlast it
    /// still run, but on the I/O thread.
    pub fn on(platform: &PlatformHandle) -> io::Result<Self> {
        Self::start(platform.clone(), None)
    }

    fn start(platform: PlatformHandle, owned: Option<Platform>) -> io::Result<Self> {
        Ok(Self {
            lease: Arc::new(Lease(reactor::spawn(owned)?)),
            platform,
        })
    }

    pub(crate) fn mailbox(&self) -> &Arc<Mailbox> {
        &self.lease.0
    }

    pub(crate) fn platform(&self) -> &PlatformHandle {
        &self.platform
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.0.release();
    }
}

impl fmt::Debug for Connector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connector").finish_non_exhaustive()
    }
}
