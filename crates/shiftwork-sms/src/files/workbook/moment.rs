//! Shows a date or a time, with the fields that its format has.
//!
//! How a date is laid out follows the reader's locale, so the fields are written in the one order
//! that all read: `2026-12-25 09:30:00`.

use std::time::Duration;

use jiff::civil::{self, DateTime};
use ssfmt::NumberFormat;
use ssfmt::ast::{DatePart, FormatPart};

use crate::files::columns::Cell;

const DAY: f64 = 86_400.0;
const OUT_OF_RANGE: &str = "the cell has a date's format, but its number is no date";
const ONLY_A_NAME: &str =
    "the cell shows a day's or a month's name, in a language that is not saved: use TEXT() for it";

/// The moment that is `days` after the workbook's epoch.
pub(super) fn of_serial(days: f64, from_1904: bool) -> Result<DateTime, &'static str> {
    let epoch = match days {
        _ if from_1904 => civil::date(1904, 1, 1),
        // Excel counts a 29 February 1900.
        ..60.0 => civil::date(1899, 12, 31),
        _ => civil::date(1899, 12, 30),
    };
    // A microsecond is about the binary error of a recent date.
    let since = Duration::try_from_secs_f64(days * DAY).map_err(|_| OUT_OF_RANGE)?;
    let since = since.saturating_add(Duration::from_micros(5));
    DateTime::from(epoch)
        .checked_add(since)
        .map_err(|_| OUT_OF_RANGE)
}

/// With no format to go by, it leaves out the fields that are zero.
pub(super) fn shown(moment: DateTime, format: Option<&NumberFormat>) -> Cell {
    let parts = format.and_then(|it| it.sections().first());
    let fields = Vec::from_iter(parts.iter().flat_map(|it| &it.parts).filter_map(
        |part| match part {
            FormatPart::DatePart(field) => Some(*field),
            _ => None,
        },
    ));
    let decimals = fields.iter().find_map(|field| match field {
        DatePart::SubSecond(decimals) => Some(usize::from(*decimals).min(3)),
        _ => None,
    });
    // Seconds are rounded, and the fields above them are cut.
    let half = Duration::from_millis(500) / 10_u32.pow(decimals.unwrap_or(0) as u32);
    let moment = moment.checked_add(half).map_err(|_| OUT_OF_RANGE)?;

    let mut wanted = String::from_iter(fields.iter().filter_map(letter));
    if fields.iter().all(is_name) && !fields.is_empty() {
        return Err(ONLY_A_NAME);
    } else if wanted.is_empty() {
        wanted = present(moment);
    }
    let join = |letters: &str, separator| {
        let letters = letters.chars().filter(|&letter| wanted.contains(letter));
        Vec::from_iter(letters.map(|letter| format!("%{letter}"))).join(separator)
    };
    let layout = format!("{} {}", join("Ymd", "-"), join("HMS", ":"));
    let mut text = moment.strftime(layout.trim()).to_string();
    if let Some(decimals) = decimals {
        text += &format!(".{:03}", moment.millisecond())[..=decimals];
    }
    Ok(text)
}

/// A field's letter in `strftime`. The day of the week adds nothing to a date.
fn letter(field: &DatePart) -> Option<char> {
    use DatePart::*;
    match field {
        Year2 | Year3 | Year4 | BuddhistYear2 | BuddhistYear4 | BuddhistYear2Alt
        | BuddhistYear4Alt => Some('Y'),
        Month | Month2 | MonthAbbr | MonthFull | MonthLetter => Some('m'),
        Day | Day2 => Some('d'),
        Hour | Hour2 => Some('H'),
        Minute | Minute2 => Some('M'),
        Second | Second2 => Some('S'),
        DayAbbr | DayFull | SubSecond(_) => None,
    }
}

fn is_name(field: &DatePart) -> bool {
    use DatePart::{DayAbbr, DayFull, MonthAbbr, MonthFull, MonthLetter};
    matches!(
        field,
        DayAbbr | DayFull | MonthAbbr | MonthFull | MonthLetter
    )
}

fn present(moment: DateTime) -> String {
    let has_date = ![civil::date(1899, 12, 31), civil::date(1904, 1, 1)].contains(&moment.date());
    let time = match (moment.hour(), moment.minute(), moment.second()) {
        (0, 0, 0) if has_date => "",
        (_, _, 0) => "HM",
        _ => "HMS",
    };
    format!("{}{time}", if has_date { "Ymd" } else { "" })
}
