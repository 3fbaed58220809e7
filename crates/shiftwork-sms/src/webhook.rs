//! Tells applications what became of their messages, as the Standard Webhooks specification says.
//!
//! An event is stored in the transaction that causes it, so none is lost and none tells of
//! something that did not happen. It has a row of `sms_event` and, while it waits, an item in the
//! outbox. Threads of their own deliver them: a slow receiver delays no SMS.

mod commit;
mod delivery;
mod events;
mod flow;
mod receiver;
mod records;
mod request;
mod table;

pub(crate) use self::delivery::Delivery;
pub(crate) use self::events::{Changed, inbound_received, messages_changed, send_test};
pub(crate) use self::receiver::Receiver;
pub(crate) use self::records::{Backlog, Event, Filter, State, backlogs, count_waiting, list};
pub(crate) use self::table::{forget, purge, resend};
