//! Tells the application what became of its messages, as the Standard Webhooks specification says.
//!
//! An event enters the outbox in the transaction that causes it, so none is lost and none tells of
//! something that did not happen. Threads of their own deliver them: a slow receiver delays no SMS.

mod delivery;
mod events;

pub(crate) use self::delivery::start_delivery;
pub(crate) use self::events::{TOPIC, Webhooks};
