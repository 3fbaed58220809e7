//! The one way in for messages: from requests, from the `sms_send` table, and from files.

mod admission;
pub(crate) mod campaign;
mod fields;
mod import;
mod rejected;
mod submit;
mod submit_batch;
mod table;

use std::sync::Arc;

use shiftwork_store::Store;

pub(crate) use self::admission::NotAdmitted;
pub(crate) use self::fields::NewMessage;
pub(crate) use self::import::discard_a_stale_batch;
pub(crate) use self::submit_batch::{Stored, SubmitError};
pub(crate) use self::table::{POLL, take_rows};
use crate::settings::Settings;
use crate::storage::read::Records;
use crate::storage::write::Context;

/// Stores new messages. Clones share it.
#[derive(Clone)]
pub(crate) struct Intake {
    store: Store,
    context: Arc<Context>,
    open_batch: Arc<submit_batch::OpenBatch>,
}

impl Intake {
    pub(crate) fn new(store: Store, context: Arc<Context>) -> Self {
        Self {
            store,
            context,
            open_batch: Arc::default(),
        }
    }

    fn settings(&self) -> &Settings {
        &self.context.settings
    }

    fn records(&self) -> Records {
        Records::new(self.store.clone(), self.settings().numbering)
    }
}
