//! Which write a delivery report is about. No I/O: the caller looks up the writes that have one of
//! the report's keys, and [`choose`] picks among them.
//!
//! Gateways reuse ids, and some write an id or an address in one way in their answer and in another
//! in the report. So a report is read in these ways, and the first that finds a write counts:
//!
//! 1. Its id and its recipient, as written.
//! 2. Its id and its other address, since some gateways swap the two.
//! 3. Its id in another letter case or base, and either address. This is a guess, so it must fit
//!    only one id, and no write to that handset may still lack its id: `16` could be hex `10`, or
//!    the id in an answer that is yet to come.
//! 4. Its id alone, if it names nobody that was ever written to. Some gateways name nobody, or name
//!    the recipient in a form of their own.

use std::collections::BTreeMap;
use std::iter;

use super::evidence::{EVIDENCE_HORIZON, Report};
use super::write::GatewayId;

/// A write that has one of a report's keys.
#[derive(Clone, Debug)]
pub(crate) struct Candidate {
    pub(crate) message: i64,
    pub(crate) number: u32,
    pub(crate) id: GatewayId,
    pub(crate) handset: String,
    pub(crate) is_reported: bool,
    pub(crate) written_at: i64,
}

/// The handsets that were ever written to, each with the time of its oldest open write on the
/// report's gateway, within [`EVIDENCE_HORIZON`].
pub(crate) type Recipients = BTreeMap<String, Option<i64>>;

impl Report {
    /// Every key under which its write may be stored. Only an id that is text, as SMPP's are, can
    /// be in another base.
    pub(crate) fn keys(&self, ids_are_text: bool) -> Vec<String> {
        let mut keys = match ids_are_text {
            true => self.id.keys_in_other_bases(),
            false => Vec::new(),
        };
        keys.push(self.id.key.clone());
        // Version 1 of the schema kept letter case in its keys.
        if self.id.exact_key() != self.id.key {
            keys.push(self.id.exact_key().into());
        }
        keys
    }

    /// Whom it may be for, the likelier first.
    pub(crate) fn handsets(&self) -> impl Iterator<Item = &String> {
        iter::once(&self.handset).chain(&self.other_handset)
    }

    /// The handset to keep it under while it matches no write: the one that awaits an answer, or
    /// else the one that was written to.
    pub(crate) fn stray_handset(&self, recipients: &Recipients) -> &str {
        let is_open = |it: &&String| recipients.get(*it).is_some_and(Option::is_some);
        (self.handsets().find(is_open))
            .or_else(|| self.handsets().find(|it| recipients.contains_key(*it)))
            .unwrap_or(&self.handset)
    }
}

/// The write that `report` names by its id and recipient as written. It is what [`choose`] would
/// give, so [`Recipients`] need be looked up only for the few reports that have none.
pub(crate) fn choose_as_written<'c>(
    report: &Report,
    candidates: &[&'c Candidate],
    now: i64,
) -> Option<&'c Candidate> {
    likeliest(with_its_id(report, candidates, now).filter(|it| it.handset == report.handset))
}

/// The write that `report` is about, among those that have one of its [keys](Report::keys).
/// `recipients` must cover its [handsets](Report::handsets).
pub(crate) fn choose<'c>(
    report: &Report,
    candidates: &[&'c Candidate],
    recipients: &Recipients,
    now: i64,
) -> Option<&'c Candidate> {
    let with_its_id = || with_its_id(report, candidates, now);
    let naming = |handset: &String| likeliest(with_its_id().filter(|it| it.handset == *handset));
    let names_nobody = !report.handsets().any(|it| recipients.contains_key(it));
    (report.handsets().find_map(naming))
        .or_else(|| guess(report, candidates, recipients))
        .or_else(|| likeliest(with_its_id().filter(|_| names_nobody)))
}

/// Whether some reading of a stray fits a write that has its id. It may then be a repeat of that
/// write's report, and proves nothing about an open one.
pub(crate) fn fits_any(stray: &Report, candidates: &[&Candidate]) -> bool {
    fitting(stray, candidates).next().is_some()
}

fn with_its_id<'c>(
    report: &Report,
    candidates: &[&'c Candidate],
    now: i64,
) -> impl Iterator<Item = &'c Candidate> {
    // A stray that was stored before a write began is of an earlier use of the id.
    let is_fresh = report.received_at == now;
    (candidates.iter().copied())
        .filter(|it| it.id.exact_key() == report.id.exact_key())
        .filter(move |it| is_fresh || it.written_at <= report.received_at)
}

fn guess<'c>(
    report: &Report,
    candidates: &[&'c Candidate],
    recipients: &Recipients,
) -> Option<&'c Candidate> {
    let mut open_since = report.handsets().filter_map(|it| *recipients.get(it)?);
    if open_since.any(|since| since <= report.received_at) {
        return None;
    }
    let mut fitting = fitting(report, candidates);
    let best = likeliest(fitting.clone())?;
    fitting
        .all(|it| (it.id.exact_key(), &it.handset) == (best.id.exact_key(), &best.handset))
        .then_some(best)
}

