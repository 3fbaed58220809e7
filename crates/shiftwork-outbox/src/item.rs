//! What an application hands to the outbox.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use crate::engine::milliseconds;
use crate::error::{Error, Result};
use crate::priority::Priority;

// The intake table's checks state the same limits.
const MAX_TOPIC_BYTES: usize = 64;
const MAX_KEY_BYTES: usize = 255;
const MAX_PAYLOAD_BYTES: usize = 4 << 20;

/// Names an item in its database, for good. To keep one, convert it to an `i64` or to text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub(crate) i64);

impl From<i64> for Id {
    fn from(id: i64) -> Self {
        Self(id)
    }
}

impl From<Id> for i64 {
    fn from(id: Id) -> Self {
        id.0
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for Id {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.parse().map(Self)
    }
}

/// What came of [enqueueing an item with a key](crate::Outbox::enqueue_keyed).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Enqueued {
    /// The key was new, and the item is stored.
    New(Id),
    /// The key was known, and nothing is stored. This is the item that has it.
    Known(Id),
    /// The key was known, and the item has [taken it over](Item::replace).
    Replaced {
        /// The item that is stored.
        id: Id,
        /// The item that had the key.
        old: Id,
    },
}

impl Enqueued {
    /// The item that has the key now.
    pub fn id(self) -> Id {
        let (Self::New(id) | Self::Known(id) | Self::Replaced { id, .. }) = self;
        id
    }
}

/// Something to send. Its limits are checked when it is enqueued.
///
/// ```
/// use shiftwork_outbox::{Item, Priority};
/// use std::time::Duration;
///
/// let code = Item::new("email", "Your code is 493 118")
///     .key("login-7f3a")
///     .priority(Priority::Urgent)
///     .expires_in(Duration::from_secs(600));
/// ```
#[derive(Clone)]
#[must_use]
pub struct Item {
    pub(crate) topic: String,
    pub(crate) payload: Vec<u8>,
    pub(crate) key: Option<String>,
    pub(crate) order_key: Option<String>,
    pub(crate) replaces: bool,
    pub(crate) priority: Priority,
    pub(crate) due: Option<When>,
    pub(crate) expiry: Option<When>,
}

/// A time in milliseconds, of which the database's clock is the judge.
#[derive(Clone, Copy, Debug)]
pub(crate) enum When {
    In(i64),
    At(i64),
}

impl When {
    fn at(time: SystemTime) -> Self {
        Self::At(milliseconds(
            time.duration_since(SystemTime::UNIX_EPOCH)
                .unwrap_or_default(),
        ))
    }

    pub(crate) fn resolve(self, now: i64) -> i64 {
        match self {
            Self::In(span) => now + span,
            Self::At(time) => time,
        }
    }
}

impl Item {
    /// An item of normal priority, due at once, that never expires.
    ///
    /// A topic's name has up to 64 of `a-z`, `0-9`, `.`, `_` and `-`, and starts with a letter or
    /// digit. A payload has up to 4 MiB.
    pub fn new(topic: impl Into<String>, payload: impl Into<Vec<u8>>) -> Self {
        let (topic, payload) = (topic.into(), payload.into());
        Self {
            topic,
            payload,
            key: None,
            order_key: None,
            replaces: false,
            priority: Priority::Normal,
            due: None,
            expiry: None,
        }
    }

    /// Makes enqueueing safe to repeat: if the topic has had this key, of 1 to 255 bytes, the first
    /// item's id comes back and nothing is stored. Keys last until [`purge`](crate::Outbox::purge).
    pub fn key(self, key: impl Into<String>) -> Self {
        Self {
            key: Some(key.into()),
            ..self
        }
    }

    /// Has it take over its [`key`](Self::key) from the item that has it, as for a reminder that
    /// is moved. It is a new item, with an id of its own.
    ///
    /// If the old item is waiting, that is cancelled. If it is being sent, the attempt runs to its
    /// end, and no other follows.
    pub fn replace(self) -> Self {
        Self {
            replaces: true,
            ..self
        }
    }

    /// Has it wait until every item of its topic that was stored earlier with this order key, of 1
    /// to 255 bytes, has ended. That holds across all nodes, whatever their priorities and times.
    pub fn order_key(self, key: impl Into<String>) -> Self {
        Self {
            order_key: Some(key.into()),
            ..self
        }
    }

    /// Sets which items of its topic it goes before.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Holds it back for this long after it is enqueued.
    pub fn delay(self, delay: Duration) -> Self {
        Self {
            due: Some(When::In(milliseconds(delay))),
            ..self
        }
    }

    /// Holds it back until this time.
    pub fn due_at(self, time: SystemTime) -> Self {
        Self {
            due: Some(When::at(time)),
            ..self
        }
    }

    /// Begins no attempt later than this long after it is enqueued.
    pub fn expires_in(self, life: Duration) -> Self {
        Self {
            expiry: Some(When::In(milliseconds(life))),
            ..self
        }
    }

    /// Begins no attempt after this time.
    pub fn expires_at(self, time: SystemTime) -> Self {
        Self {
            expiry: Some(When::at(time)),
            ..self
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_topic(&self.topic)?;
        let size = self.payload.len();
        if size > MAX_PAYLOAD_BYTES {
            return Err(Error::invalid(format!(
                "a payload of {size} bytes is over the limit of 4 MiB"
            )));
        }
        if self.replaces && self.key.is_none() {
            return Err(Error::invalid("an item that replaces another needs a key"));
        }
        (self.key.as_ref()).map_or(Ok(()), |key| check_key("a key", key))?;
        (self.order_key.as_ref()).map_or(Ok(()), |key| check_key("an order key", key))
    }

    /// Whether storing it may have to wait for other transactions.
    pub(crate) fn needs_locks(&self) -> bool {
        self.replaces || self.order_key.is_some()
    }
}

/// The payload stays out, for it may be private.
impl fmt::Debug for Item {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Item")
            .field("topic", &self.topic)
            .field("key", &self.key)
            .field("order_key", &self.order_key)
            .field("priority", &self.priority)
            .finish_non_exhaustive()
    }
}

pub(crate) fn check_key(what: &str, key: &str) -> Result<()> {
    if (1..=MAX_KEY_BYTES).contains(&key.len()) && !key.contains('\0') {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{what} has 1 to {MAX_KEY_BYTES} bytes, and no NUL"
    )))
}

/// A topic names a lock file, so no two may differ only in case. Those of the seam start with `_`.
pub(crate) fn check_topic(topic: &str) -> Result<()> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    if topic.len() <= MAX_TOPIC_BYTES
        && topic.starts_with(is_plain)
        && topic.chars().all(|c| is_plain(c) || "._-".contains(c))
    {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "{topic:?} cannot name a topic: use up to {MAX_TOPIC_BYTES} of a-z, 0-9, '.', '_' and '-', \
         and start with a letter or digit"
    )))
}
