//! A dispatcher's settings.

use std::sync::Arc;
use std::time::Duration;

use shiftwork_store::Store;

use super::dispatcher::{Dispatcher, Settings};
use super::handler::{Delivery, Outcome};
use super::policy::{Policy, WhenUnknown};
use super::{run_due, threads};
use crate::engine::{NodeSettings, Rate};
use crate::error::{Error, Result};
use crate::item::check_topic;
use crate::periodic::Scheduler;

const DEFAULT_THREADS: usize = 4;
#[cfg(feature = "tokio")]
const DEFAULT_TASKS: usize = 100;
#[cfg(feature = "tokio")]
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_CONCURRENCY: usize = 10_000;
const MAX_QUEUE_CAPACITY: usize = 100_000;
const REPEAT_SAFE_QUEUE_CAPACITY: usize = 1000;

/// Sets up a [`Dispatcher`]. [`Outbox::dispatcher`](crate::Outbox::dispatcher) makes one.
///
/// ```
/// use shiftwork_outbox::{Outbox, Outcome, WhenUnknown};
/// use std::time::Duration;
///
/// # let scratch = shiftwork_store::testing::Scratch::sqlite();
/// # let outbox = Outbox::open(scratch.location())?;
/// let dispatcher = outbox
///     .dispatcher("invoices")
///     .threads(8)
///     .max_attempts(10)
///     .backoff(Duration::from_secs(5))
///     .when_unknown(WhenUnknown::Hold)
///     .start(|delivery| {
///         println!("sending invoice {}", delivery.id());
///         Outcome::Done
///     })?;
/// dispatcher.stop();
/// # Ok::<(), shiftwork_outbox::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct DispatcherBuilder {
    store: Store,
    scheduler: Arc<Scheduler>,
    node: NodeSettings,
    policy: Policy,
    concurrency: Option<usize>,
    timeout: Option<Duration>,
    queue_capacity: Option<usize>,
    rate: Option<(u32, Duration)>,
}

impl DispatcherBuilder {
    pub(crate) fn new(store: Store, scheduler: Arc<Scheduler>, topic: String) -> Self {
        let (lease, poll) = (Duration::from_secs(30), Duration::from_millis(250));
        let node = NodeSettings {
            topic,
            lease,
            poll,
            guest: false,
        };
        Self {
            store,
            scheduler,
            node,
            policy: Policy::default(),
            concurrency: None,
            timeout: None,
            queue_capacity: None,
            rate: None,
        }
    }

    /// How many handlers may run at once, from 1 to 10,000. The default is 4.
    pub fn threads(mut self, threads: usize) -> Self {
        self.concurrency = Some(threads);
        self
    }

    /// The same setting as [`threads`](Self::threads), under the name that suits async handlers.
    /// For those the default is 100.
    pub fn concurrency(self, handlers: usize) -> Self {
        self.threads(handlers)
    }

    /// How long an attempt of an async handler may take. Its future is then dropped, and the attempt
    /// ends as [`Unknown`](Outcome::Unknown). The default is a minute, and `Duration::MAX` is never.
    #[cfg(feature = "tokio")]
    pub fn timeout(mut self, longest: Duration) -> Self {
        self.timeout = Some(longest);
        self
    }

    /// How many items may wait in memory for a handler, up to 100,000. It never holds more than
    /// about two seconds of work, and the rest stay in the table.
    ///
    /// A queue makes for fewer commits. But its items count as [sending](crate::State::Sending):
    /// they cannot be cancelled, and a crash leaves them all unknown. The default is therefore 0,
    /// or 1,000 if [`repeat_safe`](Self::repeat_safe).
    pub fn queue_capacity(mut self, capacity: usize) -> Self {
        self.queue_capacity = Some(capacity);
        self
    }

    /// Starts at most so many `attempts` in any `period`, together with every other dispatcher of
    /// the topic that sets this rate. They are evenly spaced, and a margin for late threads leaves
    /// 97.5% of the rate. A period under a second is taken as its rate over a second.
    ///
    /// With a rate there is no [queue](Self::queue_capacity), in which attempts could bunch up.
    pub fn rate(mut self, attempts: u32, period: Duration) -> Self {
        self.rate = Some((attempts, period));
        self
    }

