//! What every format's reader makes of a row.

use std::rc::Rc;

use anyhow::Result;

use super::columns::Cell;

/// So many of a file's columns are kept for the campaign's result.
pub(crate) const KEPT_COLUMNS: usize = 200;
/// And so many bytes of a row, since rows are held and stored a thousand at a time.
const KEPT_BYTES: usize = 32 << 10;

/// A row that is not empty.
pub(crate) struct Row {
    /// Where it begins, as an editor or a spreadsheet counts.
    pub(crate) line: u32,
    /// The number as typed. Empty if the row is too damaged to tell.
    pub(crate) to: String,
    /// The text, or what is wrong with the row.
    pub(crate) text: Result<String, String>,
    /// The names of the file's columns, as far as they are known by this row.
    pub(crate) columns: Rc<[String]>,
    /// As the file shows them, in the order of `columns`.
    pub(crate) cells: Vec<String>,
}

impl Row {
    pub(super) fn new(line: u32, to: String, text: Result<String, String>) -> Self {
        Self {
            line,
            to,
            text,
            columns: Rc::default(),
            cells: Vec::new(),
        }
    }

    pub(super) fn damaged(line: u32, cause: impl Into<String>) -> Self {
        Self::new(line, String::new(), Err(cause.into()))
    }

    pub(super) fn with_cells(self, columns: &Rc<[String]>, cells: Vec<Cell>) -> Self {
        let mut room = KEPT_BYTES;
        let cells = cells.into_iter().take(KEPT_COLUMNS).map(|cell| {
            let mut text = cell.unwrap_or_default();
            text.truncate(text.floor_char_boundary(room));
            room -= text.len();
            text
        });
        Self {
            columns: columns.clone(),
            cells: cells.collect(),
            ..self
        }
    }
}

pub(crate) type Visit<'a> = &'a mut dyn FnMut(Row) -> Result<()>;
