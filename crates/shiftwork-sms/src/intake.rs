//! The one way in for messages: from requests, from send tables, and from files.

mod admission;
pub(crate) mod campaign;
mod fields;
mod import;
pub(crate) mod mysql;
mod rejected;
mod submit;
mod submit_batch;
mod table;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use shiftwork_store::Store;

pub(crate) use self::admission::NotAdmitted;
pub(crate) use self::fields::NewMessage;
pub(crate) use self::import::StaleImports;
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
    /// For each of the settings' `send_tables`, whether the last step on it succeeded.
    tables_up: Arc<[AtomicBool]>,
}

impl Intake {
    pub(crate) fn new(store: Store, context: Arc<Context>) -> Self {
        Self {
            tables_up: (context.settings.send_tables.iter())
                .map(|_| AtomicBool::new(false))
                .collect(),
            store,
            context,
            open_batch: Arc::default(),
        }
    }

    /// The name of each table on MySQL, and whether this process can work on it.
    pub(crate) fn tables_up(&self) -> impl Iterator<Item = (&str, bool)> {
        let tables = self.settings().send_tables.iter().zip(&*self.tables_up);
        tables.map(|(table, is_up)| (&*table.name, is_up.load(Ordering::Relaxed)))
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.context.settings
    }

    pub(crate) fn records(&self) -> Records {
        Records::new(self.store.clone(), &self.context)
    }
}
