//! A campaign's result as a workbook: the rows of its file, each with what became of it.

mod sheet;

use std::collections::HashMap;
use std::io::Write;

use anyhow::Result;
use jiff::tz::TimeZone;

pub(crate) use sheet::{Cell, Sheet};

use crate::language::Language;
use crate::message::CampaignId;
use crate::storage::read::{FileColumns, Records, ResultRow, RowOutcome};

const OUTCOME: [&str; 7] = [
    "Status",
    "Cause",
    "Sent at",
    "Finished at",
    "Sent to",
    "Text sent",
    "Parts",
];

/// Writes the rows in the order of their files, and then the messages that came from no file.
pub(crate) fn write(
    records: &Records,
    campaign: &CampaignId,
    (language, zone): (Language, &TimeZone),
    output: impl Write + Send,
) -> Result<()> {
    let files = records.files(campaign)?;
    let (own, places) = merge_columns(&files);
    let header = own
        .iter()
        .copied()
        .chain(OUTCOME.map(|it| language.word(it)));
    let mut sheet = Sheet::new(header.map(str::to_owned).collect(), zone);
    for row in records.result_rows(campaign, &files)? {
        let ResultRow {
            import,
            cells,
            outcome,
        } = row?;
        let mut all = vec![Cell::Empty; own.len()];
        let places = import.and_then(|it| places.get(&it)).into_iter().flatten();
        for (&place, text) in places.zip(cells) {
            all[place] = Cell::Text(text);
        }
        all.extend(outcome_cells(outcome, language));
        sheet.add(all)?;
    }
    sheet.finish(output)
}

/// The columns of all the files, and for each file where its own are among them.
fn merge_columns(files: &[FileColumns]) -> (Vec<&str>, HashMap<i64, Vec<usize>>) {
    let (mut all, mut places) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for FileColumns { import, columns } in files {
        let own = places.entry(*import).or_default();
        for name in columns {
            let known = (0..all.len()).find(|at| all[*at] == name && !own.contains(at));
            own.push(known.unwrap_or_else(|| {
                all.push(name.as_str());
                all.len() - 1
            }));
        }
    }
    (all, places)
}

fn outcome_cells(outcome: RowOutcome, language: Language) -> Vec<Cell> {
    let word = |english| Cell::Text(language.word(english).to_owned());
    let cause = |english: &str| Cell::Text(language.cause(english));
    match outcome {
        RowOutcome::LeftOut(why) => vec![word("left out"), cause(&why)],
        RowOutcome::Stored(message) => vec![
            word(message.status.as_str()),
            message.error.as_deref().map_or(Cell::Empty, cause),
            message.sent_at.map_or(Cell::Empty, Cell::Time),
            message.finished_at.map_or(Cell::Empty, Cell::Time),
            Cell::Text(message.to),
            Cell::Text(message.text),
            Cell::Number(message.parts.into()),
        ],
    }
}
