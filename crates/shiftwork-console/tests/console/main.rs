//! The console as a client sees it, over HTTP. `interop/browser` tests the pages themselves.

mod access;
mod figures;
mod mounting;
mod support;
mod tuning;
