//! The work that `serve` does beside sending and HTTP. It is started from one version of the
//! settings, and a reload replaces it whole.

use std::sync::Arc;
use std::time::Duration;

use shiftwork_console::seam::Watched;

use crate::maintenance::Chore;
use crate::retention::Purge;
use crate::service::Service;
use crate::{intake, webhook};

const UPLOADS_PERIOD: Duration = Duration::from_secs(60);

/// Dropping it finishes the steps that are under way.
pub(super) struct Background {
    chores: Vec<Chore>,
    watched: Arc<Watched>,
}

impl Background {
    pub(super) fn start(service: &Service, watched: &Arc<Watched>) -> anyhow::Result<Self> {
        let (taker, holder) = (service.intake().clone(), service.clone());
        let mut purge = Purge::new(service.clone());
        let (store, retention) = (service.store().clone(), service.settings().retention);
        // These stop first, so that the others go on while a silent server is waited for.
        let mut chores = Vec::new();
        for (index, table) in service.settings().send_tables.iter().enumerate() {
            let mut reader = intake::mysql::TableReader::new(service.intake(), index);
            let name = format!("intake {}", table.name);
            chores.push(Chore::start_unwatched(name, intake::POLL, move || {
                reader.step()
            })?);
        }
        chores.extend([
            Chore::start("sms_send", intake::POLL, Duration::ZERO, move || {
                Ok(intake::take_rows(&taker)?)
            })?,
            Chore::start("events", purge.period(), Purge::REST, move || {
                Ok(webhook::purge(&store, retention)?)
            })?,
            Chore::start("retention", purge.period(), Purge::REST, move || {
                purge.step()
            })?,
            Chore::start("uploads", UPLOADS_PERIOD, Duration::ZERO, move || {
                holder.uploads().drop_idle();
                Ok(false)
            })?,
        ]);
        for chore in &chores {
            watched.add_timer(&chore.timer);
        }
        Ok(Self {
            chores,
            watched: watched.clone(),
        })
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        for chore in &self.chores {
            self.watched.remove_timer(&chore.timer);
        }
    }
}
