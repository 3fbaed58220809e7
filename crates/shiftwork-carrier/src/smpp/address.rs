//! Gives each address the type of number that agrees with its digits, and reads that type back.

use super::pdu;
use crate::message::{Address, NumberType};
use crate::settings::{SmppSettings, is_number};

/// A type of number and its numbering plan.
type Marks = (u8, u8);

const NONE: Marks = (0, 0);
/// Digits as they are dialed, prefix included.
const DIALED: Marks = (0, 1);
const INTERNATIONAL: Marks = (1, 1);
const NATIONAL: Marks = (2, 1);
const SHORT_CODE: Marks = (3, 0);
const NAME: Marks = (5, 0);

const LONGEST_SHORT_CODE: usize = 8;

pub(crate) fn read(address: &pdu::Address) -> Address {
    let kind = match address.ton {
        1 => NumberType::International,
        2 => NumberType::National,
        _ => NumberType::Unknown,
    };
    Address::new(&address.text, kind)
}

pub(super) fn sender(from: &Address, settings: &SmppSettings) -> pdu::Address {
    let text = from.text.as_str();
    let (text, marks) = match text.strip_prefix('+') {
        _ if text.is_empty() => (text, NONE),
        _ if !is_number(text) => (text, NAME),
        Some(digits) => (digits, INTERNATIONAL),
        None if from.kind == NumberType::Unknown && text.len() <= LONGEST_SHORT_CODE => {
            (text, SHORT_CODE)
        }
        None => (text, marks(from)),
    };
    write(text, marks, settings.source_ton, settings.source_npi)
}

pub(crate) fn recipient(to: &Address, settings: &SmppSettings) -> pdu::Address {
    write(&to.text, marks(to), settings.dest_ton, settings.dest_npi)
}

fn marks(number: &Address) -> Marks {
    match number.kind {
        NumberType::International => INTERNATIONAL,
        NumberType::National => NATIONAL,
        // No country code begins with 0.
        NumberType::Unknown if number.text.starts_with("00") => DIALED,
        NumberType::Unknown if number.text.starts_with('0') => NATIONAL,
        NumberType::Unknown => INTERNATIONAL,
    }
}

fn write(text: &str, usual: Marks, ton: Option<u8>, npi: Option<u8>) -> pdu::Address {
    pdu::Address {
        ton: ton.unwrap_or(usual.0),
        npi: npi.unwrap_or(usual.1),
        text: text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::NumberType::*;
    use super::*;

    fn shown(pdu::Address { ton, npi, text }: pdu::Address) -> String {
        format!("{ton}/{npi} {text}")
    }

    #[test]
    fn the_type_agrees_with_the_digits_of_senders_and_recipients() {
        let settings = SmppSettings::default();
        for (text, kind, written) in [
            ("447700900001", Unknown, "1/1 447700900001"),
            ("07700900001", Unknown, "2/1 07700900001"),
            ("00447700900001", Unknown, "0/1 00447700900001"),
            ("13800138000", National, "2/1 13800138000"),
            ("81234567", National, "2/1 81234567"),
            ("6834002", International, "1/1 6834002"),
        ] {
            let address = Address::new(text, kind);
            assert_eq!(shown(sender(&address, &settings)), written);
            assert_eq!(shown(recipient(&address, &settings)), written);
        }
    }

    #[test]
    fn a_type_in_the_settings_wins() {
        let settings = SmppSettings {
            dest_ton: Some(0),
            ..SmppSettings::default()
        };
        let to = Address::new("13800138000", National);
        assert_eq!(shown(recipient(&to, &settings)), "0/1 13800138000");
    }

    #[test]
    fn a_stated_type_is_read_back() {
        for kind in [International, National] {
            let address = Address::new("13865550123", kind);
            assert_eq!(read(&recipient(&address, &Default::default())), address);
        }
    }
}
