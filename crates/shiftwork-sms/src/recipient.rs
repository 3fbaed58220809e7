//! Phone numbers as people type them.
//!
//! Whatever only decorates a number is dropped. Whatever could stand for more than one number is
//! refused, because a wrong guess texts the wrong person.

mod error;
mod region;

use std::borrow::Cow;
use std::fmt;

use jiff::civil::Date;
use serde::Serialize;

use error::DIGITS;
pub(crate) use error::RecipientError;
pub(crate) use region::Region;

/// A checked phone number: ASCII digits only, in international form if the settings have a region.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub(crate) struct Recipient(String);

impl Recipient {
    pub(crate) fn parse(typed: &str, region: Option<Region>) -> Result<Self, RecipientError> {
        let Dialed { plus, digits } = Dialed::read(typed)?;
        if !DIGITS.contains(&digits.len()) {
            return Err(RecipientError::Length(digits.len()));
        }
        match region {
            None => Ok(Self(digits)),
            Some(_) if plus => region::international(&digits).map(Self),
            Some(region) => region.resolve(&digits).map(Self),
        }
    }

    /// The stored form of a number that a gateway names, in a report or as an inbound sender.
    ///
    /// A gateway drops the `+` of a foreign number, and may name a sender that is no number at all.
    pub(crate) fn from_gateway(named: &str, region: Option<Region>) -> String {
        Self::parse(named, region).map_or_else(|_| named.trim_start_matches('+').into(), Into::into)
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The digits behind a 1, which keeps leading zeros: a small key that no other number has.
    pub(crate) fn packed(&self) -> u64 {
        self.0
            .bytes()
            .fold(1, |packed, digit| packed * 10 + u64::from(digit - b'0'))
    }
}

/// A stored number as it is dialed from inside `region`, for a gateway that expects that form.
///
/// A foreign number gets `00`, or it could be taken for somebody's national one.
pub(crate) fn national(stored: &str, region: Option<Region>) -> Cow<'_, str> {
    match region.map(|region| stored.strip_prefix(&region.country_code())) {
        None => stored.into(),
        Some(Some(national)) => national.into(),
        Some(None) => format!("00{stored}").into(),
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl From<Recipient> for String {
    fn from(recipient: Recipient) -> Self {
        recipient.0
    }
}

/// What is left of a typed number without its decoration.
struct Dialed {
    plus: bool,
    digits: String,
}

impl Dialed {
    fn read(typed: &str) -> Result<Self, RecipientError> {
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
        '\u{FEFF}' | '\u{AD}' => None,
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '！'..='～' => char::from_u32(c as u32 - '！' as u32 + '!' as u32),
        _ if c.is_whitespace() => None,
        _ => Some(c),
    }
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

#[cfg(test)]
mod tests {
    use super::RecipientError::*;
    use super::*;

    fn read(typed: &str, region: &str) -> Result<String, RecipientError> {
        Recipient::parse(typed, region.parse().ok()).map(Into::into)
    }

    #[test]
    fn decoration_does_not_change_a_number() {
        for typed in [
            "13800138000",
            " 138 0013 8000 ",
            "138-0013-8000",
            "138\u{2011}0013\u{2013}8000",
            "(138) 0013.80.00",
            "１３８　００１３－８０００",
            "\u{202A}138\u{A0}0013\u{A0}8000\u{202C}",
            "'13800138000",
            "=\"13800138000\"",
            "13800138000.0",
            "13800138000,00",
            "13,800,138,000.00",
            "13.800.138.000",
            "1.3800138000E+10",
        ] {
            assert_eq!(read(typed, "").as_deref(), Ok("13800138000"), "{typed}");
            assert_eq!(read(typed, "CN").as_deref(), Ok("8613800138000"), "{typed}");
        }
    }

    #[test]
    fn without_a_region_the_digits_stay_as_typed() {
        assert_eq!(read("+86 13800138000", "").unwrap(), "8613800138000");
        assert_eq!(read("008613800138000", "").unwrap(), "008613800138000");
        assert_eq!(read("06.12.34.56.00", "").unwrap(), "0612345600");
    }

    #[test]
    fn with_a_region_every_form_is_one_number() {
        for (region, stored, forms) in [
            (
                "CN",
                "8613800138000",
                &["+8613800138000", "008613800138000", "(+86)13800138000"][..],
            ),
            (
                "CN",
                "8613800138000",
                &["8613800138000", "013800138000", "＋86 138 0013 8000"],
            ),
            (
                "CN",
                "447700900123",
                &["+44 7700 900123", "0044 7700 900123"],
            ),
            (
                "GB",
                "447700900123",
                &["07700 900123", "7700900123", "+44 (0)7700 900123"],
            ),
            ("GB", "447700900123", &["+44 07700 900123", "447700900123"]),
            (
                "US",
                "12025550123",
                &["(202) 555-0123", "1-202-555-0123", "+1 202 555 0123"],
            ),
            (
                "US",
                "8613800138000",
                &["011 86 13800138000", "008613800138000"],
            ),
            ("AU", "447700900123", &["0011 44 7700 900123"]),
            ("IT", "393931234567", &["393 123 4567", "39 393 123 4567"]),
            ("ID", "628123456789", &["0812 345 6789", "628123456789"]),
        ] {
            for typed in forms {
                assert_eq!(
                    read(typed, region).as_deref(),
                    Ok(stored),
                    "{typed} in {region}"
                );
            }
        }
    }

    #[test]
    fn what_is_not_surely_one_number_is_refused() {
        for (typed, region, error) in [
            ("  ", "", Empty),
            ("1.38E+10", "", Rounded),
            ("1,38001e10", "CN", Rounded),
            ("1.3800138E+10", "", Rounded),
            ("8.613800138000120E+15", "", Rounded),
            ("-13800137914", "", Arithmetic),
            ("13800138000.5", "", Arithmetic),
            ("2026-12-25", "", Arithmetic),
            ("138OO138000", "", Character('O')),
            ("138****8000", "", Character('*')),
            ("13800138000/13900139000", "", Character('/')),
            ("1380013,8000", "", Character(',')),
            ("138+00138000", "", Character('+')),
            ("13800138000 13900139000", "", Length(22)),
            ("123", "", Length(3)),
            ("1380013800", "CN", NotOfRegion("CN")),
            ("447700900123", "CN", NotOfRegion("CN")),
            ("020 1234 5678", "CN", NotOfRegion("CN")),
            ("+86 1380013800", "CN", NotOfCountry(86)),
            ("+999 12345678", "CN", NoCountry),
            ("+0086 13800138000", "CN", NoCountry),
        ] {
            assert_eq!(read(typed, region), Err(error), "{typed}");
        }
    }

    #[test]
    fn a_foreign_number_is_never_dialed_as_a_national_one() {
        let china = "CN".parse().ok();
        assert_eq!(national("8613800138000", china), "13800138000");
        assert_eq!(national("13125550123", china), "0013125550123");
        assert_eq!(national("8613800138000", None), "8613800138000");
    }

    #[test]
    fn a_gateway_may_name_any_sender() {
        let china = "CN".parse().ok();
        assert_eq!(
            Recipient::from_gateway("13800138000", china),
            "8613800138000"
        );
        assert_eq!(
            Recipient::from_gateway("447700900123", china),
            "447700900123"
        );
        assert_eq!(Recipient::from_gateway("Bank", china), "Bank");
    }
}
