//! Bounds how many lines of one kind are logged, so that a flood of one hides no other.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;
use tracing::Metadata;
use tracing::callsite::Identifier;

use super::line::Line;

pub(super) const PERIOD: Duration = Duration::from_secs(10);
/// The most lines of a kind in a period.
pub(super) const LINES: u64 = 50;

/// Lines are of a kind if they come from one place in the code, and agree in these fields. None of
/// those holds what a client can choose freely, so the kinds are few.
const KIND_FIELDS: [&str; 2] = ["gateway", "status"];

type Kind = (Identifier, Vec<(&'static str, Value)>);

#[derive(Default)]
pub(super) struct Limit {
    /// How many lines each kind has had in this period, and the note on those left out.
    kinds: HashMap<Kind, (u64, Option<Line>)>,
    /// Since the process began.
    pub(super) suppressed: u64,
}

impl Limit {
    pub(super) fn admit(&mut self, source: &Metadata<'_>, line: &Line) -> bool {
        let fields = line.fields.iter().filter(|it| KIND_FIELDS.contains(&it.0));
        let kind = (source.callsite(), fields.cloned().collect());
        let (count, note) = self.kinds.entry(kind).or_default();
        *count += 1;
        if *count > LINES {
            self.suppressed += 1;
            let words = || format!("more lines like this were left out: {}", line.message);
            note.get_or_insert_with(|| Line::new(line.level, words()));
        }
        *count <= LINES
    }

    /// Begins a new period, and gives a note for each kind that has lost lines.
    pub(super) fn renew(&mut self) -> Vec<Line> {
        let notes = self
            .kinds
            .drain()
            .filter_map(|((_, mut fields), (count, note))| {
                let note = note?;
                fields.push(("lines", (count - LINES).into()));
                Some(Line { fields, ..note })
            });
        notes.collect()
    }
}
