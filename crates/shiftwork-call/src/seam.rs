//! What a crate needs to make one call of several attempts, on several clients, look like a call of
//! this crate. It is outside the compatibility promise.

use std::sync::Weak;

use shiftwork::PlatformHandle;

use crate::{CallError, CallId, Canceller, Connector, ErrorKind};

/// What a [`Canceller`] acts on.
pub trait Cancel: Send + Sync {
    /// Ends the call, and has its callback told so. `false` if it had ended already.
    fn cancel(&self, id: CallId) -> bool;
}

/// A canceller that passes `id` to `calls`.
pub fn canceller(calls: Weak<dyn Cancel>, id: CallId) -> Canceller {
    Canceller { link: calls, id }
}

/// The id with this number.
pub fn call_id(number: u64) -> CallId {
    CallId(number)
}

/// An error with no cause.
pub fn call_error(kind: ErrorKind, may_have_reached_peer: bool) -> CallError {
    CallError::new(kind, may_have_reached_peer)
}

/// The platform whose workers run the callbacks of the connector's clients.
pub fn platform(connector: &Connector) -> &PlatformHandle {
    connector.platform()
}
