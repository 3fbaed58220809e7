//! Finds the queues from which a gateway may take messages now.

use std::time::Duration;

use jiff::Timestamp;
use shiftwork_outbox::seam;
use shiftwork_store::{Error, Result, Tx, params};

use super::shared::Scope;
use crate::ledger::pauses::{self, Target};
use crate::ledger::{TOPIC, rank};
use crate::routing::{QueueName, Stage};
use crate::settings::{Gateway, Priority, Settings};

/// For how many milliseconds after sending hours a long message may still be completed.
const FINISH_WITHIN: i64 = 60_000;

/// A queue with messages that are due.
pub(super) struct Source {
    pub(super) queue: String,
    pub(super) priority: Priority,
    pub(super) stage: Stage,
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) sources: Vec<Source>,
    /// The time until the first of the other queues falls due.
    pub(super) next_due: Option<Duration>,
}

impl Survey {
    pub(super) fn make(
        tx: &mut Tx,
        settings: &Settings,
        gateway: &Gateway,
        scope: &Scope,
    ) -> Result<Self> {
        let now = tx.now();
        let lanes = seam::lanes(tx, TOPIC)?;
        let (mut due, mut next_due) = (Vec::new(), None);
        for priority in Priority::ALL {
            for lane in lanes.iter().filter(|lane| lane.priority == rank(priority)) {
                let queue = QueueName::parse(&lane.name);
                let Some(queue) = queue.filter(|it| it.is_served_by(gateway, priority)) else {
                    continue;
                };
                if lane.due > now {
                    next_due = Some(lane.due.min(next_due.unwrap_or(i64::MAX)));
                } else if scope.may_hold(&queue) && is_in_hours(settings, priority, &queue, now)? {
                    due.push((queue, priority, &lane.name));
                }
            }
        }

        if !due.is_empty() {
            let holds = Holds::read(tx, due.iter().any(|it| it.0.campaign.is_some()))?;
            due.retain(|(queue, ..)| !holds.stop(gateway, queue));
        }
        let source = |(queue, priority, name): (QueueName, _, &String)| Source {
            queue: name.clone(),
            priority,
            stage: queue.stage,
        };
        Ok(Self {
            sources: due.into_iter().map(source).collect(),
            next_due: next_due.map(|due| Duration::from_millis(due.abs_diff(now))),
        })
    }
}

impl Scope {
    fn may_hold(&self, queue: &QueueName) -> bool {
        match self {
            Self::Campaign(name) => queue.campaign == Some(name),
            Self::Message(_) => queue.import.is_none(),
            Self::Everything => true,
        }
    }
}

/// Everything that keeps a queue from being served.
#[derive(Default)]
struct Holds {
    paused: Vec<Target>,
    open_imports: Vec<i64>,
}

impl Holds {
    fn read(tx: &mut Tx, of_campaigns_too: bool) -> Result<Self> {
        let mut holds = Self::default();
        (holds.paused).extend(pauses::all(tx)?.into_iter().map(|pause| pause.target));
        if of_campaigns_too {
            let canceling = "SELECT name FROM sms_campaign WHERE cancel_through IS NOT NULL";
            let canceling = tx.query_map(canceling, params![], |row| row.get(0))?;
            holds
                .paused
                .extend(canceling.into_iter().map(Target::Campaign));
            let imports = "SELECT id FROM sms_import";
            holds.open_imports = tx.query_map(imports, params![], |row| row.get(0))?;
        }
        Ok(holds)
    }

    fn stop(&self, gateway: &Gateway, queue: &QueueName) -> bool {
        let is_paused = self.paused.iter().any(|target| match target {
            Target::Service => true,
            Target::Gateway(name) => *name == gateway.name,
            Target::Campaign(name) => queue.campaign == Some(name),
        });
        is_paused
            || queue
                .import
                .is_some_and(|id| self.open_imports.contains(&id))
    }
}

fn is_in_hours(
    settings: &Settings,
    priority: Priority,
    queue: &QueueName,
    now: i64,
) -> Result<bool> {
    let Some(hours) = &settings.priority(priority).hours else {
        return Ok(true);
    };
    let is_open = |millis| {
        let at = Timestamp::from_millisecond(millis).map_err(|it| Error::bug(it.to_string()))?;
        Ok(hours.next_open(at, &settings.timezone) == at)
    };
    Ok(is_open(now)? || (queue.stage == Stage::Midway && is_open(now - FINISH_WITHIN)?))
}
