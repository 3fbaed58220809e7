//! Two short cuts that Linux allows. `os/elsewhere.rs` stands in for them on other systems.

mod dormitory;
mod watch;

pub(crate) use dormitory::{Dormitory, WakeList};
pub(crate) use watch::Watch;
