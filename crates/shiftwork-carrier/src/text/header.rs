//! The user data header of GSM 03.40, by which a handset joins the parts of a long message.

use super::Concat;

const NARROW_REFERENCE: u8 = 0x00;
const WIDE_REFERENCE: u8 = 0x08;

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
pub(crate) fn strip(content: &[u8]) -> (Option<Concat>, &[u8]) {
    let Some((mut elements, text)) = counted(content) else {
        return (None, content);
    };
    let mut concat = None;
    while let [kind, rest @ ..] = elements
        && let Some((value, rest)) = counted(rest)
    {
        match (*kind, value) {
            (NARROW_REFERENCE, &[reference, total, number]) => {
                concat = Concat::new(reference.into(), total, number);
            }
            (WIDE_REFERENCE, &[high, low, total, number]) => {
                concat = Concat::new(u16::from_be_bytes([high, low]), total, number);
            }
            _ => {}
        }
        elements = rest;
    }
    (concat, text)
}

/// Splits off a value that starts with its own length.
fn counted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&len, rest) = bytes.split_first()?;
    rest.split_at_checked(len.into())
}

#[cfg(test)]
mod tests {
    use super::*;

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
