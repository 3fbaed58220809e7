//! Numbers as one gateway writes and reads them.

use shiftwork_carrier::{Address, LinkSettings, NumberType, Protocol};

use super::Numbering;
use super::plans::{self, SHORTEST_FIXED_LINE};
use super::region::Region;
use super::typed::Dialed;

/// How one gateway writes numbers.
#[derive(Clone, Copy)]
pub(crate) struct Notation<'a> {
    pub(crate) numbering: Numbering,
    pub(crate) link: &'a LinkSettings,
    /// Whether the region's own numbers are written without their country code.
    pub(crate) is_national: bool,
}

impl Notation<'_> {
    /// A stored number, as a submission's recipient.
    pub(crate) fn recipient(self, stored: &str) -> Address {
        let Some(region) = self.numbering.region else {
            return stored.into();
        };
        match region.national(stored) {
            // One that begins with 0 was stored before the region was set.
            _ if stored.starts_with('0') => stored.into(),
            _ if !self.is_national => Address::new(stored, NumberType::International),
            Some(national) if region.resolve(national).is_ok_and(|read| read == stored) => {
                Address::new(national, NumberType::National)
            }
            // Without `00`, it could be taken for somebody else's number.
            _ => Address::new(format!("00{stored}"), NumberType::Unknown),
        }
    }

    /// A submission's sender: the message's own, or else the gateway's.
    ///
    /// It stays as it was typed where the protocol has no types, or the settings give one.
    pub(crate) fn sender(self, own: Option<&str>) -> Address {
        let typed = own.unwrap_or(&self.link.sender);
        let needs_type = self.is_smpp() && self.link.smpp.source_ton.is_none();
        let region = self.numbering.region;
        let Some(region) = region.filter(|_| needs_type && plans::is_digits(typed)) else {
            return typed.into();
        };
        match region.own_number(typed) {
            Some(number) => match region.national(&number) {
                Some(national) if self.is_national && number != typed => {
                    Address::new(national, NumberType::National)
                }
                _ => Address::new(number, NumberType::International),
            },
            None if typed.len() < SHORTEST_FIXED_LINE || typed.starts_with('0') => typed.into(),
            None => Address::new(typed, NumberType::National),
        }
    }

    /// The key of the handset that a report names.
    pub(crate) fn handset(self, address: &Address) -> String {
        self.numbering.handset(&self.read(address))
    }

    /// The stored form of the handset in a report or a reply. It may be a name or a short code.
    pub(crate) fn read(self, address: &Address) -> String {
        let Ok(Dialed { plus, digits }) = Dialed::read(&address.text) else {
            return address.text.trim_start_matches('+').to_owned();
        };
        let number = match self.numbering.region {
            None => return digits,
            // If it is nobody's number, its `+` keeps it from being taken for a national one.
            Some(_) if plus && !digits.starts_with('0') => {
                plans::any_number(&digits).unwrap_or_else(|| format!("+{digits}"))
            }
            Some(region) => self.choose(region, &digits, address.kind).unwrap_or(digits),
        };
        plans::with_current_marker(&number).unwrap_or(number)
    }

    /// Digits may fit both as an international number and as one that is dialed in the region.
    ///
    /// Their stated type decides, and failing that the gateway's habit. Unless the two agree, that
    /// reading still gives way if only the other is in a range that is assigned to mobiles.
    fn choose(self, region: Region, digits: &str, stated: NumberType) -> Option<String> {
        // `recipient` writes 00, even where the region's own prefix for abroad is longer.
        if let Some(number) = digits.strip_prefix("00").and_then(plans::any_number) {
            return Some(number);
        }
        let (is_national, is_sure) = match stated {
            // CMPP names a mobile with or without its country code, whichever way it was given.
            _ if !self.is_smpp() => (true, true),
            NumberType::National => (true, true),
            NumberType::International if !self.is_national => (false, true),
            // A gateway that wants national numbers marked as international marks its own so too.
            NumberType::International => (self.link.smpp.dest_ton == Some(1), false),
            NumberType::Unknown => (self.is_national, false),
        };
        let read = |as_national| match as_national {
            true => region.resolve(digits).ok(),
            false => plans::any_number(digits),
        };
        let Some(likely) = read(is_national) else {
            return read(!is_national);
        };
        let other = if is_sure { None } else { read(!is_national) };
        let is_better = |other: &String| {
            *other != likely
                && !plans::is_assigned_mobile(&likely)
                && plans::is_assigned_mobile(other)
        };
        other.filter(is_better).or(Some(likely))
    }

    fn is_smpp(self) -> bool {
        self.link.protocol == Protocol::Smpp
    }
}
