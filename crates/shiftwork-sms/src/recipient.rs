//! Whose number it is. A number's identity is worked out once, where it enters the service.
//!
//! One number has up to five forms:
//!
//! | Form | With `region = "GB"` | |
//! |---|---|---|
//! | typed | `07700 900123` | What users give. [`Numbering::parse`] reads it |
//! | stored | `447700900123` | Digits: international with a region, and as typed without one |
//! | handset | `447700900123` | A key that is equal for all the stored forms of one handset |
//! | shown | `+447700900123` | What users get. Typed again, it means the same handset |
//! | wire | `7700900123` | What one gateway writes and reads. See [`Notation`] |

mod error;
mod handset;
mod plans;
mod region;
#[cfg(test)]
mod tests;
mod typed;
mod wire;

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

use error::DIGITS;
pub(crate) use error::RecipientError;
pub(crate) use region::Region;
use typed::Dialed;
pub(crate) use wire::Notation;

/// How the service reads and shows numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Numbering {
    pub(crate) region: Option<Region>,
    pub(crate) style: Style,
}

/// The setting `numbers`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Style {
    /// A number has its `+` only where it would be misread without it.
    #[default]
    Digits,
    /// Every number has its `+`.
    E164,
}

/// A checked phone number. It displays in its shown form.
#[derive(Clone, Debug)]
pub(crate) struct Recipient {
    digits: String,
    handset: String,
    has_plus: bool,
}

impl Numbering {
    /// A number that a message may be sent to.
    pub(crate) fn parse(self, typed: &str) -> Result<Recipient, RecipientError> {
        let Dialed { plus, digits } = Dialed::read(typed)?;
        let length = digits.len();
        let stored = match self.region {
            None if DIGITS.contains(&length) => Ok(digits),
            None => Err(RecipientError::Length(length)),
            Some(_) if plus => plans::international(&digits),
            Some(region) => region.resolve(&digits),
        };
        match stored {
            Ok(stored) => Ok(self.recipient(stored)),
            Err(_) if !DIGITS.contains(&length) => Err(RecipientError::Length(length)),
            Err(error) => Err(error),
        }
    }

    /// A number that a reply may have come from, which may also be a fixed line with its `+`.
    pub(crate) fn parse_any(self, typed: &str) -> Result<Recipient, RecipientError> {
        self.parse(typed)
            .or_else(|error| match Dialed::read(typed) {
                Ok(Dialed { plus: true, digits }) if plans::is_assigned(&digits) => {
                    Ok(self.recipient(digits))
                }
                _ => Err(error),
            })
    }

    /// A stored number as users get it. A name or a short code stays as it is.
    pub(crate) fn show(self, mut stored: String) -> String {
        if self.needs_plus(&stored) {
            stored.insert(0, '+');
        }
        stored
    }

    /// One of the service's own numbers, which a gateway named as a reply's destination.
    pub(crate) fn show_own(self, named: String) -> String {
        let region = self.region.filter(|_| self.style == Style::E164);
        let number = region.and_then(|region| region.own_number(&named));
        number.map_or(named, |number| format!("+{number}"))
    }

    /// The ways in which a gateway may have named one of the service's own numbers.
    pub(crate) fn own_spellings(self, typed: &str) -> Vec<String> {
        let mut spellings = vec![typed.to_owned()];
        // A `+` that was not escaped in a query arrives as a space.
        let digits = typed.trim_start_matches(['+', ' ']);
        let number = match self.region {
            Some(_) if digits != typed => Some(digits.to_owned()),
            region => region.and_then(|region| region.own_number(digits)),
        };
        if let Some((region, number)) = self.region.zip(number) {
            spellings.extend(region.national_forms(&number));
            spellings.extend([format!("+{number}"), format!("00{number}"), number]);
        }
        spellings
    }

    fn recipient(self, digits: String) -> Recipient {
        Recipient {
            handset: self.handset(&digits),
            has_plus: self.needs_plus(&digits),
            digits,
        }
    }

    fn needs_plus(self, stored: &str) -> bool {
        let Some(region) = self.region.filter(|_| plans::is_digits(stored)) else {
            return false;
        };
        let is_clear = self.style == Style::Digits
            && region.national(stored).is_some()
            && region.resolve(stored).is_ok_and(|read| read == stored);
        !is_clear && plans::any_number(stored).is_some()
    }
}

impl Recipient {
    /// For telling a number from other text, where it does not matter how it is shown.
    pub(crate) fn parse(typed: &str, region: Option<Region>) -> Result<Self, RecipientError> {
        let style = Style::Digits;
        Numbering { region, style }.parse(typed)
    }

    /// The stored form.
    pub(crate) fn as_str(&self) -> &str {
        &self.digits
    }

    /// See [`Numbering::handset`].
    pub(crate) fn handset(&self) -> &str {
        &self.handset
    }

    /// The digits behind a 1, which keeps leading zeros: a small key that no other number has.
    pub(crate) fn packed(&self) -> u64 {
        self.digits
            .bytes()
            .fold(1, |packed, digit| packed * 10 + u64::from(digit - b'0'))
    }
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plus = if self.has_plus { "+" } else { "" };
        write!(f, "{plus}{}", self.digits)
    }
}

impl Serialize for Recipient {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
