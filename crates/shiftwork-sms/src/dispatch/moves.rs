//! Decides which gateway is to send a message that may move.

use crate::lifecycle::Moment;
use crate::message::Status;
use crate::routing::{self, Availability, Choices};
use crate::settings::{Gateway, Priority};
use crate::storage::write::Entry;

/// Whether `gateway` is to send a message that it has claimed. If not, the message is left to the
/// right one. `has_share` is asked about one that goes by weight.
pub(super) fn accepts(
    entry: &mut Entry,
    gateway: &Gateway,
    availability: &Availability,
    at: Moment,
    has_share: impl FnOnce(&Choices) -> bool,
) -> bool {
    let is_own = entry.progress.gateway.as_ref() == Some(&gateway.name);
    // A revival chooses afresh, so that it does not stay on a fallback.
    if entry.progress.is_pinned() || (is_own && entry.progress.status == Status::Queued) {
        return is_own;
    }
    // The settings, or a gateway's health, may have changed since it was queued.
    let choices = choices(entry, at);
    let accepts = if routing::is_among(gateway, &choices.first) {
        !choices.is_weighted() || has_share(&choices)
    } else {
        routing::is_among(gateway, &choices.takers(availability))
    };
    if !accepts {
        entry.progress.unbind();
    }
    accepts
}

/// Gives the next attempt of a message that has met a passing fault to the able gateway that has
/// failed it least. Only an urgent message, or a round's last attempt, leaves an able first choice
/// for a fallback.
pub(super) fn after_fault(entry: &mut Entry, availability: &Availability, at: Moment) {
    let choices = choices(entry, at);
    let progress = &mut entry.progress;
    let is_last = progress.round_attempts + 1 >= at.settings.retry.max_attempts;
    let gateways = match progress.priority == Priority::Urgent || is_last {
        true => choices.all(),
        false => choices.takers(availability),
    };
    let able = gateways.into_iter().filter(|it| availability.is_able(it));
    if let Some(next) = able.min_by_key(|it| progress.refusals_by(&it.name)) {
        progress.redirect(&next.name, at);
    }
}

/// An able gateway that could send the message, and has not refused it.
pub(super) fn untried<'a>(
    entry: &Entry,
    availability: &Availability,
    at: Moment<'a>,
) -> Option<&'a Gateway> {
    let progress = &entry.progress;
    let mut gateways = choices(entry, at).all().into_iter();
    let untried =
        gateways.find(|it| availability.is_able(it) && progress.refusals_by(&it.name) == 0);
    untried.filter(|_| !progress.is_pinned())
}

fn choices<'a>(entry: &Entry, Moment { settings, .. }: Moment<'a>) -> Choices<'a> {
    let account = settings.account(entry.account.as_deref());
    Choices::of(settings, &entry.recipient, entry.progress.priority, account)
}
