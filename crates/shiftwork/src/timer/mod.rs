//! One thread for any number of delayed and periodic tasks.

mod backlog;
mod builder;
mod calendar;
mod config;
#[cfg(feature = "cron")]
mod cron;
mod driver;
mod handle;
mod schedule;
mod shared;
mod stats;
mod timeout;
mod wheel;

pub use builder::TimerBuilder;
pub use config::OnShutdown;
#[cfg(feature = "cron")]
pub use cron::{Cron, CronError};
pub use handle::{Alarm, Timer, TimerHandle};
pub use schedule::{MissedRuns, Schedule};
pub use stats::TimerStats;
