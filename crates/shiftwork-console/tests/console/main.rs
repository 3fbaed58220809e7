//! The console as a client sees it, over HTTP. `interop/browser` tests the pages themselves.

mod access;
mod extension;
mod figures;
mod support;
mod tuning;
