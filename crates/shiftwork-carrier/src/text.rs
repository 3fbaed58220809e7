//! The text of a message, and the parts in which it travels.

pub(crate) mod gsm;
pub(crate) mod header;
mod japanese;
mod national;
mod split;

use std::fmt;
use std::str::FromStr;

pub use national::Tables;
pub(crate) use split::Room;
pub use split::{Split, TextError};

/// How the bytes of a [`Part`] stand for text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Encoding {
    /// The GSM 03.38 default alphabet, one septet in each byte.
    Gsm,
    /// Printable ASCII, tabs and line ends.
    Ascii,
    /// ISO 8859-1.
    Latin1,
    /// UTF-16, big-endian, as handsets read UCS-2.
    Ucs2,
    /// Chinese GBK. Only received.
    Gbk,
    /// The GSM alphabet with a language's own tables. Only received.
    National(Tables),
    /// ISO 8859-5. Only received.
    Cyrillic,
    /// ISO 8859-8. Only received.
    Hebrew,
    /// Japanese JIS X 0208. Only received.
    Jis,
    /// Japanese JIS X 0212. Only received.
    ExtendedJis,
    /// ISO-2022-JP. Only received.
    Iso2022Jp,
    /// Korean KS C 5601, as EUC-KR. Only received.
    Korean,
    /// Not text, or in an encoding that is not known here. Only received.
    Binary,
}

/// One SMS: a short message, or a piece of a long one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Part {
    /// What the bytes mean.
    pub encoding: Encoding,
    /// The text, with no header.
    pub bytes: Vec<u8>,
    /// Its place in a long message.
    pub concat: Option<Concat>,
    /// Whether a handset is to show it at once, and need not store it: message class 0.
    pub flash: bool,
}

/// The place of a [`Part`] in a long message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Concat {
    /// Shared by the parts of one message.
    pub reference: u16,
    /// How many parts there are.
    pub total: u8,
    /// Which this is, from 1 to `total`.
    pub number: u8,
}

/// Decodes the parts of one message, given in order.
///
/// Bytes are joined before they are decoded, because senders do cut characters in two. Binary
/// content becomes hex, and so do bytes that are not in the encoding claimed for them. In GSM, UCS-2
/// and GBK, U+FFFD marks such bytes instead. NUL, which is padding and which databases refuse, is
/// left out.
///
/// ```
/// use shiftwork_carrier::{Encoding::Ucs2, join};
///
/// assert_eq!(join([(Ucs2, &[0xD8, 0x3D][..]), (Ucs2, &[0xDE, 0x00][..])]), "😀");
/// ```
pub fn join<'a>(parts: impl IntoIterator<Item = (Encoding, &'a [u8])>) -> String {
    let parts: Vec<_> = parts.into_iter().collect();
    let runs = parts.chunk_by(|a, b| a.0 == b.0).map(|run| {
        let bytes: Vec<u8> = run.iter().flat_map(|part| part.1).copied().collect();
        run[0].0.decode(&bytes)
    });
    runs.collect::<String>().replace('\0', "")
}

/// The data coding scheme of 3GPP 23.038, section 4, for a flash message. Only the GSM alphabet
/// and UCS-2 can have a class, so [`Split`] gives such a message no other encoding.
pub(crate) fn flash_scheme(encoding: Encoding) -> u8 {
    if encoding == Encoding::Ucs2 {
        0x18
    } else {
        0x10
    }
}

/// Whether a data coding scheme is that of a text with message class 0.
pub(crate) fn is_flash_scheme(scheme: u8) -> bool {
    matches!(scheme, 0x10 | 0x18 | 0x50 | 0x58 | 0xF0)
}

pub(crate) fn ucs2(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_be_bytes).collect()
}

/// The text, if every byte is valid in `encoding`.
fn exactly(encoding: &'static encoding_rs::Encoding, bytes: &[u8]) -> Option<String> {
    let text = encoding.decode_without_bom_handling_and_without_replacement(bytes);
    text.map(Into::into)
}

