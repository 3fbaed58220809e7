#![doc = include_str!("../README.md")]
#![forbid(unsafe_code)]

mod access;
mod assets;
mod console;
mod error;
mod history;
mod metrics;
mod problem;
mod routes;
#[doc(hidden)]
pub mod seam;
mod server;
mod snapshot;
mod trends;
mod tuning;
mod watched;

pub use console::{Console, ConsoleBuilder};
pub use error::StartError;
pub use watched::AnyQueue;