fn fitting<'c>(
    report: &Report,
    candidates: &[&'c Candidate],
) -> impl Iterator<Item = &'c Candidate> + Clone {
    let in_time = report.received_at - EVIDENCE_HORIZON..=report.received_at;
    (candidates.iter().copied())
        .filter(move |it| in_time.contains(&it.written_at))
        .filter(|it| report.handsets().any(|handset| *handset == it.handset))
}

/// Among the uses of one id: the latest message that still awaits a report.
fn likeliest<'c>(writes: impl Iterator<Item = &'c Candidate>) -> Option<&'c Candidate> {
    writes.min_by_key(|it| (it.is_reported, -it.message, it.number))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::tests::report;

    const NOW: i64 = 2 * EVIDENCE_HORIZON;

    /// Writes of an id to a handset, as messages 0, 1 and so on. An empty id is one yet to come.
    fn chosen(writes: &[(&str, &str)], id: &str, addresses: &[&str]) -> Option<i64> {
        chosen_after(10, writes, id, addresses)
    }

    fn chosen_after(
        age: i64,
        writes: &[(&str, &str)],
        id: &str,
        addresses: &[&str],
    ) -> Option<i64> {
        let report = Report {
            id: GatewayId::new(id.into()),
            handset: addresses[0].into(),
            other_handset: addresses.get(1).map(|&it| it.into()),
            ..report("", None, NOW)
        };
        let mut recipients = Recipients::new();
        let mut stored = Vec::new();
        for (&(id, handset), message) in writes.iter().zip(0..) {
            let open_since = recipients.entry(handset.into()).or_default();
            *open_since = open_since.or(id.is_empty().then_some(NOW - age));
            stored.push(Candidate {
                message,
                number: 1,
                id: GatewayId::new(id.into()),
                handset: handset.into(),
                is_reported: false,
                written_at: NOW - age,
            });
        }
        let keys = report.keys(true);
        let found = Vec::from_iter(stored.iter().filter(|it| keys.contains(&it.id.key)));
        choose(&report, &found, &recipients, NOW).map(|it| it.message)
    }

    #[test]
    fn the_id_as_written_comes_before_any_other_reading() {
        assert_eq!(
            chosen(&[("16", "ann"), ("10", "ann")], "16", &["ann"]),
            Some(0)
        );
        assert_eq!(
            chosen(&[("xY", "ann"), ("xy", "ann")], "xY", &["ann"]),
            Some(0)
        );
        assert_eq!(
            chosen(&[("16", "ann"), ("", "ann")], "16", &["ann"]),
            Some(0)
        );
    }

    #[test]
    fn another_reading_needs_the_writes_own_recipient() {
        for (answered, reported) in [("10", "16"), ("22", "16"), ("Sar-a", "SAR-A")] {
            let writes = [(answered, "ann"), ("99", "bob")];
            assert_eq!(chosen(&writes, reported, &["ann"]), Some(0));
            assert_eq!(chosen(&writes, reported, &["shop", "ann"]), Some(0));
            assert_eq!(chosen(&writes, reported, &["bob"]), None);
            assert_eq!(chosen(&writes, reported, &[""]), None);
        }
        assert_eq!(
            chosen(&[("10", "ann"), ("16", "bob")], "16", &["ann"]),
            Some(0)
        );
    }

    #[test]
    fn another_reading_must_be_the_only_one() {
        assert_eq!(
            chosen(&[("10", "ann"), ("22", "ann")], "16", &["ann"]),
            None
        );
        assert_eq!(
            chosen(&[("xY", "ann"), ("Xy", "ann")], "XY", &["ann"]),
            None
        );
    }

    #[test]
    fn nothing_is_guessed_while_the_handset_has_a_write_with_no_id() {
        assert_eq!(chosen(&[("10", "ann"), ("", "ann")], "16", &["ann"]), None);
        assert_eq!(
            chosen(&[("10", "ann"), ("", "bob")], "16", &["ann"]),
            Some(0)
        );
    }

    #[test]
    fn nothing_is_guessed_of_a_write_too_old_for_a_report() {
        let age = EVIDENCE_HORIZON + 1;
        assert_eq!(chosen_after(age, &[("10", "ann")], "16", &["ann"]), None);
    }

    #[test]
    fn swapped_addresses_tell_the_uses_of_one_id_apart() {
        assert_eq!(
            chosen(&[("1", "ann"), ("1", "bob")], "1", &["shop", "ann"]),
            Some(0)
        );
        assert_eq!(
            chosen(&[("1", "ann"), ("", "bob")], "1", &["shop", "bob"]),
            None
        );
    }

    #[test]
    fn the_id_alone_serves_a_report_that_names_nobody() {
        assert_eq!(chosen(&[("1", "ann")], "1", &["", "shop"]), Some(0));
    }
}
