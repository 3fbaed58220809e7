//! Why bytes or a value were refused.

use std::fmt;

pub(crate) const MAX_DEPTH: usize = 256;
pub(crate) const TOO_DEEP: &str = "values nest more than 256 deep";

/// Bytes that are not Hessian, or a value beyond the limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub(super) problem: &'static str,
    pub(super) offset: usize,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}, at byte {} of the Hessian",
            self.problem, self.offset
        )
    }
}

impl std::error::Error for Error {}
