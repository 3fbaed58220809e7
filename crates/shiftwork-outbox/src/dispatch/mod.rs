//! Gives a topic's items to a handler.

mod builder;
mod commit;
mod dispatcher;
mod handler;
mod job;
mod policy;
mod rest;
mod run_due;
#[cfg(feature = "tokio")]
mod tasks;
mod threads;
mod workers;

pub use self::builder::DispatcherBuilder;
pub use self::dispatcher::Dispatcher;
pub use self::handler::{Delivery, Outcome};
pub use self::policy::WhenUnknown;
