//! The user data header of GSM 03.40, which gives a part's place in a long message and the language
//! of its alphabet.

use super::gsm::ESCAPE;
use super::{Concat, Encoding, Part, Tables};

const NARROW_REFERENCE: u8 = 0x00;
const WIDE_REFERENCE: u8 = 0x08;
const SINGLE_SHIFT: u8 = 0x24;
const LOCKING_SHIFT: u8 = 0x25;

/// What a header says. The default is that of a part with none.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Header {
    pub(crate) concat: Option<Concat>,
    /// The languages of the national tables, by their numbers. 0 is none.
    locking_shift: u8,
    single_shift: u8,
    /// Whether its elements fill it exactly. Text that is taken for a header hardly ever does.
    pub(crate) is_well_formed: bool,
}

impl Header {
    /// The part that has this header before `bytes`, which are said to be in `encoding`.
    pub(crate) fn part(self, encoding: Encoding, bytes: Vec<u8>) -> Part {
        let (locking, single) = (self.locking_shift, self.single_shift);
        let needs_tables = locking != 0 || bytes.contains(&ESCAPE);
        let encoding = match (encoding, Tables::new(locking, single)) {
            _ if (locking, single) == (0, 0) => encoding,
            (Encoding::Gsm, Some(tables)) => Encoding::National(tables),
            // The tables are not known, or the gateway has recoded the text, perhaps without them.
            (Encoding::Gsm | Encoding::Ascii | Encoding::Latin1, _) if needs_tables => {
                Encoding::Binary
            }
            _ => encoding,
        };
        Part {
            encoding,
            bytes,
            concat: self.concat,
            flash: false,
        }
    }
}

/// The header of 6 bytes, with an 8-bit reference.
pub(crate) fn narrow(concat: Concat) -> [u8; 6] {
    [
        5,
        NARROW_REFERENCE,
        3,
        concat.reference as u8,
        concat.total,
        concat.number,
    ]
}

/// The header of 7 bytes, with a 16-bit reference.
pub(crate) fn wide(concat: Concat) -> [u8; 7] {
    let [high, low] = concat.reference.to_be_bytes();
    [6, WIDE_REFERENCE, 4, high, low, concat.total, concat.number]
}

/// Takes the header off `content`. If none fits there, all of it is kept as text.
pub(crate) fn strip(content: &[u8]) -> (Header, &[u8]) {
    let mut header = Header::default();
    let Some((mut elements, text)) = counted(content) else {
        return (header, content);
    };
    while let [kind, rest @ ..] = elements
        && let Some((value, rest)) = counted(rest)
    {
        match (*kind, value) {
            (NARROW_REFERENCE, &[reference, total, number]) => {
                header.concat = Concat::new(reference.into(), total, number);
            }
            (WIDE_REFERENCE, &[high, low, total, number]) => {
                header.concat = Concat::new(u16::from_be_bytes([high, low]), total, number);
            }
            (SINGLE_SHIFT, &[language]) => header.single_shift = language,
            (LOCKING_SHIFT, &[language]) => header.locking_shift = language,
            _ => {}
        }
        elements = rest;
    }
    header.is_well_formed = elements.is_empty();
    (header, text)
}

/// Splits off a value that starts with its own length.
fn counted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&len, rest) = bytes.split_first()?;
    rest.split_at_checked(len.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn strip(content: &[u8]) -> (Option<Concat>, &[u8]) {
        let (header, text) = super::strip(content);
        (header.concat, text)
    }

    #[test]
    fn the_place_is_found_among_other_elements() {
        let content = [12, 5, 4, 0, 1, 0, 2, 8, 4, 0x12, 0x34, 3, 2, b'x'];
        assert_eq!(strip(&content), (Concat::new(0x1234, 3, 2), &b"x"[..]));
    }

    #[test]
    fn an_impossible_place_is_ignored() {
        assert_eq!(strip(&[5, 0, 3, 9, 2, 3, b'x']), (None, &b"x"[..]));
        assert_eq!(strip(&[5, 0, 3, 9, 2, 0, b'x']), (None, &b"x"[..]));
    }

    #[test]
    fn content_that_is_no_header_is_kept_whole() {
        assert_eq!(strip(b"STOP"), (None, &b"STOP"[..]));
    }
}
