//! A worker's life: being hired, serving the queue and leaving.

mod hire;
mod run;
mod serve;

pub(super) use hire::hire;
pub(super) use run::CallerRun;
