//! What the SMS service needs to add its routes, pages and metrics to the console's server.
//!
//! This is no part of the public API: it names dependencies' types, and may change in any release.

use axum::Router;
use prometheus_client::collector::Collector;

pub use crate::access::{Keys, bearer, same_key};
pub use crate::assets::Asset;
pub use crate::history::{History, Newer, Recent};
pub use crate::problem::{Problem, shorten};

/// Everything that a program adds to the console.
#[derive(Default)]
pub struct Extension {
    /// Routes that check their own keys. They set no fallback, and leave `/`, `/console/*`,
    /// `/metrics` and `/metrics.json` alone.
    pub routes: Router,
    /// With `None`, and no key from the builder, every route serves only this machine.
    pub keys: Option<Keys>,
    /// Joins `/metrics`. It runs on a thread where it may block.
    pub collector: Option<Box<dyn Collector>>,
    /// Pages beside the console's own.
    pub pages: Pages,
}

/// Pages that a program adds to the console.
#[derive(Default)]
pub struct Pages {
    /// Their files. The first is a JavaScript module that exports `pages`: every `Page` in the
    /// bar, including those of the console's own that it wants.
    pub assets: &'static [Asset],
    /// Routes that only they call, behind the console's key.
    pub routes: Router,
}
