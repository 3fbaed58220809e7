//! Cuts a text into parts, replacing no character and cutting none in two.

use super::{Concat, Encoding, Part, ucs2};

/// The bytes of user data in one SMS.
const USER_DATA: usize = 140;

/// The same for ASCII by CMPP's standard, where the gateway packs it into septets.
const LONG_ASCII: usize = 159;

/// A text, encoded and cut into parts. The same text and settings always give the same parts.
///
/// ```
/// use shiftwork_carrier::{Encoding, LinkSettings, Protocol};
///
/// let link = LinkSettings::new(Protocol::Smpp, "127.0.0.1:2775", "shop", "secret");
/// let split = link.split("It’s here")?;
/// assert_eq!((split.encoding(), split.forced_by()), (Encoding::Ucs2, Some('’')));
/// # Ok::<(), shiftwork_carrier::TextError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Split {
    encoding: Encoding,
    forced_by: Option<char>,
    wide_reference: bool,
    flash: bool,
    parts: Vec<Vec<u8>>,
}

/// Why a text cannot be sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TextError {
    /// There is nothing to send.
    #[error("the text is empty")]
    Empty,
    /// A part's number is one byte.
    #[error("the text needs {parts} parts, and a message can have at most 255")]
    TooLong {
        /// How many it would need.
        parts: usize,
    },
}

/// What a link leaves for text in each part.
pub(crate) struct Room {
    /// Used if it has every character of the text; otherwise UCS-2 is.
    pub(crate) preferred: Encoding,
    /// Packed septets are padded with a carriage return, so a real one could be lost.
    pub(crate) packed: bool,
    pub(crate) long_ascii: bool,
    /// Whether the parts of a long message share a reference of 16 bits, not 8.
    pub(crate) wide_reference: bool,
    pub(crate) reserved_first: usize,
    pub(crate) reserved_last: usize,
}

impl Split {
    pub(crate) fn new(text: &str, room: &Room, flash: bool) -> Result<Self, TextError> {
        if text.is_empty() {
            return Err(TextError::Empty);
        }
        let mut bytes = Vec::with_capacity(text.len());
        let forced_by = text.chars().find(|&character| {
            (room.packed && character == '\r') || !room.preferred.encode(character, &mut bytes)
        });
        let encoding = forced_by.map_or(room.preferred, |_| Encoding::Ucs2);
        if forced_by.is_some() {
            bytes = ucs2(text);
        }
        let parts = cut(bytes, encoding, room);
        if parts.len() > u8::MAX.into() {
            return Err(TextError::TooLong { parts: parts.len() });
        }
        Ok(Self {
            encoding,
            forced_by,
            wide_reference: room.wide_reference,
            flash,
            parts,
        })
    }

    /// How many parts there are, which is what a carrier bills.
    pub fn count(&self) -> u8 {
        self.parts.len() as u8
    }

    /// The encoding of every part.
    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    /// The first character that the link's alphabet lacks, which made the whole text UCS-2.
    pub fn forced_by(&self) -> Option<char> {
        self.forced_by
    }

    /// The part with this `number`. Keep `reference` the same for all parts and resends of a
    /// message, and vary it between messages to one recipient. A link with 8-bit references uses
    /// its low byte.
    ///
    /// # Panics
    ///
    /// If `number` is not in `1..=self.count()`.
    pub fn part(&self, number: u8, reference: u16) -> Part {
        let mask = if self.wide_reference { 0xFFFF } else { 0xFF };
        Part {
            encoding: self.encoding,
            bytes: self.parts[usize::from(number) - 1].clone(),
            concat: Concat::new(reference & mask, self.count(), number),
            flash: self.flash,
        }
    }

    /// Every part, in order.
    pub fn parts(&self, reference: u16) -> impl Iterator<Item = Part> {
        (1..=self.count()).map(move |number| self.part(number, reference))
    }
}

fn cut(bytes: Vec<u8>, encoding: Encoding, room: &Room) -> Vec<Vec<u8>> {
    let unit = if encoding == Encoding::Ucs2 { 2 } else { 1 };
    let capacity = |header_len: usize| match encoding {
        Encoding::Gsm => (USER_DATA - header_len) * 8 / 7,
        Encoding::Ascii if room.long_ascii => LONG_ASCII - header_len,
        _ => (USER_DATA - header_len) / unit * unit,
    };
    let (first, last) = (room.reserved_first * unit, room.reserved_last * unit);
    if first + bytes.len() + last <= capacity(0) {
        return vec![bytes];
    }

    let header_len = if room.wide_reference { 7 } else { 6 };
    let mut parts = Vec::new();
    let mut rest = &bytes[..];
    let mut free = capacity(header_len) - first;
    while rest.len() + last > free {
        // Something must be left for the last part, even if only its reserved room overflows.
        let mut end = free.min(rest.len() - unit);
        if opens_pair(encoding, rest[end - unit]) {
            end -= unit;
        }
        parts.push(rest[..end].to_vec());
        rest = &rest[end..];
        free = capacity(header_len);
    }
    parts.push(rest.to_vec());
    parts
}

/// Whether the unit that starts with `byte` is an escape or a high surrogate.
fn opens_pair(encoding: Encoding, byte: u8) -> bool {
    matches!(
        (encoding, byte),
        (Encoding::Gsm, super::gsm::ESCAPE) | (Encoding::Ucs2, 0xD8..=0xDB)
    )
}
