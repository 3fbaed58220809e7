//! Starts threads on their starter's clock.

use std::io;

use super::os;
use crate::primitives::thread::{Builder, JoinHandle};

/// Wraps the body of a thread that is about to start. In virtual time the thread counts as
/// computing from this moment, so that the clock cannot jump before it has begun.
pub(crate) fn enrolled(
    _name: &str,
    body: impl FnOnce() + Send + 'static,
) -> impl FnOnce() + Send + 'static {
    #[cfg(feature = "sim")]
    let membership = super::world::member().map(|member| member.enrol(_name));
    move || {
        #[cfg(feature = "sim")]
        let _entered = membership.map(super::world::Membership::enter);
        body();
    }
}

pub(crate) struct Thread(pub(crate) JoinHandle<()>);

impl Thread {
    pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let builder = Builder::new().name(name.to_owned());
        builder.spawn(enrolled(name, body)).map(Self)
    }

    pub(crate) fn has_ended(&self) -> bool {
        os::has_ended(&self.0)
    }

    /// For a thread that has said that it is ending: virtual time does not see this wait.
    pub(crate) fn join(self) {
        // The crate's threads contain their panics, and the panic hook has reported any other.
        let _ = self.0.join();
    }
}
