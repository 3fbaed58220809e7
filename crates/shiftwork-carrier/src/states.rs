//! What the word in a delivery report amounts to.

use crate::message::Delivery;
use crate::settings::LinkSettings;

const DELIVERED: [&str; 2] = ["DELIVRD", "DELIVERED"];

/// The standards have three of these. The rest are gateways' own spellings of the same.
const PENDING: [&str; 16] = [
    "",
    "ACCEPTD",
    "ACCEPTED",
    "ACKED",
    "BUFFERD",
    "BUFFERED",
    "BUFFRED",
    "EN_ROUTE",
    "ENROUTE",
    "PENDING",
    "QUEUED",
    "SCHEDLD",
    "SCHEDULED",
    "SUBMITD",
    "SUBMITTED",
    "WAITING",
];

/// The link's own words come first, and a word that nobody knows is a failure.
pub(crate) fn meaning(word: &str, link: &LinkSettings) -> Delivery {
    configured(word, link)
        .or_else(|| among(word, &DELIVERED, &PENDING))
        .unwrap_or(Delivery::Undelivered)
}

/// The meaning that the link's settings give to `word`, if they give any.
pub(crate) fn configured(word: &str, link: &LinkSettings) -> Option<Delivery> {
    among(word, &link.delivered_states, &link.pending_states)
}

fn among<W: AsRef<str>>(word: &str, delivered: &[W], pending: &[W]) -> Option<Delivery> {
    let holds = |words: &[W]| (words.iter()).any(|it| it.as_ref().eq_ignore_ascii_case(word));
    (holds(delivered).then_some(Delivery::Delivered))
        .or_else(|| holds(pending).then_some(Delivery::Pending))
}