impl Encoding {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let plain = [
            Self::Gsm,
            Self::Ascii,
            Self::Latin1,
            Self::Ucs2,
            Self::Gbk,
            Self::Cyrillic,
            Self::Hebrew,
            Self::Jis,
            Self::ExtendedJis,
            Self::Iso2022Jp,
            Self::Korean,
            Self::Binary,
        ];
        let national = Tables::all().filter(|&tables| tables != Tables::default());
        plain.into_iter().chain(national.map(Self::National))
    }

    /// The encoding in a data coding scheme of 3GPP 23.038, section 4, which gateways pass on with
    /// its message class and other flags. They write its default alphabet as `default`.
    pub(crate) fn of_scheme(scheme: u8, default: Self) -> Self {
        match scheme {
            0x10..=0x13 | 0x40..=0x43 | 0x50..=0x53 | 0xC0..=0xDF | 0xF0..=0xF3 => default,
            0x18..=0x1B | 0x48..=0x4B | 0x58..=0x5B | 0xE0..=0xEF => Self::Ucs2,
            // Data, compressed text, and what is reserved.
            _ => Self::Binary,
        }
    }

    /// A name fit for storing, which [`FromStr`] reads back.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Gsm => "gsm",
            Self::Ascii => "ascii",
            Self::Latin1 => "latin1",
            Self::Ucs2 => "ucs2",
            Self::Gbk => "gbk",
            Self::National(tables) => tables.name(),
            Self::Cyrillic => "iso-8859-5",
            Self::Hebrew => "iso-8859-8",
            Self::Jis => "jis-x-0208",
            Self::ExtendedJis => "jis-x-0212",
            Self::Iso2022Jp => "iso-2022-jp",
            Self::Korean => "euc-kr",
            Self::Binary => "binary",
        }
    }

    /// Appends `character`, or returns false if this encoding cannot send it.
    fn encode(self, character: char, out: &mut Vec<u8>) -> bool {
        match (self, character) {
            (Self::Gsm, _) => return gsm::encode(character, out),
            (Self::Ascii | Self::Latin1, ' '..='~' | '\t' | '\n' | '\r')
            | (Self::Latin1, '\u{A0}'..='\u{FF}') => out.push(character as u8),
            (Self::Ucs2, _) => {
                let mut units = [0; 2];
                let units = character.encode_utf16(&mut units);
                out.extend(units.iter().flat_map(|unit| unit.to_be_bytes()));
            }
            _ => return false,
        }
        true
    }

    fn decode(self, bytes: &[u8]) -> String {
        // A message that lacks a part may well end in half a character.
        let marking_faults = |encoding: &'static encoding_rs::Encoding| {
            Some(encoding.decode_without_bom_handling(bytes).0.into_owned())
        };
        let text = match self {
            Self::Gsm => Some(gsm::decode(bytes, Tables::default())),
            Self::National(tables) => Some(gsm::decode(bytes, tables)),
            Self::Ascii if !bytes.is_ascii() => None,
            Self::Ascii | Self::Latin1 => Some(encoding_rs::mem::decode_latin1(bytes).into()),
            Self::Ucs2 => marking_faults(encoding_rs::UTF_16BE),
            Self::Gbk => marking_faults(encoding_rs::GBK),
            Self::Cyrillic => exactly(encoding_rs::ISO_8859_5, bytes),
            Self::Hebrew => exactly(encoding_rs::ISO_8859_8, bytes),
            Self::Jis => japanese::decode(japanese::X_0208, bytes),
            Self::ExtendedJis => japanese::decode(japanese::X_0212, bytes),
            Self::Iso2022Jp => exactly(encoding_rs::ISO_2022_JP, bytes),
            Self::Korean => exactly(encoding_rs::EUC_KR, bytes),
            Self::Binary => None,
        };
        text.unwrap_or_else(|| hex::encode(bytes))
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Gsm => "GSM",
            Self::Ascii => "ASCII",
            Self::Latin1 => "Latin-1",
            Self::Ucs2 => "UCS-2",
            Self::Gbk => "GBK",
            _ => self.as_str(),
        })
    }
}

impl FromStr for Encoding {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let found = Self::all().find(|known| known.as_str() == name);
        found.ok_or_else(|| format!("`{name}` is not an SMS encoding"))
    }
}

impl Part {
    /// The text of this part alone.
    pub fn text(&self) -> String {
        join([(self.encoding, &self.bytes[..])])
    }

    /// How many parts its message has, and which this is.
    pub(crate) fn place(&self) -> (u8, u8) {
        self.concat.map_or((1, 1), |it| (it.total, it.number))
    }
}

impl Concat {
    /// A place that is impossible counts as none, as GSM 03.40 asks, and so does "1 of 1".
    pub(crate) fn new(reference: u16, total: u8, number: u8) -> Option<Self> {
        (total > 1 && (1..=total).contains(&number)).then_some(Self {
            reference,
            total,
            number,
        })
    }
}
