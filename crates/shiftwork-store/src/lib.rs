//! Transactions with group commit, on SQLite and PostgreSQL.
//!
//! This crate is internal to `shiftwork-outbox` and `shiftwork-sms`. It is outside the
//! compatibility promise, and its API may change in any release. It knows two databases,
//! transactions and migrations, but not what the rows mean.
//!
//! ```
//! # #[cfg(feature = "testing")] {
//! use shiftwork_store::{Store, params};
//!
//! # let scratch = shiftwork_store::testing::Scratch::sqlite();
//! # let location = scratch.location();
//! let store = Store::open(location)?;
//! store.migrate("notes", &["CREATE TABLE notes (id BIGSERIAL PRIMARY KEY, text TEXT)"])?;
//! store.write(|tx| tx.execute("INSERT INTO notes (text) VALUES ($1)", params!["hi"])).wait()?;
//! let text: String = store.read(|tx| tx.query_one("SELECT text FROM notes", params![])?.get(0))?;
//! assert_eq!(text, "hi");
//! # }
//! # Ok::<(), shiftwork_store::Error>(())
//! ```
//!
//! # One SQL text
//!
//! Statements are written for PostgreSQL. For SQLite these exact spellings are rewritten:
//!
//! | Spelling | On SQLite |
//! |---|---|
//! | `$1` | the same parameter |
//! | `= ANY($1)` | in a list parameter |
//! | `FOR UPDATE`, `FOR UPDATE SKIP LOCKED`, `FOR KEY SHARE` | dropped: there is one writer |
//! | `GREATEST(`, `LEAST(` | `max(`, `min(`, which differ if given NULL |
//! | `BIGSERIAL PRIMARY KEY` | a row id that is never reused |
//! | `BIGINT PRIMARY KEY` | the row id |
//! | `BYTEA` | `BLOB` |
//!
//! A line that starts with `--sqlite ` or `--postgres ` is code for that database alone.
//!
//! # Round trips
//!
//! [`Tx::send`] and [`Tx::send_batch`] only queue a statement. All that is queued goes to
//! PostgreSQL together, when a result or the time is next needed, or with the commit. So send the
//! reads, receive them, decide, and send the writes.

#![forbid(unsafe_code)]
// Some of the shared code serves only one driver.
#![cfg_attr(not(all(feature = "postgres", feature = "sqlite")), allow(dead_code))]

mod batch;
mod connection;
mod dialect;
mod dispatch_lock;
mod error;
mod hints;
mod migrate;
mod pending;
#[cfg(feature = "postgres")]
mod postgres;
mod readers;
mod reply;
#[cfg(feature = "sqlite")]
mod sqlite;
mod store;
#[cfg(feature = "testing")]
pub mod testing;
mod tx;
mod value;
mod writer;

pub use batch::Batch;
pub use dialect::Dialect;
pub use dispatch_lock::DispatchLock;
pub use error::{Error, ErrorKind, Result};
pub use hints::Subscription;
pub use pending::Pending;
pub use reply::Reply;
pub use store::{Store, Via};
pub use tx::Tx;
pub use value::{Column, Param, Row};
pub use writer::Stats;

/// Locks a mutex whose data no panic can leave half changed.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
