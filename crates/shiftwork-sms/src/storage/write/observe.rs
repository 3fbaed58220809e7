//! Tells the log and the metrics what has become of messages, once that is committed.

use std::sync::Arc;

use shiftwork_store::Tx;

use super::Entry;
use crate::lifecycle::Fault;
use crate::logging;
use crate::message::Status;
use crate::process::Process;
use crate::settings::Priority;

/// A message whose status has changed.
struct Step {
    id: i64,
    status: Status,
    priority: Priority,
    /// Seconds since it was asked for.
    age: f64,
    is_newly_sent: bool,
    trouble: Option<Trouble>,
}

struct Trouble {
    to: String,
    gateway: Option<String>,
    fault: Option<Fault>,
}

pub(super) fn after_commit(tx: &mut Tx, process: &Arc<Process>, changed: &[&Entry]) {
    let now = tx.now();
    let steps = Vec::from_iter(changed.iter().filter_map(|entry| Step::of(entry, now)));
    if !steps.is_empty() {
        let process = process.clone();
        tx.after_commit(move || steps.iter().for_each(|step| step.tell(&process)));
    }
}

impl Step {
    fn of(entry: &Entry, now: i64) -> Option<Self> {
        use Status::{Exhausted, Expired, Failed, Undelivered, Unknown};
        let (before, after) = (&entry.saved, &entry.progress);
        let asked_for = entry.created_at.max(after.send_at.unwrap_or(0));
        let is_trouble = matches!(
            after.status,
            Failed | Expired | Exhausted | Unknown | Undelivered
        );
        (before.status != after.status).then(|| Self {
            id: entry.id,
            status: after.status,
            priority: after.priority,
            age: (now - asked_for).max(0) as f64 / 1000.,
            is_newly_sent: before.sent_at.is_none() && after.sent_at.is_some(),
            trouble: is_trouble.then(|| Trouble {
                to: logging::masked(&entry.recipient),
                gateway: after.gateway.clone(),
                fault: after.fault.clone(),
            }),
        })
    }

    fn tell(&self, process: &Process) {
        let (id, status) = (self.id, self.status.as_str());
        if self.is_newly_sent {
            process.until_sent.0[self.priority as usize].observe(self.age);
        }
        if matches!(self.status, Status::Delivered | Status::Undelivered) {
            process.until_reported.0[self.priority as usize].observe(self.age);
        }
        let Some(Trouble { to, gateway, fault }) = &self.trouble else {
            return tracing::debug!(id, status, "a message has moved on");
        };
        let code = fault.as_ref().map(|it| &it.code);
        let cause = fault.as_ref().map(|it| logging::redacted(&it.words));
        tracing::warn!(
            id,
            status,
            to,
            gateway,
            code,
            cause,
            "a message has met a fault"
        );
    }
}
