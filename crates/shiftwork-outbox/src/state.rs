//! The states of an item, and how they are stored.
//!
//! History stores a state's name. In the send table it follows from the holder, queue and time.

use std::fmt;
use std::str::FromStr;

use shiftwork_store::Row;

use crate::engine::{Place, QueueKey};
use crate::error::Error;
use crate::priority::Priority;

/// The queue of items that wait for their first or next attempt.
pub(crate) const READY: &str = "";

/// The state of a row of the send table, in SQL. The time is the first parameter.
pub(crate) const LIVE_STATE: &str = "
    CASE WHEN holder IS NOT NULL THEN 'sending'
         WHEN queue NOT IN ('', 'blocked') THEN queue
         WHEN due > $1 AND fence = 0 THEN 'scheduled'
         ELSE 'queued' END";

/// Where an item of the handler API waits. All its queues have one route and one group.
pub(crate) fn place(queue: &str, priority: Priority, due: i64) -> Place {
    let queue = QueueKey {
        priority,
        name: queue.to_owned(),
        ..QueueKey::default()
    };
    (queue, due)
}

/// Where an item is on its way.
///
/// ```
/// use shiftwork_outbox::State;
///
/// assert_eq!(State::Exhausted.to_string(), "exhausted");
/// assert_eq!("exhausted".parse::<State>()?, State::Exhausted);
/// assert!("lost".parse::<State>().is_err());
/// # Ok::<(), shiftwork_outbox::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum State {
    /// Waiting for its time.
    Scheduled,
    /// Waiting for a thread, for its next attempt, or for an earlier item with its order key.
    Queued,
    /// With a dispatcher.
    Sending,
    /// Out of attempts, and waiting to be revived.
    Exhausted,
    /// An attempt may or may not have got through. The item waits to be sent again, is held for
    /// someone to decide, or has ended with the question open.
    Unknown,
    /// Final: the handler said it was done.
    Done,
    /// Final: refused for good, or out of revivals. It did not get through.
    Failed,
    /// Final: too late. It did not get through.
    Expired,
    /// Final: withdrawn or replaced. It did not get through.
    Cancelled,
}

impl State {
    const ALL: [Self; 9] = [
        Self::Scheduled,
        Self::Queued,
        Self::Sending,
        Self::Exhausted,
        Self::Unknown,
        Self::Done,
        Self::Failed,
        Self::Expired,
        Self::Cancelled,
    ];

    /// The state's name, in lower case.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Scheduled => "scheduled",
            Self::Queued => "queued",
            Self::Sending => "sending",
            Self::Exhausted => "exhausted",
            Self::Unknown => "unknown",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Expired => "expired",
            Self::Cancelled => "cancelled",
        }
    }

    /// The queue in which an item waits in this state.
    pub(crate) fn queue(self) -> &'static str {
        match self {
            Self::Exhausted | Self::Unknown => self.as_str(),
            _ => READY,
        }
    }

    pub(crate) fn from_column(row: &Row, at: usize) -> shiftwork_store::Result<Self> {
        let state = row.get::<String>(at)?.parse::<Self>();
        state.map_err(|error| shiftwork_store::Error::bug(error.to_string()))
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for State {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let state = Self::ALL.into_iter().find(|state| state.as_str() == name);
        state.ok_or_else(|| Error::invalid(format!("{name:?} is not a state")))
    }
}
