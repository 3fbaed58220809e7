//! What the SMS service needs to mount the console beside its own routes, on one [`Server`].
//!
//! This is no part of the public API: it names dependencies' types, and may change in any release.

pub use crate::access::{Keys, bearer, same_key};
pub use crate::assets::Asset;
pub use crate::history::{History, Newer, Recent};
pub use crate::problem::{Cause, Problem, shorten};
pub use crate::routes::{ConsoleRoutes, Pages, RunningConsole};
pub use crate::server::{
    BodyMemory, Exchange, Limits, MAX_BODY, Observer, REQUEST_ID, Server, ServerOptions,
};
pub use crate::watched::Watched;
