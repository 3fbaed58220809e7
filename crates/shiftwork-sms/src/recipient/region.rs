//! Turns the ways to dial a mobile number into its international form.
//!
//! Only prefixes and lengths are taken from the numbering plans. Their lists of assigned ranges
//! would refuse each range that a carrier opens after this program was built.

use std::fmt;
use std::str::FromStr;

use phonenumber::Metadata;
use phonenumber::metadata::DATABASE;

use super::error::RecipientError;

/// The country in which numbers without a country code are dialed.
#[derive(Clone, Copy)]
pub(crate) struct Region(&'static Metadata);

impl Region {
    pub(super) fn country_code(self) -> String {
        self.0.country_code().to_string()
    }

    /// The international form of digits that were typed without a `+`.
    pub(super) fn resolve(self, digits: &str) -> Result<String, RecipientError> {
        let code = self.country_code();
        let mut readings: Vec<&str> = [Some(digits), digits.strip_prefix(&code)]
            .into_iter()
            .flatten()
            .filter(|_| !digits.starts_with("00"))
            .filter_map(|national| subscriber(self.0, national))
            .collect();
        readings.dedup();
        if readings.len() > 1 {
            let mobile = self.0.descriptors().mobile();
            readings.retain(|number| mobile.is_some_and(|mobile| mobile.is_match(number)));
            if readings.len() != 1 {
                return Err(RecipientError::Ambiguous);
            }
        }
        match readings.first() {
            Some(number) => Ok(code + number),
            None => international(
                self.abroad(digits)
                    .ok_or(RecipientError::NotOfRegion(self.0.id()))?,
            ),
        }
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

/// Checks digits that begin with a country code, and drops a trunk prefix left behind that code.
pub(super) fn international(digits: &str) -> Result<String, RecipientError> {
    // No country code is the beginning of another.
    let (code, national, plans) = (1..=3)
        .filter(|_| !digits.starts_with('0'))
        .find_map(|length| {
            let (code, national) = digits.split_at_checked(length)?;
            let code: u16 = code.parse().ok()?;
            Some((code, national, DATABASE.by_code(&code)?))
        })
        .ok_or(RecipientError::NoCountry)?;
    let number = plans.iter().find_map(|plan| subscriber(plan, national));
    number
        .map(|number| format!("{code}{number}"))
        .ok_or(RecipientError::NotOfCountry(code))
}

/// `national` without its trunk prefix, if that is as long as a mobile number of the plan.
fn subscriber<'a>(plan: &Metadata, national: &'a str) -> Option<&'a str> {
    let lengths = plan.descriptors().mobile()?.possible_length();
    let fits = |number: &&str| {
        lengths
            .iter()
            .any(|&length| usize::from(length) == number.len())
    };
    let Some(trunk) = plan
        .national_prefix()
        .filter(|trunk| national.starts_with(trunk))
    else {
        return Some(national).filter(fits);
    };
    // Other trunk prefixes than 0, such as Russia's 8, may also be a number's own first digit.
    let whole = Some(national).filter(|_| trunk != "0");
    Some(&national[trunk.len()..])
        .filter(fits)
        .or(whole.filter(fits))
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

impl fmt::Debug for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.id())
    }
}
