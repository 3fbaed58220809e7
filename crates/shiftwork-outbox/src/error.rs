//! The one error type.

use std::fmt;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the outbox could not do what was asked.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What an [`Error`] asks of the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The database is down, locked, stalled or full. Trying later may work.
    ///
    /// If a connection broke just as it committed, the change was made all the same. Give items a
    /// [key](crate::Item::key), and trying again is safe, unless they [replace](crate::Item::replace).
    Unavailable,
    /// An item, a setting or the database's location or login is wrong.
    Invalid,
    /// A newer version of this crate has changed the database's schema.
    TooNew,
    /// Anything else.
    Other,
}

impl Error {
    /// What the error asks of the caller.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Invalid,
            message: message.into(),
        }
    }

    pub(crate) fn other(cause: impl fmt::Display) -> Self {
        Self {
            kind: ErrorKind::Other,
            message: cause.to_string(),
        }
    }
}

/// Outside the compatibility promise, as is all of `shiftwork-store`.
#[doc(hidden)]
impl From<shiftwork_store::Error> for Error {
    fn from(error: shiftwork_store::Error) -> Self {
        use shiftwork_store::ErrorKind as Store;
        let kind = match error.kind() {
            Store::Unavailable => ErrorKind::Unavailable,
            Store::Invalid => ErrorKind::Invalid,
            Store::TooNew => ErrorKind::TooNew,
            Store::Constraint | Store::Bug => ErrorKind::Other,
        };
        Self {
            kind,
            message: error.to_string(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
