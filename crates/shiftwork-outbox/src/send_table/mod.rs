//! The table of items that have not ended, and the nodes that take from it.
//!
//! An item *waits* in a topic, a lane and a priority until it is due. A lane is any name, and
//! nothing leaves one unless someone takes from it. To pause, hold back or park a million items is
//! therefore just to leave their lane alone.
//!
//! A *taken* item belongs to a [`Node`], and may be on its way out. If that node dies, another is
//! handed the item and told so. No item is claimed ahead of being taken, so the table alone decides
//! what goes next, and a pause or an urgent item counts from the very next take.

mod beat;
mod items;
mod keeper;
mod lease;
mod node;

use shiftwork_store::{Result, Store};

pub(crate) use self::items::{Contents, insert};
pub use self::items::{
    Holder, Lane, NEVER, NewItem, Taken, enqueue, lanes, remove, reschedule, restore, take,
};
pub use self::keeper::{Event, NodeSettings};
pub(crate) use self::lease::{Tenure, milliseconds};
pub use self::node::Node;

/// Creates the outbox's tables, or brings them up to date.
pub fn migrate(store: &Store) -> Result<()> {
    store.migrate("outbox", &[include_str!("../schema/001_outbox.sql")])
}
