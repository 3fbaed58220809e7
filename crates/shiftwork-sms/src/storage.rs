//! The service's rows: how messages are changed, and how everything is read.

pub(crate) mod read;
pub(crate) mod write;
