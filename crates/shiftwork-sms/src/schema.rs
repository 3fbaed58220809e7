//! The service's tables and views.
//!
//! A released step is never edited: a change to the schema is a new file at the end of the list,
//! and a new fixture, which `tests/fixtures/make` writes.

mod views;

use shiftwork_outbox::seam;
use shiftwork_store::{Result, Store};

pub(crate) use views::set_number_style;

/// A condition on `sms_message` that leaves out the rows of imports that are still open.
pub(crate) const COMMITTED: &str = "(import IS NULL OR import NOT IN (SELECT id FROM sms_import))";

/// The condition of the index on the rarer statuses. A query must repeat it to use that index.
pub(crate) const IN_TROUBLE: &str =
    "status <> 'queued' AND status <> 'sending' AND status <> 'sent' AND status <> 'delivered'";

pub(crate) const STEPS: &[&str] = &[
    include_str!("schema/001_messages.sql"),
    include_str!("schema/002_messages.sql"),
];

/// Creates the schema, or brings it up to date.
pub(crate) fn migrate(store: &Store) -> Result<()> {
    seam::migrate(store)?;
    store.migrate("sms", STEPS)
}
