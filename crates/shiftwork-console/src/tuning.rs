//! Changes a pool's settings on request: all that were asked for, or none.

use std::time::Duration;

use axum::http::StatusCode;
use serde::Deserialize;
use shiftwork::PoolHandle;
use shiftwork::pool::ConfigError;

use crate::problem::Problem;
use crate::watched::Watched;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tuning {
    pool: String,
    core_threads: usize,
    max_threads: usize,
    keep_alive_seconds: f64,
    /// `null` is unbounded. Leaving the field out is an error, so that nobody gets that by mistake.
    #[serde(deserialize_with = "Option::deserialize")]
    queue_capacity: Option<usize>,
}

impl Tuning {
    pub(crate) fn apply(&self, watched: &Watched) -> Result<(), Problem> {
        let invalid = |detail| Problem::new(StatusCode::UNPROCESSABLE_ENTITY, detail);
        let pools = watched.lists().pools;
        let (_, pool) = pools
            .iter()
            .find(|(name, _)| *name == self.pool)
            .ok_or_else(|| {
                Problem::new(
                    StatusCode::NOT_FOUND,
                    format!("No pool is called {:?}.", self.pool),
                )
            })?;
        if self.keep_alive_seconds < 0.0 {
            return Err(invalid("The keep-alive cannot be negative.".to_owned()));
        }
        self.resize(pool)
            .map_err(|error| invalid(format!("Nothing was changed: {error}.")))?;
        let keep_alive = Duration::try_from_secs_f64(self.keep_alive_seconds);
        pool.set_keep_alive(keep_alive.unwrap_or(Duration::MAX));
        Ok(())
    }

    fn resize(&self, pool: &PoolHandle) -> Result<(), ConfigError> {
        let before = pool.stats();
        let threads = self.core_threads..=self.max_threads;
        let capacity = self.queue_capacity.unwrap_or(usize::MAX);
        match pool.resize(threads.clone()) {
            Ok(()) => pool.set_queue_capacity(capacity).or_else(|error| {
                pool.resize(before.core_threads..=before.max_threads)?;
                Err(error)
            }),
            // The queue is unbounded now, so it must get its bound before the pool may grow.
            Err(ConfigError::UnreachableMax) => {
                pool.set_queue_capacity(capacity)?;
                pool.resize(threads)
            }
            Err(error) => Err(error),
        }
    }
}
