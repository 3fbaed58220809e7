//! Two short cuts that Linux allows. `os/elsewhere.rs` stands in for them on other systems.

mod batch_wake;
mod registration;

pub(crate) use batch_wake::{BatchWaker, WakeList};
pub(crate) use registration::Registration;
