//! What can go wrong, sorted by what the caller should do about it.

use std::fmt;

/// The result of anything that touches the database.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of the database or of a statement. It never holds a password.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    conflict: bool,
}

/// What an [`Error`] asks of the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The database is down, locked, stalled or full. Trying later may work.
    Unavailable,
    /// A row broke a constraint.
    Constraint,
    /// A newer version of the program has changed the schema.
    TooNew,
    /// The location, the login or the file is wrong. Someone must mend it.
    Invalid,
    /// The program is wrong.
    Bug,
}

impl Error {
    /// An error for what the caller believed could not happen.
    pub fn bug(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Bug, message)
    }

    /// What the error asks of the caller.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether trying later may work.
    pub fn is_unavailable(&self) -> bool {
        self.kind == ErrorKind::Unavailable
    }

    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            conflict: false,
        }
    }

    pub(crate) fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// An error that someone must mend.
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    /// A deadlock with another transaction: running again at once will do.
    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self {
            conflict: true,
            ..Self::unavailable(message)
        }
    }

    pub(crate) fn into_unavailable(self) -> Self {
        Self::unavailable(self.message)
    }

    pub(crate) fn is_conflict(&self) -> bool {
        self.conflict
    }

    /// Names the statement, where that helps to find a bug.
    pub(crate) fn in_statement(mut self, sql: &str) -> Self {
        if self.kind == ErrorKind::Bug && !sql.is_empty() && !self.message.contains(" (in: ") {
            let start: Vec<_> = sql.split_whitespace().take(12).collect();
            self.message = format!("{} (in: {})", self.message, start.join(" "));
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            ErrorKind::Unavailable => write!(f, "the database is unavailable: {}", self.message),
            ErrorKind::Invalid => write!(f, "cannot use the database: {}", self.message),
            ErrorKind::TooNew => f.write_str(&self.message),
            ErrorKind::Constraint | ErrorKind::Bug => write!(f, "database error: {}", self.message),
        }
    }
}

impl std::error::Error for Error {}
