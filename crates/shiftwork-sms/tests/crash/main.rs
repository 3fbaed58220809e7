//! The promise, held against the real program while it, its gateway and its database fail: an
//! acknowledged message is never lost, and is never repeated without being marked.
//!
//! Most tests run a `Trial` and end with its audit. `SHIFTWORK_TEST_SEED` changes where the faults
//! strike, though the scheduler has its say too.

#[allow(
    dead_code,
    unused_imports,
    reason = "the other test binary uses the rest"
)]
#[path = "../sms"]
mod shared {
    pub(crate) mod support;
    pub(crate) mod http {
        pub(crate) mod client;
    }
}

mod audit;
mod database;
mod gateway;
mod load;
mod purge;
mod routes;
mod signals;
mod syncs;
mod tap;
mod trial;
mod upgrade;

use shared::{http::client, support};
