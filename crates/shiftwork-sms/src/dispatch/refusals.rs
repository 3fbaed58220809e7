//! Decides what becomes of the messages whose refusals are held, once that is known.

use std::time::Duration;

use shiftwork_store::Result;

use super::moves;
use super::shared::Shared;
use crate::lifecycle::{Blame, Moment};
use crate::routing::Availability;
use crate::settings::{Priority, Settings};
use crate::storage::write::refusal_runs::{self, StoredRun};
use crate::storage::write::walk::BATCH;
use crate::storage::write::{Changeset, Entry};

/// A run is over when it has not grown for this long, beyond the time that the rate gives a part.
const HOLD: Duration = Duration::from_secs(5);

/// Returns whether there is more to do.
pub(super) fn settle(shared: &Shared) -> Result<bool> {
    let (store, mut has_more) = (&shared.store, false);
    let mut runs = store.read(refusal_runs::oldest)?;
    runs.retain(|run| run.blame > Blame::Unknown || is_over(run, &shared.context.settings));
    if runs.is_empty() {
        return Ok(false);
    }
    // Until a run is over, its urgent messages are all that a failing gateway gives up.
    let settings = &shared.context.settings;
    let ends = |run: &StoredRun| run.blame == Blame::Account || is_over(run, settings);
    let (ending, going_on): (Vec<_>, Vec<_>) = runs.into_iter().partition(ends);
    for (runs, ends) in [(ending, true), (going_on, false)] {
        let ids = store.read(|tx| refusal_runs::messages(tx, &runs, !ends, BATCH))?;
        if runs.is_empty() || (ids.is_empty() && !ends) {
            continue;
        }
        let is_last = ids.len() < BATCH;
        has_more |= ends && (!is_last || runs.len() == refusal_runs::MOST_RUNS);
        let (context, availability) =
            (shared.context.clone(), shared.route(|it| it.availability()));
        let settled = store.write(move |tx| {
            let mut changes = Changeset::new(tx, &context);
            changes.load(&ids)?;
            changes.change(&ids, |entry, at| {
                let held_in = entry.progress.refusal_run;
                if let Some(run) = runs.iter().find(|run| Some(run.id) == held_in) {
                    decide(entry, (run.blame, ends), &availability, at);
                }
            });
            changes.save()?;
            refusal_runs::remove(tx, if ends && is_last { &runs } else { &[] })
        });
        settled.wait()?;
    }
    Ok(has_more)
}

fn decide(
    entry: &mut Entry,
    (blame, ends): (Blame, bool),
    availability: &Availability,
    at: Moment,
) {
    let other = moves::untried(entry, availability, at);
    match (blame, other) {
        (Blame::Account, _) => entry.progress.dismiss_refusal(),
        (Blame::Gateway, Some(other)) if ends || entry.progress.priority == Priority::Urgent => {
            entry.progress.dismiss_refusal();
            entry.progress.redirect(&other.name, at);
        }
        _ if ends => entry.progress.confirm_refusal(at),
        _ => {}
    }
}

fn is_over(run: &StoredRun, settings: &Settings) -> bool {
    let rate = settings.gateway(&run.gateway).and_then(|it| it.rate);
    run.idle_for > HOLD + rate.map_or(Duration::ZERO, |it| Duration::from_secs_f64(1.0 / it))
}
