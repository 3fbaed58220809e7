//! One thread for any number of delayed and periodic tasks.

mod builder;
mod config;
mod driver;
mod handle;
mod schedule;
mod shared;
mod stats;
mod wheel;

pub use builder::TimerBuilder;
pub use config::OnShutdown;
pub use handle::{Alarm, Timer, TimerHandle};
pub use schedule::{MissedRuns, Schedule};
pub use stats::TimerStats;
