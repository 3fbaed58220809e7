//! One thread for any number of delayed and periodic tasks.

mod builder;
mod driver;
mod handle;
mod schedule;
mod shared;
mod wheel;

pub use builder::TimerBuilder;
pub use handle::{Alarm, Timer, TimerHandle};
pub use schedule::{MissedRuns, Schedule};
pub use shared::{OnShutdown, TimerStats};
