//! The work that `serve` does beside sending and HTTP. It is started from one version of the
//! settings, and a reload replaces it whole.

use std::time::Duration;

use shiftwork_console::seam::Watched;
use shiftwork_outbox::Outbox;

use crate::intake;
use crate::maintenance::Chore;
use crate::retention::Purge;
use crate::service::Service;

/// Dropping it finishes the steps that are under way.
pub(super) struct Background {
    _chores: Vec<Chore>,
}

impl Background {
    pub(super) fn start(
        service: &Service,
        outbox: &Outbox,
        watched: &Watched,
    ) -> anyhow::Result<Self> {
        let taker = service.intake().clone();
        let mut purge = Purge::new(service.clone(), outbox.clone());
        let chores = vec![
            Chore::start("sms_send", intake::POLL, Duration::ZERO, move || {
                Ok(intake::take_rows(&taker)?)
            })?,
            Chore::start("retention", purge.period(), Purge::REST, move || {
                purge.step()
            })?,
        ];
        for chore in &chores {
            watched.add_timer(&chore.timer);
        }
        Ok(Self { _chores: chores })
    }
}
