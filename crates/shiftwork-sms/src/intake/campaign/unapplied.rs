//! What a second run of a file asks for that its stored rows do not take on.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::intake::import::StoredRow;
use crate::message::Draft;
use crate::time::local;

/// Something that all rows of a run share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Field {
    SendAt,
    ExpiresAt,
    Priority,
    From,
    Reference,
    Flash,
}

impl Field {
    pub(crate) fn flag(self) -> &'static str {
        match self {
            Self::SendAt => "--send-at",
            Self::ExpiresAt => "--expires-at",
            Self::Priority => "--priority",
            Self::From => "--from",
            Self::Reference => "--reference",
            Self::Flash => "--flash",
        }
    }
}

/// For each field, how many waiting rows have another value than the run, and the first such value.
#[derive(Default)]
pub(crate) struct Unapplied(BTreeMap<Field, (u64, Option<String>)>);

impl Unapplied {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (Field, u64, Option<&str>)> {
        (self.0.iter()).map(|(&field, (rows, kept))| (field, *rows, kept.as_deref()))
    }

    pub(super) fn note(
        &mut self,
        stored: &StoredRow,
        asked: &Draft,
        now: Timestamp,
        zone: &TimeZone,
    ) {
        if !stored.is_waiting {
            return;
        }
        // Times are stored to the millisecond, and all that have passed mean the same.
        let due = |at: Option<Timestamp>| at.map_or(now, |at| at.max(now)).as_millisecond();
        if due(stored.send_at) != due(asked.send_at) {
            self.add(Field::SendAt, || stored.send_at.map(|at| local(at, zone)));
        }
        let expires_at = stored.expires_at.as_millisecond();
        if asked
            .expires_at
            .is_some_and(|at| at.as_millisecond() != expires_at)
        {
            self.add(Field::ExpiresAt, || Some(local(stored.expires_at, zone)));
        }
        if stored.priority != asked.priority.as_str() {
            self.add(Field::Priority, || Some(stored.priority.clone()));
        }
        if asked.from.is_some() && stored.from != asked.from {
            self.add(Field::From, || stored.from.clone());
        }
        if asked.reference.is_some() && stored.reference != asked.reference {
            self.add(Field::Reference, || stored.reference.clone());
        }
        if stored.flash != asked.flash {
            self.add(Field::Flash, || stored.flash.then(|| "on".into()));
        }
    }

    fn add(&mut self, field: Field, kept: impl FnOnce() -> Option<String>) {
        self.0.entry(field).or_insert_with(|| (0, kept())).0 += 1;
    }
}
