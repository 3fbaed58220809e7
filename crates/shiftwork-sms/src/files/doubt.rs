//! A refusal that a choice by the user may settle, with what there is to choose from.

#[derive(Debug, thiserror::Error)]
pub(crate) enum Doubt {
    #[error("the sheets {0:?} all have numbers: choose one with --sheet")]
    Sheet(Vec<String>),
    /// No row has the columns that are needed. `names` are those of the likeliest header.
    #[error("{cause}")]
    Columns { cause: String, names: Vec<String> },
}
