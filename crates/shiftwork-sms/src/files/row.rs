//! What every format's reader makes of a row.

use anyhow::Result;

/// A row that is not empty.
#[derive(Debug, PartialEq)]
pub(crate) struct Row {
    /// Where it begins, as an editor or a spreadsheet counts.
    pub(crate) line: u32,
    /// The number as typed. Empty if the row is too damaged to tell.
    pub(crate) to: String,
    /// The text, or what is wrong with the row.
    pub(crate) text: Result<String, String>,
}

impl Row {
    pub(super) fn damaged(line: u32, cause: impl Into<String>) -> Self {
        Self {
            line,
            to: String::new(),
            text: Err(cause.into()),
        }
    }
}

pub(super) type Visit<'a> = &'a mut dyn FnMut(Row) -> Result<()>;
