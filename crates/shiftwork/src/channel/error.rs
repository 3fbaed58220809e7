//! Why a queue gave or took no item.

use std::error::Error;
use std::fmt;

/// Why an item was not put. The caller keeps it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PutError<T> {
    /// There was no room, at once or within the time allowed. Trying later may work.
    Full(T),
    /// The queue is closed. Trying again never will.
    Closed(T),
}

impl<T> PutError<T> {
    /// Takes the item back.
    pub fn into_inner(self) -> T {
        let (Self::Full(item) | Self::Closed(item)) = self;
        item
    }

    /// Drops the item, which leaves an error that is `Send`, `Sync` and `'static`.
    pub fn without_item(self) -> PutError<()> {
        self.map(drop)
    }

    pub(crate) fn map<U>(self, change: impl FnOnce(T) -> U) -> PutError<U> {
        match self {
            Self::Full(item) => PutError::Full(change(item)),
            Self::Closed(item) => PutError::Closed(change(item)),
        }
    }
}

impl<T> fmt::Debug for PutError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "Full(..)",
            Self::Closed(_) => "Closed(..)",
        })
    }
}

impl<T> fmt::Display for PutError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full(_) => "the queue is full",
            Self::Closed(_) => "the queue is closed",
        })
    }
}

impl<T> Error for PutError<T> {}

/// Why no item was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TakeError {
    /// There was none, at once or within the time allowed. Trying later may work.
    Empty,
    /// The queue is closed and drained. Trying again never will.
    Closed,
}

impl fmt::Display for TakeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Empty => "the queue is empty",
            Self::Closed => "the queue is closed and drained",
        })
    }
}

impl Error for TakeError {}
