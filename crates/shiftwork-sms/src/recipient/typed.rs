//! Phone numbers as people type them and spreadsheets save them.
//!
//! Whatever only decorates a number is dropped. Whatever could stand for more than one number is
//! refused, because a wrong guess texts the wrong person.

use std::borrow::Cow;

use jiff::civil::Date;
use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use super::error::RecipientError;

/// What is left of a typed number without its decoration.
pub(super) struct Dialed {
    pub(super) plus: bool,
    pub(super) digits: String,
}

impl Dialed {
    pub(super) fn read(typed: &str) -> Result<Self, RecipientError> {
        let plain: String = typed.chars().filter_map(plain_form).collect();
        let number = without_text_marks(&plain);
        if number.is_empty() {
            return Err(RecipientError::Empty);
        }
        if number.contains(['e', 'E']) && number.replace(',', ".").parse::<f64>().is_ok() {
            let digits = every_digit(number).ok_or(RecipientError::Rounded)?;
            return Ok(Self {
                plus: false,
                digits,
            });
        }
        let mut number = without_number_format(number);
        // A spreadsheet works out `+86-13800138000` as a subtraction.
        if number.starts_with('-') || number.matches('.').count() == 1 || is_date(&number) {
            return Err(RecipientError::Arithmetic);
        }
        if number.contains("(0)") && (number.contains('+') || number.starts_with("00")) {
            // The trunk prefix in `+44 (0)20 ...` is dialed only from inside the country.
            number = number.replacen("(0)", "", 1).into();
        }

        let mut dialed = Self {
            plus: false,
            digits: String::with_capacity(number.len()),
        };
        for c in number.chars() {
            match c {
                '0'..='9' => dialed.digits.push(c),
                '+' if !dialed.plus && dialed.digits.is_empty() => dialed.plus = true,
                '-' | '.' | '(' | ')' => {}
                '/' if slash_follows_area_code(&number) => {}
                _ => return Err(RecipientError::Character(c)),
            }
        }
        Ok(dialed)
    }
}

/// The ASCII that `c` stands for, or nothing for a space or one of the invisible marks that come
/// along when a number is copied from an address book.
fn plain_form(c: char) -> Option<char> {
    match c {
        '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{2069}' => None,
        '\u{FEFF}' | '\u{AD}' | '\u{61C}' => None,
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '！'..='～' => char::from_u32(c as u32 - '！' as u32 + '!' as u32),
        _ if c.is_whitespace() => None,
        _ if c.is_ascii() => Some(c),
        _ => ascii_digit(c).or(Some(c)),
    }
}

/// Unicode keeps the digits of each script together, in order from zero to nine.
fn ascii_digit(c: char) -> Option<char> {
    let is_digit = |c: &char| c.general_category() == GeneralCategory::DecimalNumber;
    let run = ('\0'..=c).rev().take_while(is_digit).count();
    char::from_digit(run.checked_sub(1)? as u32 % 10, 10)
}

/// Tells `0151/23456789` from a date, from two numbers, and from one with a second ending.
fn slash_follows_area_code(number: &str) -> bool {
    let Some((head, tail)) = number.split_once('/') else {
        return false;
    };
    let digits = |text: &str| text.bytes().filter(u8::is_ascii_digit).count();
    let country_code = match head {
        _ if head.starts_with("00") => 5,
        _ if head.contains('+') => 3,
        _ => 0,
    };
    (2..=5 + country_code).contains(&digits(head))
        && (6..=9).contains(&digits(tail))
        && !tail.contains('/')
}

/// Drops the two ways of telling a spreadsheet that a cell is text: `'138…` and `="138…"`.
fn without_text_marks(cell: &str) -> &str {
    let formula = cell
        .strip_prefix("=\"")
        .and_then(|rest| rest.strip_suffix('"'));
    formula.or(cell.strip_prefix('\'')).unwrap_or(cell)
}

/// Drops what a numeric cell's format adds to a whole number, as in `13,800,138,000.00`.
fn without_number_format(cell: &str) -> Cow<'_, str> {
    let zero_fraction = |mark: char| {
        let (whole, fraction) = cell.split_once(mark)?;
        matches!(fraction, "0" | "00").then_some(whole)
    };
    let whole = zero_fraction('.')
        .or_else(|| zero_fraction(','))
        .unwrap_or(cell);
    match whole.split_once(',') {
        Some((head, rest)) if head.len() <= 3 && rest.split(',').all(|group| group.len() == 3) => {
            whole.replace(',', "").into()
        }
        _ => whole.into(),
    }
}

/// The digits of a number in scientific notation, if it shows them all, as `1.3800138000E+10` does.
fn every_digit(cell: &str) -> Option<String> {
    let (mantissa, exponent) = cell.split_once(['e', 'E'])?;
    let (first, rest) = mantissa.split_once(['.', ','])?;
    // A spreadsheet keeps 15 digits, and pads with zeros beyond them.
    let exponent = exponent.parse().ok().filter(|exponent| *exponent < 15)?;
    let (rest, fraction) = rest.split_at_checked(exponent)?;
    let is_whole = matches!(first.as_bytes(), [b'1'..=b'9']) && fraction.bytes().all(|b| b == b'0');
    is_whole.then(|| format!("{first}{rest}"))
}

fn is_date(cell: &str) -> bool {
    cell.len() == "2026-12-25".len() && cell.contains('-') && cell.parse::<Date>().is_ok()
}
