//! Recognises one handset under the forms in which its number may be stored.
//!
//! Stored numbers are never rewritten, since their digits are what goes on the wire. So one handset
//! may be stored in several ways: with and without a mobile marker, and, where there is no region,
//! with and without `00` or China's 86, which its gateways add and drop as they like.

use super::{Numbering, Recipient, plans};

impl Numbering {
    /// The key of a stored number's handset. Two numbers reach the same one if their keys are equal.
    ///
    /// Keys are stored with unanswered writes and unmatched reports, so they must not change. That
    /// of a Chinese mobile has no 86, in China or with no region. In China, a North American number
    /// has the same eleven digits, and is told apart by its `+`.
    pub(crate) fn handset(self, stored: &str) -> String {
        let number = stored.trim_start_matches('+');
        let number = number.strip_prefix("00").unwrap_or(number);
        match number.strip_prefix("86") {
            Some(mobile) if self.drops_86(mobile) => mobile.to_owned(),
            _ if self.region.is_some() && self.drops_86(number) => format!("+{number}"),
            _ => plans::with_current_marker(number).unwrap_or_else(|| number.to_owned()),
        }
    }

    /// The forms in which a message to this handset, or a reply from it, may be stored.
    pub(crate) fn spellings(self, handset: &str) -> Vec<String> {
        let number = handset.trim_start_matches('+');
        let mut numbers = Vec::from_iter(plans::with_other_marker(number));
        if self.drops_86(handset) {
            numbers.push(format!("86{number}"));
        }
        if !self.drops_86(handset) || self.region.is_none() {
            numbers.push(number.to_owned());
        }
        // With a region, a message that failed its checks is stored as it is shown.
        let prefix = if self.region.is_some() { "+" } else { "00" };
        let spell = |number: String| [format!("{prefix}{number}"), number];
        numbers.into_iter().flat_map(spell).collect()
    }

    /// The entries of the opt-out list that stop bulk messages to this handset.
    ///
    /// An opt-out must hold even if it was listed before the region was set, and so as it was typed.
    /// Digits that could also be a foreign mobile's are taken for that, except in China: there they
    /// stop both, as all its mobiles could.
    pub(crate) fn opt_out_spellings(self, handset: &str) -> Vec<String> {
        let mut spellings = self.spellings(handset);
        if let Some(region) = self.region {
            let mut typed = Vec::new();
            for number in spellings.iter().filter(|it| plans::is_digits(it)) {
                let is_clear = |it: &String| region.is_china() || plans::international(it).is_err();
                typed.extend(region.national_forms(number).filter(is_clear));
                typed.push(format!("00{number}"));
            }
            spellings.append(&mut typed);
        }
        spellings
    }

    /// Those of the [`opt_out_spellings`](Self::opt_out_spellings) that can be nobody else's.
    pub(crate) fn certain_spellings(self, handset: &str) -> Vec<String> {
        let (own, mut all) = (self.spellings(handset), self.opt_out_spellings(handset));
        all.retain(|it| own.contains(it) || !plans::is_assigned(it));
        all
    }

    fn drops_86(self, national: &str) -> bool {
        self.region.is_none_or(|region| region.is_china())
            && national.len() == 11
            && national.starts_with('1')
    }
}

impl Recipient {
    /// The entry that lists this number as opted out, and no other.
    pub(crate) fn opt_out_entry(&self) -> &str {
        match self.handset.starts_with('+') {
            true => &self.handset,
            false => &self.digits,
        }
    }
}
