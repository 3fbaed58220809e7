//! What a user can say about a file.

use encoding_rs::Encoding;

use super::template::Template;

/// How to read a file.
#[derive(Clone, Default)]
pub(crate) struct Options {
    /// Makes each text from the row's columns. Without it, the file has a column of texts.
    pub(crate) template: Option<Template>,
    /// The column of numbers, if it has none of the usual names.
    pub(crate) to_column: Option<String>,
    /// For a text file without a byte-order mark. UTF-8 if unset.
    pub(crate) encoding: Option<&'static Encoding>,
    pub(crate) sheet: Option<String>,
    /// Whether to read a workbook that has hidden rows, and them with it.
    pub(crate) include_hidden: bool,
}
