//! Shows a number as Excel does: its first 15 decimal digits, rounded half away from zero.
//!
//! ssfmt rounds the binary value, in which 1.005 is a little less than it seems. So the digits are
//! worked out here, and ssfmt only lays out the whole part.

use ssfmt::ast::{Condition, DigitPlaceholder, FormatPart, FormatType};
use ssfmt::{FormatOptions, NumberFormat, Section};

/// A spreadsheet keeps 15 digits of a number and turns the rest into zeros.
pub(super) const EXACT_BELOW: f64 = 1e15;

/// To 15 digits, which hides the binary error of a sum such as 0.1 + 0.2.
pub(super) fn plain(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}

/// `None` if `format` makes it too long to be exact.
pub(super) fn shown(number: f64, format: &NumberFormat) -> Option<String> {
    let (number, options) = (plain(number), FormatOptions::default());
    let Some((section, shows_minus)) = section(number, format).filter(|it| is_decimal(it.0)) else {
        return Some(format.format(number, &options));
    };
    let parts = &section.parts[..];
    let end = parts.iter().rposition(is_digit_or_point)? + 1;
    let point = parts.iter().position(|it| *it == FormatPart::DecimalPoint);
    let (head, tail) = parts.split_at(point.unwrap_or(end));

    // Each `%` multiplies by a hundred, and each comma after the last digit divides by a thousand.
    let count =
        |parts: &[FormatPart], wanted| parts.iter().filter(|&it| *it == wanted).count() as i32;
    let power = 2 * count(parts, FormatPart::Percent)
        - 3 * count(&parts[end..], FormatPart::ThousandsSeparator);
    let places = tail
        .iter()
        .filter(|it| matches!(it, FormatPart::Digit(_)))
        .count();
    let (whole, fraction) = rounded(number.abs(), power, places)?;

    let is_zero = whole == 0.0 && fraction.is_empty();
    let sign = if number < 0.0 && shows_minus && !is_zero {
        "-"
    } else {
        ""
    };
    let whole = whole_format(section, head).format(whole, &options);
    Some(format!("{sign}{whole}{}", after_whole(tail, &fraction)))
}

/// The section for `number`, and whether a negative number needs its sign there.
fn section(number: f64, format: &NumberFormat) -> Option<(&Section, bool)> {
    let sections = format.sections().iter().take(3);
    let sections = Vec::from_iter(sections.filter(|it| !it.has_text_placeholder()));
    if !format.has_condition() {
        return match sections[..] {
            [_, negative, ..] if number < 0.0 => Some((negative, false)),
            [_, _, zero] if number == 0.0 => Some((zero, true)),
            _ => Some((sections.first()?, true)),
        };
    }
    let fits = |section: &&Section| section.condition.is_none_or(|it| it.evaluate(number));
    let section = sections.into_iter().find(fits)?;
    let is_for_negatives = match section.condition {
        Some(Condition::LessThan(bound)) => bound <= 0.0,
        Some(Condition::LessOrEqual(bound) | Condition::Equal(bound)) => bound < 0.0,
        _ => false,
    };
    Some((section, !is_for_negatives))
}

fn is_digit_or_point(part: &FormatPart) -> bool {
    matches!(part, FormatPart::Digit(_) | FormatPart::DecimalPoint)
}

fn is_decimal(section: &Section) -> bool {
    let is_scientific = |part: &FormatPart| matches!(part, FormatPart::Scientific { .. });
    section.metadata.format_type == FormatType::Number
        && section.parts.iter().any(is_digit_or_point)
        && !section.parts.iter().any(is_scientific)
}

/// The whole part of `number` times ten to the `power`, and at most `places` digits of its
/// fraction, without trailing zeros.
fn rounded(number: f64, power: i32, places: usize) -> Option<(f64, String)> {
    let scientific = format!("{number:.14e}").replace('.', "");
    let (digits, exponent) = scientific.split_once('e')?;
    let mut digits: u64 = digits.parse().ok()?;
    let mut decimals = usize::try_from(14 - exponent.parse::<i32>().ok()? - power).ok()?;
    if decimals > places {
        let unit = 10_u64.pow((decimals - places).min(16) as u32);
        (digits, decimals) = ((digits + unit / 2) / unit, places);
    }
    let digits = format!("{digits:0>width$}", width = decimals + 1);
    let (whole, fraction) = digits.split_at(digits.len() - decimals);
    Some((whole.parse().ok()?, fraction.trim_end_matches('0').into()))
}

/// A format of the parts before the decimal point, which scales nothing.
fn whole_format(section: &Section, head: &[FormatPart]) -> NumberFormat {
    let digits_end = head.iter().rposition(is_digit_or_point);
    let mut parts = Vec::new();
    for (index, part) in head.iter().enumerate() {
        match part {
            FormatPart::Percent => parts.push(FormatPart::Literal("%".into())),
            FormatPart::ThousandsSeparator if Some(index) > digits_end => {}
            _ => parts.push(part.clone()),
        }
    }
    if digits_end.is_none() {
        parts.push(FormatPart::Digit(DigitPlaceholder::Hash));
    }
    NumberFormat::from_sections(vec![Section {
        parts,
        condition: None,
        color: None,
        metadata: section.metadata.clone(),
    }])
}

fn after_whole(tail: &[FormatPart], fraction: &str) -> String {
    let (mut text, mut digits) = (String::new(), fraction.chars());
    for part in tail {
        match part {
            FormatPart::Digit(place) => text.extend(digits.next().or(place.empty_char())),
            FormatPart::DecimalPoint => text.push('.'),
            FormatPart::Percent => text.push('%'),
            FormatPart::Skip(_) => text.push(' '),
            FormatPart::Literal(literal) | FormatPart::EscapedLiteral(literal) => text += literal,
            FormatPart::Locale(locale) => text.extend(locale.currency.as_deref()),
            _ => {}
        }
    }
    text
}