    /// How many attempts an item has before it is exhausted, at least 1. The default is 5.
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.policy.max_attempts = attempts;
        self
    }

    /// The wait after a first failed attempt. It doubles with each further one, and up to a
    /// quarter is added at random. The default is 2 seconds.
    pub fn backoff(mut self, first: Duration) -> Self {
        self.policy.backoff = first;
        self
    }

    /// Where the doubling stops. The default is an hour.
    pub fn max_backoff(mut self, longest: Duration) -> Self {
        self.policy.max_backoff = longest;
        self
    }

    /// How long an exhausted item waits for a new round of attempts. The default is an hour.
    pub fn revive_every(mut self, wait: Duration) -> Self {
        self.policy.revive_every = wait;
        self
    }

    /// How many new rounds an item gets before it fails for good. The default is 3.
    pub fn max_revivals(mut self, revivals: u32) -> Self {
        self.policy.max_revivals = revivals;
        self
    }

    /// What follows an attempt of unknown outcome. The default is to resend.
    pub fn when_unknown(mut self, policy: WhenUnknown) -> Self {
        self.policy.when_unknown = policy;
        self
    }

    /// How long such an item waits to be [settled](crate::Outbox::settle) before it is resent. The
    /// default is 10 seconds.
    pub fn unknown_after(mut self, wait: Duration) -> Self {
        self.policy.unknown_after = wait;
        self
    }

    /// Says that handling an item twice does no harm. Items are then taken well ahead, so that no
    /// attempt waits for a commit of its own. An unknown outcome is an ordinary retry, and what a
    /// crash interrupts is resent at once. Repeats are still marked.
    pub fn repeat_safe(mut self, is_safe: bool) -> Self {
        self.policy.repeat_safe = is_safe;
        self
    }

    /// Whether items that are done are kept in history, as they are by default. Items that end in
    /// any other way always are.
    pub fn history(mut self, keeps: bool) -> Self {
        self.policy.history = keeps;
        self
    }

    /// On PostgreSQL, how long this process may be silent before others recover its items. The
    /// lease is renewed while handlers run, however long they take. The default is 30 seconds. It
    /// must be at least 100 ms, and more than a day counts as a day.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.node.lease = lease;
        self
    }

    /// How often to look for items that were not announced: rows of the intake table, and those
    /// from another process on SQLite or behind a pooler. The default is 250 ms, and the least
    /// 1 ms.
    pub fn poll_every(mut self, period: Duration) -> Self {
        self.node.poll = period;
        self
    }

    /// Starts the dispatcher. It calls `handler` on its own threads.
    ///
    /// Fails as [`Invalid`](crate::ErrorKind::Invalid) if a setting is out of range, or
    /// [`repeat_safe`](Self::repeat_safe) is combined with [`WhenUnknown::Hold`].
    pub fn start(
        self,
        handler: impl Fn(&Delivery) -> Outcome + Send + Sync + 'static,
    ) -> Result<Dispatcher> {
        threads::start(self.for_blocking(DEFAULT_THREADS)?, Arc::new(handler))
    }

    /// Starts the dispatcher. Each attempt is a task on the tokio runtime that this is called in.
    ///
    /// If that runtime shuts down, the dispatcher stops, and the attempts that it cut short end as
    /// unknown. Fails as [`start`](Self::start) does, and outside a runtime.
    ///
    /// ```
    /// use shiftwork_outbox::{Item, Outbox, Outcome};
    /// use std::time::Duration;
    ///
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), shiftwork_outbox::Error> {
    /// # let outbox = Outbox::temporary()?;
    /// let (post, mut posted) = tokio::sync::mpsc::channel(1);
    /// let dispatcher = outbox
    ///     .dispatcher("webhooks")
    ///     .concurrency(500)
    ///     .timeout(Duration::from_secs(10))
    ///     .start_async(move |delivery| {
    ///         let post = post.clone();
    ///         async move {
    ///             match post.send(delivery.payload().to_vec()).await {
    ///                 Ok(()) => Outcome::Done,
    ///                 Err(error) => Outcome::Retry(error.to_string()),
    ///             }
    ///         }
    ///     })?;
    /// outbox.enqueue_async(Item::new("webhooks", "paid")).await?;
    /// assert_eq!(posted.recv().await.unwrap(), b"paid");
    /// dispatcher.stop_async().await;
    /// # Ok(())
    /// # }
    /// ```
    #[cfg(feature = "tokio")]
    pub fn start_async<F>(
        self,
        handler: impl Fn(Delivery) -> F + Send + Sync + 'static,
    ) -> Result<Dispatcher>
    where
        F: Future<Output = Outcome> + Send + 'static,
    {
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        super::tasks::start(self.settings(DEFAULT_TASKS)?, timeout, handler)
    }

    /// For tests: calls `handler` on this thread, one item at a time and at no set rate, until
    /// nothing is due. Returns the number of calls, once their outcomes are recorded by the same
    /// rules as a dispatcher's, except that a handler's panic reaches the caller.
    ///
    /// It also returns when an item that the handler has put off with
    /// [`NotNow`](Outcome::NotNow) falls due again. On SQLite it waits for a dispatcher of the topic
    /// to stop, and fails if that takes longer than the [`lease`](Self::lease).
    pub fn run_due(self, handler: impl FnMut(&Delivery) -> Outcome) -> Result<usize> {
        run_due::run(self.for_blocking(1)?.one_at_a_time(), handler)
    }

    /// Like [`run_due`](Self::run_due), for an async handler, which runs in the caller's task.
    #[cfg(feature = "tokio")]
    pub async fn run_due_async<F>(self, handler: impl FnMut(Delivery) -> F) -> Result<usize>
    where
        F: Future<Output = Outcome>,
    {
        let timeout = self.timeout.unwrap_or(DEFAULT_TIMEOUT);
        run_due::run_async(self.settings(1)?.one_at_a_time(), timeout, handler).await
    }

    fn for_blocking(self, default_concurrency: usize) -> Result<Settings> {
        if self.timeout.is_some() {
            return Err(Error::invalid(
                "a blocking handler cannot be interrupted: drop `timeout`, and give its client one",
            ));
        }
        self.settings(default_concurrency)
    }

    fn settings(self, default_concurrency: usize) -> Result<Settings> {
        self.check()?;
        let default_capacity = if self.policy.repeat_safe {
            REPEAT_SAFE_QUEUE_CAPACITY
        } else {
            0
        };
        let rate = self.rate.map(|(attempts, period)| Rate {
            name: format!("outbox topic {}", self.node.topic),
            per_second: f64::from(attempts) / period.as_secs_f64(),
        });
        let queue_capacity = match rate {
            Some(_) => 0,
            None => self.queue_capacity.unwrap_or(default_capacity),
        };
        Ok(Settings {
            store: self.store,
            scheduler: self.scheduler,
            node: self.node,
            policy: Arc::new(self.policy),
            concurrency: self.concurrency.unwrap_or(default_concurrency),
            queue_capacity,
            rate,
        })
    }

    fn check(&self) -> Result<()> {
        check_topic(&self.node.topic)?;
        let Policy {
            max_attempts,
            repeat_safe,
            when_unknown,
            ..
        } = self.policy;
        let fault = if self.concurrency == Some(0) || self.concurrency > Some(MAX_CONCURRENCY) {
            "concurrency or threads must be from 1 to 10,000"
        } else if self.timeout == Some(Duration::ZERO) {
            "timeout must be more than zero"
        } else if self.queue_capacity > Some(MAX_QUEUE_CAPACITY) {
            "queue_capacity must be at most 100,000"
        } else if (self.rate).is_some_and(|(attempts, period)| attempts == 0 || period.is_zero()) {
            "a rate needs at least one attempt, and a period of more than zero"
        } else if max_attempts == 0 {
            "max_attempts must be at least 1"
        } else if self.node.lease < Duration::from_millis(100) {
            "lease must be at least 100 ms"
        } else if self.node.poll < Duration::from_millis(1) {
            "poll_every must be at least 1 ms"
        } else if repeat_safe && when_unknown == WhenUnknown::Hold {
            "a topic that is repeat_safe has nothing to hold: drop one of the two settings"
        } else {
            return Ok(());
        };
        Err(Error::invalid(fault))
    }
}
