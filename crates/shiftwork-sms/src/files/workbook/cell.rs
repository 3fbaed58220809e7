//! A cell's value, as the sheet shows it.

use std::collections::HashMap;

use calamine::{DataRef, Style};
use ssfmt::NumberFormat;

use super::{moment, number};
use crate::files::columns::Cell;

/// A parsed format is large, and a workbook may have tens of thousands.
const FORMATS_KEPT: usize = 1000;
/// Four times what Excel allows, for characters of several bytes.
const LONGEST_FORMAT: usize = 1024;

const ODD_FORMAT: &str = "the cell's number format cannot be reproduced: choose a plainer one";
const DURATION: &str = "the cell holds a duration: format the column as text";

enum Format {
    /// Also one that shows a long number as `1.38E+10`.
    Plain,
    Parsed(NumberFormat),
    Unreadable,
}

/// Shows the cells of one workbook.
pub(super) struct Display {
    from_1904: bool,
    by_style: HashMap<usize, Format>,
}

impl Display {
    pub(super) fn new(from_1904: bool) -> Self {
        Self {
            from_1904,
            by_style: HashMap::new(),
        }
    }

    /// `style` is an index into `styles`.
    pub(super) fn show(&mut self, value: &DataRef, styles: &[Style], style: usize) -> Cell {
        if self.by_style.len() > FORMATS_KEPT {
            self.by_style.clear();
        }
        let format =
            &*(self.by_style.entry(style)).or_insert_with(|| Format::of(styles.get(style)));
        match value {
            DataRef::Empty => Ok(String::new()),
            DataRef::SharedString(text) => Ok(text.replace("\r\n", "\n")),
            DataRef::String(text) => Ok(text.replace("\r\n", "\n")),
            DataRef::Int(number) => format.show(*number as f64),
            DataRef::Float(number) => format.show(*number),
            DataRef::Bool(truth) => Ok(truth.to_string().to_uppercase()),
            DataRef::DateTime(days) if days.is_duration() => Err(DURATION),
            DataRef::DateTime(days) => moment::shown(
                moment::of_serial(days.as_f64(), self.from_1904)?,
                format.parsed(),
            ),
            DataRef::DateTimeIso(text) => match text.trim_end_matches('Z').parse() {
                Ok(moment) => moment::shown(moment, format.parsed()),
                Err(_) => Ok(text.clone()),
            },
            DataRef::DurationIso(_) => Err(DURATION),
            DataRef::Error(_) => Err("the cell holds a formula's error"),
        }
    }
}

impl Format {
    fn of(style: Option<&Style>) -> Self {
        let Some(format) = style.and_then(|it| it.number_format.as_ref()) else {
            return Self::Plain;
        };
        let code = match &*format.format_code {
            code if code.eq_ignore_ascii_case("general") => format.format_id.and_then(by_locale),
            code => Some(code).filter(|code| *code != "@" && !code.contains("E+")),
        };
        match code {
            None => Self::Plain,
            Some(code) if code.len() > LONGEST_FORMAT => Self::Unreadable,
            Some(code) => {
                NumberFormat::parse(&in_english(code)).map_or(Self::Unreadable, Self::Parsed)
            }
        }
    }

    fn parsed(&self) -> Option<&NumberFormat> {
        match self {
            Self::Parsed(format) => Some(format),
            Self::Plain | Self::Unreadable => None,
        }
    }

    fn show(&self, value: f64) -> Cell {
        if !(0.0..number::EXACT_BELOW).contains(&value.abs()) {
            return Err("the spreadsheet has rounded this long number: format the column as text");
        }
        match self {
            Self::Parsed(format) => number::shown(value, format)
                .filter(|text| !text.trim().is_empty())
                .ok_or(ODD_FORMAT),
            // There is no telling how it rounds.
            Self::Unreadable if value.fract() != 0.0 => Err(ODD_FORMAT),
            Self::Plain | Self::Unreadable => Ok(number::plain(value).to_string()),
        }
    }
}

/// The built-in formats that a workbook gives only by number, as they depend on the locale: a
/// currency without its sign, and the dates and times of Chinese Excel.
fn by_locale(id: u32) -> Option<&'static str> {
    match id {
        5 | 6 => Some("#,##0"),
        7 | 8 => Some("#,##0.00"),
        27 | 36 | 50 | 52 | 57 => Some("yyyy-m"),
        28 | 29 | 51 | 53 | 54 | 58 => Some("m-d"),
        30 | 31 => Some("yyyy-m-d"),
        32 => Some("h:mm"),
        33 => Some("h:mm:ss"),
        // 34, 35, 55 and 56 are times in Chinese, but dates in Japanese and Korean.
        _ => None,
    }
}

/// East Asian formats write the day of the week as `aaa` or `aaaa`, which ssfmt does not know.
fn in_english(code: &str) -> String {
    let pieces = code
        .split('"')
        .enumerate()
        .map(|(index, piece)| match index % 2 {
            0 => piece.replace("aaaa", " dddd ").replace("aaa", " ddd "),
            _ => piece.into(),
        });
    Vec::from_iter(pieces).join("\"")
}
