//! Turns the ways to dial a number from inside one country into its international form.

use std::fmt;
use std::str::FromStr;

use phonenumber::Metadata;
use phonenumber::metadata::DATABASE;

use super::error::RecipientError;
use super::plans::{self, SHORTEST_FIXED_LINE};

/// The country in which numbers without a country code are dialed.
#[derive(Clone, Copy)]
pub(crate) struct Region(&'static Metadata);

impl Region {
    pub(crate) fn country_code(self) -> String {
        self.0.country_code().to_string()
    }

    pub(super) fn is_china(self) -> bool {
        self.0.country_code() == 86
    }

    /// What follows the country code of an international number, if that code is the region's.
    pub(super) fn national(self, number: &str) -> Option<&str> {
        number.strip_prefix(&self.country_code())
    }

    /// One of the region's numbers without its country code: bare, and behind the trunk prefix.
    pub(super) fn national_forms(self, number: &str) -> impl Iterator<Item = String> {
        let prefixes = [Some(""), self.0.national_prefix()].into_iter().flatten();
        prefixes.filter_map(move |prefix| Some(format!("{prefix}{}", self.national(number)?)))
    }

    /// The international form of digits that were typed without a `+`.
    pub(super) fn resolve(self, digits: &str) -> Result<String, RecipientError> {
        let abroad = || match self.abroad(digits) {
            Some(number) => plans::international(number),
            None => Err(RecipientError::NotOfRegion(self.0.id())),
        };
        let Some(home) = self.by_length(digits)? else {
            return abroad().or_else(|error| self.by_rule(digits).ok_or(error));
        };
        // With `011` or `810` before it, a short foreign number is as long as a national one.
        let may_be_abroad = digits.starts_with('0') || digits.starts_with("810");
        let abroad = may_be_abroad.then(abroad).and_then(Result::ok);
        let abroad = abroad.filter(|_| !plans::is_assigned_mobile(&home));
        Ok(abroad.unwrap_or(home))
    }

    /// The region's number that the digits are as long as, with or without its country code.
    fn by_length(self, digits: &str) -> Result<Option<String>, RecipientError> {
        let code = self.country_code();
        let mut readings: Vec<&str> = [Some(digits), digits.strip_prefix(&code)]
            .into_iter()
            .flatten()
            .filter(|_| !digits.starts_with("00"))
            .filter_map(|national| plans::subscriber(self.0, national))
            .collect();
        readings.dedup();
        if readings.len() > 1 {
            // Keep those that begin like a mobile and then, if both do, those that end like one.
            let mobile = self.0.descriptors().mobile();
            readings.retain(|number| mobile.is_some_and(|mobile| mobile.is_match(number)));
            if readings.len() > 1 {
                readings.retain(|number| plans::is_assigned_mobile(&format!("{code}{number}")));
            }
            if readings.len() != 1 {
                return Err(RecipientError::Ambiguous);
            }
        }
        Ok(readings.first().map(|number| code + number))
    }

    /// The region's number that is left without a carrier's code, a marker or the like.
    fn by_rule(self, digits: &str) -> Option<String> {
        let after_code = self.national(digits);
        let mut readings = [Some(digits), after_code].into_iter().flatten();
        let number = readings.find_map(|national| plans::by_parsing_rule(self.0, national));
        let number = number.map(|number| self.country_code() + &number);
        number.or_else(|| after_code.and(plans::without_old_marker(digits)))
    }

    /// The international form of a number that messages are sent from, if it has one.
    ///
    /// Short codes and carriers' service numbers have none, though they may be as long as a mobile.
    pub(super) fn own_number(self, digits: &str) -> Option<String> {
        if !plans::is_digits(digits) {
            return None;
        }
        let is_long = digits.len() >= SHORTEST_FIXED_LINE;
        let has_prefix = is_long && digits.starts_with('0');
        let mobile = self.resolve(digits).ok();
        let mobile = mobile.filter(|number| has_prefix || plans::is_assigned_mobile(number));
        mobile.or_else(|| {
            let trunk = self.0.national_prefix().filter(|_| has_prefix);
            let national = trunk.and_then(|trunk| digits.strip_prefix(trunk));
            let number = match (self.abroad(digits), national) {
                (Some(number), _) => number.to_owned(),
                (None, Some(national)) => self.country_code() + national,
                (None, None) => digits.to_owned(),
            };
            (is_long && (plans::is_plausible(&number) || plans::is_assigned(&number)))
                .then_some(number)
        })
    }

    /// Whether a gateway's prefix looks like the start of a number as it is dialed in the region.
    /// Prefixes are matched against international numbers, so it would then miss what it is for.
    pub(crate) fn lacks_country_code(self, prefix: &str) -> bool {
        let code = self.country_code();
        if code.starts_with(prefix) || prefix.starts_with(&code) || plans::is_country_code(prefix) {
            return false;
        }
        // The plans give patterns and not ranges, so the prefix is completed in a few ways.
        let begins_mobile = |filler: char| {
            let mut number = format!("{code}{prefix}");
            (number.len()..15).any(|_| {
                number.push(filler);
                plans::is_assigned_mobile(&number)
            })
        };
        !plans::may_begin_number(prefix) || ('0'..='9').any(begins_mobile)
    }

    /// What follows the prefix for a call abroad: the region's own, or else `00`.
    fn abroad(self, digits: &str) -> Option<&str> {
        let own = self
            .0
            .international_prefix()
            .and_then(|prefix| prefix.find(digits));
        match own {
            Some(prefix) if prefix.start() == 0 => Some(&digits[prefix.end()..]),
            _ => digits.strip_prefix("00"),
        }
    }
}

impl FromStr for Region {
    type Err = String;

    fn from_str(id: &str) -> Result<Self, String> {
        let plan = (id.len() == 2)
            .then(|| DATABASE.by_id(&id.to_ascii_uppercase()))
            .flatten();
        plan.map(Self)
            .ok_or_else(|| format!("{id:?} is not a country's two letters, like CN or GB"))
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.id())
    }
}

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.id())
    }
}
