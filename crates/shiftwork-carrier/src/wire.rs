//! What the frames of CMPP and SMPP have in common: a leading length, big-endian integers,
//! NUL-padded strings and one time format.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::tz::Offset;

/// Marks a command as the response to the one without this bit.
pub(crate) const RESPONSE: u32 = 0x8000_0000;

/// Gateways written in Java keep a sequence number in a signed integer.
pub(crate) const LAST_SEQUENCE: u32 = 0x7FFF_FFFF;

/// Four times the longest id or address that is legal, and little enough for a database to index.
const MAX_FIELD: usize = 256;

/// Bytes that are not what the protocol allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("a frame claims to have {0} bytes")]
    Length(usize),
    #[error("a frame ends too soon")]
    Truncated,
    #[error("command {0:#010x} is not expected here")]
    Command(u32),
}

/// The length of the frame that starts `buffered`, once that can be told.
pub(crate) fn frame_len(
    buffered: &[u8],
    legal: RangeInclusive<usize>,
) -> Result<Option<usize>, Malformed> {
    match buffered
        .first_chunk()
        .map(|len| u32::from_be_bytes(*len) as usize)
    {
        Some(len) if !legal.contains(&len) => Err(Malformed::Length(len)),
        len => Ok(len),
    }
}

/// A moment as `YYMMDDhhmmsstnnp`, on a clock that is `hours_east` of UTC.
pub(crate) fn time(moment: Timestamp, hours_east: i8) -> String {
    let local = Offset::constant(hours_east).to_datetime(moment);
    format!("{}0{:02}+", local.strftime("%y%m%d%H%M%S"), hours_east * 4)
}

/// The text in a string field: up to its first NUL, without padding spaces.
pub(crate) fn field_text(field: &[u8]) -> String {
    let field = &field[..field.len().min(MAX_FIELD)];
    let end = field
        .iter()
        .position(|&byte| byte == 0)
        .unwrap_or(field.len());
    String::from_utf8_lossy(field[..end].trim_ascii()).into_owned()
}

/// Takes fields off the front of a frame.
pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl<'a> Reader<'a> {
    /// Splits a frame into the words after its length, and its body.
    pub(crate) fn frame<const N: usize>(frame: &'a [u8]) -> Result<([u32; N], Self), Malformed> {
        let (mut header, mut body) = ([0; N], Self(frame));
        let _len = body.u32()?;
        for word in &mut header {
            *word = body.u32()?;
        }
        Ok((header, body))
    }

    pub(crate) fn bytes(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..len).ok_or(Malformed::Truncated)
    }

    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.0 = rest;
        Ok(*array)
    }

    pub(crate) fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    pub(crate) fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    pub(crate) fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    pub(crate) fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_be_bytes)
    }

    /// Bytes that follow a one-byte count.
    pub(crate) fn counted(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.u8()?;
        self.bytes(len.into())
    }

    pub(crate) fn padded(&mut self, width: usize) -> Result<String, Malformed> {
        self.bytes(width).map(field_text)
    }

    /// A string that ends at a NUL or, as some peers have it, at the end of the frame.
    pub(crate) fn terminated(&mut self) -> String {
        let len = self
            .0
            .iter()
            .position(|&byte| byte == 0)
            .map_or(self.0.len(), |nul| nul + 1);
        let (field, rest) = self.0.split_at(len);
        self.0 = rest;
        field_text(field)
    }
}

/// Appends fields to a frame. Callers have checked that each value fits its field.
#[derive(Default)]
pub(crate) struct Writer(pub(crate) Vec<u8>);

impl Writer {
    /// Starts a frame with these words after its length.
    pub(crate) fn frame(header: &[u32]) -> Self {
        let mut writer = Self(Vec::with_capacity(384));
        writer.u32(0);
        for &word in header {
            writer.u32(word);
        }
        writer
    }

    /// Fills in the length that [`frame`](Self::frame) left open.
    pub(crate) fn finish(mut self) -> Vec<u8> {
        let len = self.0.len() as u32;
        self.0[..4].copy_from_slice(&len.to_be_bytes());
        self.0
    }

    pub(crate) fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub(crate) fn u8(&mut self, value: u8) -> &mut Self {
        self.bytes(&[value])
    }

    pub(crate) fn u16(&mut self, value: u16) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub(crate) fn u32(&mut self, value: u32) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub(crate) fn u64(&mut self, value: u64) -> &mut Self {
        self.bytes(&value.to_be_bytes())
    }

    pub(crate) fn counted(&mut self, bytes: &[u8]) -> &mut Self {
        self.u8(bytes.len() as u8).bytes(bytes)
    }

    pub(crate) fn padded(&mut self, text: &str, width: usize) -> &mut Self {
        let end = self.0.len() + width;
        self.bytes(text.as_bytes()).0.resize(end, 0);
        self
    }

    pub(crate) fn terminated(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes()).u8(0)
    }
}
