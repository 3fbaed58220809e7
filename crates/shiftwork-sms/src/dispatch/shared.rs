//! What the supervisor and the lanes share.

use std::sync::Arc;

use shiftwork_call::Connector;
use shiftwork_outbox::seam::Node;
use shiftwork_store::{Error, Store};

use super::status::Board;
use crate::ledger::Books;
use crate::message::MessageId;

/// Which messages a process dispatches.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Everything,
    /// Only these, and only while no process dispatches everything.
    Campaign(String),
    /// Likewise.
    Message(MessageId),
}

pub(super) struct Shared {
    pub(super) store: Store,
    pub(super) books: Arc<Books>,
    pub(super) board: Arc<Board>,
    pub(super) connector: Connector,
    pub(super) node: Node,
    pub(super) scope: Scope,
}

pub(super) fn cannot_start(error: impl std::fmt::Display) -> Error {
    Error::bug(format!("cannot start dispatching: {error}"))
}
