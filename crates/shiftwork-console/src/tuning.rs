//! Changes a pool's settings on request: all that were asked for, or none.

use std::time::Duration;

use axum::http::StatusCode;
use serde::{Deserialize, Deserializer};
use shiftwork::PoolHandle;
use shiftwork::pool::ConfigError;

use crate::problem::Problem;
use crate::watched::Watched;

/// More is a slip of the hand, which a busy pool would act on at once.
const MOST_THREADS: usize = 10_000;

/// What is left out stays as it is, so that one person's change does not undo another's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tuning {
    pool: String,
    core_threads: Option<usize>,
    max_threads: Option<usize>,
    keep_alive_seconds: Option<f64>,
    /// `null` is unbounded.
    #[serde(default, deserialize_with = "given")]
    queue_capacity: Option<Option<usize>>,
}

fn given<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Option<usize>>, D::Error> {
    Option::deserialize(input).map(Some)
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
        if self.keep_alive_seconds.is_some_and(|it| it < 0.0) {
            return Err(invalid("The keep-alive cannot be negative.".to_owned()));
        }
        if self.core_threads.max(self.max_threads) > Some(MOST_THREADS) {
            let detail =
                format!("Nothing was changed: the console allows up to {MOST_THREADS} threads.");
            return Err(invalid(detail));
        }
        self.resize(pool)
            .map_err(|error| invalid(format!("Nothing was changed: {error}.")))?;
        if let Some(seconds) = self.keep_alive_seconds {
            pool.set_keep_alive(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX));
        }
        Ok(())
    }

    fn resize(&self, pool: &PoolHandle) -> Result<(), ConfigError> {
        let before = pool.stats();
        let core = self.core_threads.unwrap_or(before.core_threads);
        let threads = core..=self.max_threads.unwrap_or(before.max_threads);
        let capacity = self.queue_capacity.unwrap_or(before.queue_capacity);
        let capacity = capacity.unwrap_or(usize::MAX);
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
