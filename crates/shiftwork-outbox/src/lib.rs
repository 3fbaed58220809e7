//! A durable outbox on SQLite or PostgreSQL: nothing acknowledged is lost, and no repeat goes
//! unmarked.
//!
//! Put items in an [`Outbox`], and a [`Dispatcher`] gives each to your handler, through retries,
//! crashes and database outages. It suits e-mail, webhooks and anything else that must go out.
//!
//! ```
//! use shiftwork_outbox::{Item, Outbox, Outcome};
//!
//! # let scratch = shiftwork_store::testing::Scratch::sqlite();
//! # let path = scratch.location();
//! # let (sent, was_sent) = std::sync::mpsc::channel();
//! # let send = move |text: &[u8]| sent.send(text.to_vec());
//! let outbox = Outbox::open(path)?; // or "postgres://..."
//! outbox.enqueue(Item::new("email", "Welcome, Ada").key("welcome-17"))?; // now it is on disk
//!
//! let dispatcher = outbox.dispatcher("email").threads(4).start(move |delivery| {
//!     match send(delivery.payload()) {
//!         Ok(()) => Outcome::Done,
//!         Err(error) => Outcome::Retry(error.to_string()),
//!     }
//! })?;
//! # assert_eq!(was_sent.recv().unwrap(), b"Welcome, Ada");
//! dispatcher.stop(); // waits for the handlers that are running, and records their outcomes
//! # Ok::<(), shiftwork_outbox::Error>(())
//! ```
//!
//! # Features
//!
//! | | |
//! |---|---|
//! | `sqlite`, `postgres` | The databases. Both are on by default |
//! | `tokio` | Async handlers: `DispatcherBuilder::start_async` |
//! | `serde` | Typed payloads: `Item::json` and `Delivery::json` |
//! | `cron` | Periodic items: `Outbox::every` |
//!
//! # What is promised
//!
//! - An item whose `enqueue` has returned is on disk, and ends in exactly one final [`State`].
//! - That an attempt has begun is on disk before the handler runs. If no outcome follows, as after
//!   a crash, the item becomes [`State::Unknown`] and [`WhenUnknown`] decides what happens.
//! - Whenever an earlier attempt may have got through, [`Delivery::possible_duplicate`] says so.
//! - If an outcome cannot be recorded, the write is tried again, and never the handler.
//!
//! Outages, and errors that no caller hears of, are logged through `tracing`.

#![forbid(unsafe_code)]

mod control;
mod dispatch;
mod engine;
mod enqueue;
mod error;
mod history;
mod intake;
mod item;
#[cfg(feature = "serde")]
mod json;
mod keys;
mod locks;
mod metrics;
mod order;
mod outbox;
mod periodic;
mod priority;
mod record;
mod state;
mod statement;

pub use dispatch::{Delivery, Dispatcher, DispatcherBuilder, Outcome, WhenUnknown};
pub use error::{Error, ErrorKind};
pub use item::{Enqueued, Id, Item};
pub use outbox::Outbox;
#[cfg(feature = "cron")]
pub use periodic::WhenMissed;
pub use priority::Priority;
pub use record::{Counts, Record};
#[cfg(feature = "cron")]
pub use shiftwork::timer::{Cron, CronError};
pub use state::State;
pub use statement::Statement;

/// The engine under the handler API, for programs of this project that make their own attempts.
/// It is outside the compatibility promise, and may change in any release.
#[doc(hidden)]
pub mod seam {
    pub use crate::engine::{
        Claim, Claimed, Client, Commit, Engine, EngineSettings, NEVER, Node, NodeSettings, Place,
        QueueKey, Rate, Room, Route, Scope, Wakeup, add_heads, add_items, first_items, lock,
        lock_and_read_fences, migrate, release_group, remove, reschedule, restore, routes_in_use,
    };
    pub use crate::enqueue::enqueue_items;
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

/// Losing one of these bounds would break programs, so it must break the build first.
#[cfg(test)]
const _: fn(&Outbox, Item) = |outbox, item| {
    fn is_shareable<T: Send + Sync + std::fmt::Debug + 'static>() {}
    fn is_send(_: impl Send) {}
    is_shareable::<(Outbox, Dispatcher, DispatcherBuilder, Delivery)>();
    is_shareable::<(Item, Record, Outcome, Error)>();
    is_send(outbox.enqueue_keyed_async(item.clone()));
    is_send(outbox.enqueue_async(item));
};
