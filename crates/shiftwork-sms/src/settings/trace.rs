//! Where a gateway's frames are written down, and how much of them.

use std::path::PathBuf;

use shiftwork_carrier::trace::Reveal;

#[derive(Clone, Debug)]
pub(crate) struct Trace {
    pub(crate) path: PathBuf,
    /// For the file and the one before it together.
    pub(crate) max_bytes: u64,
    pub(crate) reveal: Reveal,
}
