//! What a handler is given, and what it answers.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use crate::error::{Error, ErrorKind};
use crate::item::Id;
use crate::priority::Priority;

/// One attempt at one item.
#[derive(Clone)]
pub struct Delivery {
    pub(super) id: Id,
    pub(super) key: Option<String>,
    pub(super) priority: Priority,
    pub(super) attempt: u32,
    pub(super) possible_duplicate: bool,
    pub(super) payload: Vec<u8>,
}

impl Delivery {
    /// For a handler's tests: the first attempt at an item of normal priority, with id 1 and no key.
    ///
    /// ```
    /// use shiftwork_outbox::{Delivery, Outcome};
    ///
    /// fn charge(delivery: &Delivery) -> Outcome {
    ///     match delivery.possible_duplicate() {
    ///         true => Outcome::Failed("ask the bank first".into()),
    ///         false => Outcome::Done,
    ///     }
    /// }
    ///
    /// let first = Delivery::for_test("17.50");
    /// assert_eq!(charge(&first), Outcome::Done);
    /// assert_ne!(charge(&first.with_attempt(2).with_possible_duplicate(true)), Outcome::Done);
    /// ```
    pub fn for_test(payload: impl Into<Vec<u8>>) -> Self {
        Self {
            id: Id(1),
            key: None,
            priority: Priority::Normal,
            attempt: 1,
            possible_duplicate: false,
            payload: payload.into(),
        }
    }

    /// For tests: the same, with this [`key`](Self::key).
    #[must_use]
    pub fn with_key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// For tests: the same, as this [`attempt`](Self::attempt).
    #[must_use]
    pub fn with_attempt(mut self, attempt: u32) -> Self {
        self.attempt = attempt;
        self
    }

    /// For tests: the same, marked or not as a [`possible_duplicate`](Self::possible_duplicate).
    #[must_use]
    pub fn with_possible_duplicate(mut self, is_marked: bool) -> Self {
        self.possible_duplicate = is_marked;
        self
    }

    /// The item's id. It is the same at every attempt, so a receiver can drop repeats by it.
    pub fn id(&self) -> Id {
        self.id
    }

    /// The item's key.
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The item's priority.
    pub fn priority(&self) -> Priority {
        self.priority
    }

    /// What is to be sent.
    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    /// Which attempt this is, counted from 1 and across revivals.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// Whether an earlier attempt may have got through. Of all the attempts at an item that get
    /// through, at most one is not marked in this way.
    pub fn possible_duplicate(&self) -> bool {
        self.possible_duplicate
    }
}

/// The payload stays out, for it may be private.
impl fmt::Debug for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Delivery")
            .field("id", &self.id)
            .field("attempt", &self.attempt)
            .field("possible_duplicate", &self.possible_duplicate)
            .finish_non_exhaustive()
    }
}

/// How an attempt ended. A text says why, and its first 1,000 characters are stored.
///
/// ```
/// use shiftwork_outbox::Outcome;
/// use std::time::Duration;
///
/// fn of_smtp_reply(code: Option<u16>) -> Outcome {
///     match code {
///         Some(200..300) => Outcome::Done,
///         Some(421) => Outcome::NotNow(Duration::from_secs(60)),
///         Some(code @ 400..500) => Outcome::Retry(format!("SMTP {code}")),
///         Some(code) => Outcome::Failed(format!("SMTP {code}")),
///         None => Outcome::Unknown("no reply".into()),
///     }
/// }
/// assert_eq!(of_smtp_reply(Some(550)), Outcome::Failed("SMTP 550".into()));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It got through.
    Done,
    /// It did not get through, but might later. This costs an attempt.
    Retry(String),
    /// The receiver is throttling or down: try again after this long, or 10 ms if that is more.
    /// This costs no attempt.
    NotNow(Duration),
    /// Like [`NotNow`](Self::NotNow), but the whole topic rests: no dispatcher of it starts an
    /// attempt for this long, even after a restart. [`resume`](crate::Outbox::resume) ends that.
    Throttled(Duration),
    /// It did not get through, and never will.
    Failed(String),
    /// It may or may not have got through, as after a timeout. This costs an attempt, and so does
    /// a handler's panic, which means the same.
    Unknown(String),
}

/// For an error that a handler meets before it has sent anything. One that is
/// [`Invalid`](ErrorKind::Invalid), such as a payload that does not decode, fails the item for
/// good. Any other has it retried.
impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error.kind() {
            ErrorKind::Invalid => Self::Failed(error.to_string()),
            _ => Self::Retry(error.to_string()),
        }
    }
}

/// Calls into a handler, and gives the outcome that a panic stands for.
pub(super) fn catch<T>(call: impl FnOnce() -> T) -> Result<T, Outcome> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text
            .or(panic.downcast_ref::<&str>().copied())
            .unwrap_or("no message");
        Outcome::Unknown(format!("the handler panicked: {text}"))
    })
}
