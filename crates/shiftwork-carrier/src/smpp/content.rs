//! Puts a part into a short message, and takes one out.

use super::pdu::{self, ShortMessage};
use crate::settings::{Alphabet, Concatenation, LinkSettings};
use crate::text::header::{self, Header};
use crate::text::{Concat, Encoding, Part, flash_scheme, gsm, is_flash_scheme};

/// A message that holds `part` and nothing else.
pub(crate) fn write(part: &Part, link: &LinkSettings) -> ShortMessage {
    let mut message = ShortMessage {
        data_coding: match part.flash {
            true => flash_scheme(part.encoding),
            false => data_coding(part.encoding, link),
        },
        ..ShortMessage::default()
    };
    if let Some(concat) = part.concat {
        match link.smpp.concatenation {
            Concatenation::Udh => message.text.extend(header::narrow(concat)),
            Concatenation::Udh16 => message.text.extend(header::wide(concat)),
            Concatenation::Sar => message.parameters.extend([
                (pdu::SAR_REFERENCE, concat.reference.to_be_bytes().into()),
                (pdu::SAR_TOTAL, vec![concat.total]),
                (pdu::SAR_NUMBER, vec![concat.number]),
            ]),
        }
    }
    let header_len = message.text.len();
    if header_len > 0 {
        message.esm_class = pdu::HAS_HEADER;
    }
    if is_packed(part.encoding, link) {
        message.text.extend(gsm::pack(&part.bytes, header_len));
    } else {
        message.text.extend(&part.bytes);
    }
    message
}

pub(crate) fn read(message: &ShortMessage, link: &LinkSettings) -> Part {
    let data = message.user_data();
    let has_header = message.esm_class & pdu::HAS_HEADER != 0;
    let (mut header, text) = match has_header {
        true => header::strip(data),
        false => (Header::default(), data),
    };
    header.concat = header.concat.or_else(|| sar(message));
    let encoding = encoding(message.data_coding, link);
    let bytes = if is_packed(encoding, link) {
        gsm::unpack(text, data.len() - text.len())
    } else {
        text.into()
    };
    Part {
        flash: is_flash_scheme(message.data_coding),
        ..header.part(encoding, bytes)
    }
}

fn sar(message: &ShortMessage) -> Option<Concat> {
    let number = |tag| {
        let bytes = message.parameter(tag)?;
        Some(
            bytes
                .iter()
                .fold(0_u16, |number, &byte| number << 8 | u16::from(byte)),
        )
    };
    Concat::new(
        number(pdu::SAR_REFERENCE)?,
        number(pdu::SAR_TOTAL)? as u8,
        number(pdu::SAR_NUMBER)? as u8,
    )
}

fn is_packed(encoding: Encoding, link: &LinkSettings) -> bool {
    encoding == Encoding::Gsm && link.alphabet() == Alphabet::GsmPacked
}

fn data_coding(encoding: Encoding, link: &LinkSettings) -> u8 {
    match (encoding, link.smpp.data_coding) {
        (Encoding::Ucs2, _) => 8,
        (Encoding::Gsm | Encoding::Ascii | Encoding::Latin1, Some(chosen)) => chosen,
        (Encoding::Gsm, None) => 0,
        (Encoding::Ascii, None) => 1,
        (Encoding::Latin1, None) => 3,
        _ => 4,
    }
}

pub(super) fn encoding(coding: u8, link: &LinkSettings) -> Encoding {
    let own = link.alphabet().encoding();
    match coding {
        _ if coding == data_coding(own, link) => own,
        0 => Encoding::Gsm,
        1 => Encoding::Ascii,
        3 => Encoding::Latin1,
        5 => Encoding::Jis,
        6 => Encoding::Cyrillic,
        7 => Encoding::Hebrew,
        8 => Encoding::Ucs2,
        10 => Encoding::Iso2022Jp,
        13 => Encoding::ExtendedJis,
        14 => Encoding::Korean,
        scheme => Encoding::of_scheme(scheme, Encoding::Gsm),
    }
}
