//! The GSM 03.38 default alphabet and its extension table.

use super::national::{self, Tables};

pub(super) const ESCAPE: u8 = 0x1B;

/// The place of the escape holds a space, which is how a stray one is shown.
#[rustfmt::skip]
const BASIC: [char; 128] = [
    '@', '£', '$', '¥', 'è', 'é', 'ù', 'ì', 'ò', 'Ç', '\n', 'Ø', 'ø', '\r', 'Å', 'å',
    'Δ', '_', 'Φ', 'Γ', 'Λ', 'Ω', 'Π', 'Ψ', 'Σ', 'Θ', 'Ξ', ' ', 'Æ', 'æ', 'ß', 'É',
    ' ', '!', '"', '#', '¤', '%', '&', '\'', '(', ')', '*', '+', ',', '-', '.', '/',
    '0', '1', '2', '3', '4', '5', '6', '7', '8', '9', ':', ';', '<', '=', '>', '?',
    '¡', 'A', 'B', 'C', 'D', 'E', 'F', 'G', 'H', 'I', 'J', 'K', 'L', 'M', 'N', 'O',
    'P', 'Q', 'R', 'S', 'T', 'U', 'V', 'W', 'X', 'Y', 'Z', 'Ä', 'Ö', 'Ñ', 'Ü', '§',
    '¿', 'a', 'b', 'c', 'd', 'e', 'f', 'g', 'h', 'i', 'j', 'k', 'l', 'm', 'n', 'o',
    'p', 'q', 'r', 's', 't', 'u', 'v', 'w', 'x', 'y', 'z', 'ä', 'ö', 'ñ', 'ü', 'à',
];

#[rustfmt::skip]
pub(super) const ESCAPED: [(u8, char); 10] = [
    (0x0A, '\u{C}'), (0x14, '^'), (0x28, '{'), (0x29, '}'), (0x2F, '\\'),
    (0x3C, '['), (0x3D, '~'), (0x3E, ']'), (0x40, '|'), (0x65, '€'),
];

/// Appends the one or two septets of `character`, or returns false if it has none.
pub(super) fn encode(character: char, out: &mut Vec<u8>) -> bool {
    if BASIC.get(character as usize) == Some(&character) {
        out.push(character as u8);
    } else if let Some(septet) = BASIC.iter().position(|&known| known == character) {
        out.push(septet as u8);
    } else if let Some(&(septet, _)) = ESCAPED.iter().find(|known| known.1 == character) {
        out.extend([ESCAPE, septet]);
    } else {
        return false;
    }
    true
}

pub(super) fn decode(septets: &[u8], tables: Tables) -> String {
    let basic = |septet: u8| {
        (tables.plain(septet))
            .or_else(|| BASIC.get(usize::from(septet)).copied())
            .unwrap_or(char::REPLACEMENT_CHARACTER)
    };
    let mut septets = septets.iter().copied();
    let mut text = String::new();
    while let Some(septet) = septets.next() {
        let escaped = if septet == ESCAPE {
            septets.next()
        } else {
            None
        };
        text.push(match escaped {
            // The standard shows an escape that it does not define as the plain character.
            Some(next) => (tables.escaped(next))
                .or_else(|| national::find(&ESCAPED, next))
                .unwrap_or_else(|| basic(next)),
            None => basic(septet),
        });
    }
    text
}

/// Packs eight septets into seven bytes, to follow a header of `header_len` bytes.
pub(crate) fn pack(septets: &[u8], header_len: usize) -> Vec<u8> {
    let (mut pending, mut bits) = (0_u16, fill_bits(header_len));
    let mut packed = Vec::new();
    for &septet in septets {
        pending |= u16::from(septet) << bits;
        bits += 7;
        if bits >= 8 {
            packed.push(pending as u8);
            (pending, bits) = (pending >> 8, bits - 8);
        }
    }
    match bits {
        0 => {}
        // Seven spare zeros would read as `@`.
        1 => packed.push(pending as u8 | b'\r' << 1),
        _ => packed.push(pending as u8),
    }
    packed
}

/// Undoes [`pack`].
pub(crate) fn unpack(packed: &[u8], header_len: usize) -> Vec<u8> {
    let fill = fill_bits(header_len);
    let bits = (packed.len() * 8).saturating_sub(fill);
    let septet_at = |bit: usize| {
        let pair = [
            packed[bit / 8],
            packed.get(bit / 8 + 1).copied().unwrap_or(0),
        ];
        (u16::from_le_bytes(pair) >> (bit % 8)) as u8 & 0x7F
    };
    let mut septets: Vec<u8> = (0..bits / 7).map(|n| septet_at(fill + n * 7)).collect();
    if bits.is_multiple_of(7) {
        septets.pop_if(|last| *last == b'\r');
    }
    septets
}

/// Text starts on a septet boundary, counted from the start of the header.
fn fill_bits(header_len: usize) -> usize {
    (header_len * 8).next_multiple_of(7) - header_len * 8
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packing_gives_the_known_bytes() {
        assert_eq!(hex::encode(pack(b"hellohello", 0)), "e8329bfd4697d9ec37");
        assert_eq!(hex::encode(pack(b"1234567", 0)), "31d98c56b3dd1a");
        assert_eq!(hex::encode(pack(b"Hi", 6)), "9069");
    }

    #[test]
    fn packing_is_undone_at_every_length_and_offset() {
        for header_len in [0, 6, 7] {
            for len in 1..=160_u8 {
                let septets: Vec<u8> = (0..len).map(|n| (n % 8) * 18).collect();
                assert_eq!(unpack(&pack(&septets, header_len), header_len), septets);
            }
        }
    }

    #[test]
    fn stray_escapes_and_high_bytes_still_decode() {
        assert_eq!(
            decode(&[0x1B, b'A', 0x80, 0x1B], Tables::default()),
            "A\u{FFFD} "
        );
    }
}
