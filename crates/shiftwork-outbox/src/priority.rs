//! How soon an item goes, compared with others that are due.

use std::fmt;
use std::str::FromStr;

use crate::error::Error;

/// Which items go first. They sort in that order, so `Urgent` is the least.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Priority {
    /// Takes the next free thread.
    Urgent,
    /// The default.
    #[default]
    Normal,
    /// Gives way to the others, but keeps a small share, so that it never starves.
    Bulk,
}

impl Priority {
    /// Every priority, the most urgent first.
    pub const ALL: [Self; 3] = [Self::Urgent, Self::Normal, Self::Bulk];

    /// `urgent`, `normal` or `bulk`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Urgent => "urgent",
            Self::Normal => "normal",
            Self::Bulk => "bulk",
        }
    }

    /// Its place in [`ALL`](Self::ALL), which is also how it is stored. It is outside the
    /// compatibility promise.
    #[doc(hidden)]
    pub fn index(self) -> usize {
        self as usize
    }

    pub(crate) fn from_column(
        row: &shiftwork_store::Row,
        at: usize,
    ) -> shiftwork_store::Result<Self> {
        let priority = Self::ALL.get(row.get::<usize>(at)?).copied();
        priority.ok_or_else(|| shiftwork_store::Error::bug("a stored priority is out of range"))
    }
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl FromStr for Priority {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL
            .into_iter()
            .find(|priority| priority.as_str() == name)
            .ok_or_else(|| {
                Error::invalid(format!(
                    "{name:?} is not a priority; use urgent, normal or bulk"
                ))
            })
    }
}
