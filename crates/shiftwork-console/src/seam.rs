//! What the SMS service needs to mount the console beside its own routes, on one [`Server`].
//!
//! This is no part of the public API: it names dependencies' types, and may change in any release.

pub use crate::access::{Keys, bearer, same_key};
pub use crate::assets::Asset;
pub use crate::history::{History, Newer, Recent};
pub use crate::problem::{Problem, shorten};
pub use crate::routes::{ConsoleRoutes, Pages};
pub use crate::server::{BodyMemory, Limits, MAX_BODY, Server, ServerOptions};
pub use crate::watched::Watched;
