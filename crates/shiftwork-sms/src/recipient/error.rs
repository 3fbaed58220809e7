//! What a user is told about a bad number.

use std::ops::RangeInclusive;

/// From a five-digit short code to the longest international number behind its `00`.
pub(super) const DIGITS: RangeInclusive<usize> = 5..=17;

/// Why some text is not a phone number.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RecipientError {
    #[error("the number is empty")]
    Empty,
    #[error("{0:?} does not belong in a phone number")]
    Character(char),
    #[error(
        "a spreadsheet has rounded the number and its last digits are lost: \
         format the column as text and save it again"
    )]
    Rounded,
    #[error("this is a sum, a fraction or a date, not a phone number: format the column as text")]
    Arithmetic,
    #[error("a phone number has {} to {} digits, and this has {}", DIGITS.start(), DIGITS.end(), .0)]
    Length(usize),
    #[error(
        "the number is too long or too short for a mobile in {0}; a foreign number needs its +"
    )]
    NotOfRegion(&'static str),
    #[error("the number is too long or too short for a mobile with the country code +{0}")]
    NotOfCountry(u16),
    #[error("the number does not begin with a country code")]
    NoCountry,
    #[error("the number can be read in two ways: write it with + and its country code")]
    Ambiguous,
}
