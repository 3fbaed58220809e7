//! Reads the values that contain no others.

use super::error::Error;
use crate::value::Value;

pub(super) struct Input<'a> {
    bytes: &'a [u8],
    pub(super) at: usize,
}

impl<'a> Input<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub(super) fn error(&self, problem: &'static str) -> Error {
        Error {
            problem,
            offset: self.at,
        }
    }

    pub(super) fn rest(&self) -> &'a [u8] {
        &self.bytes[self.at..]
    }

    /// Consumes the next byte if it is `tag`.
    pub(super) fn skip(&mut self, tag: u8) -> bool {
        let found = self.rest().first() == Some(&tag);
        self.at += usize::from(found);
        found
    }

    pub(super) fn byte(&mut self) -> Result<u8, Error> {
        Ok(self.take(1)?[0])
    }

    /// A length or an index.
    pub(super) fn count(&mut self) -> Result<usize, Error> {
        match self.next_scalar()? {
            Value::Int(count) => {
                usize::try_from(count).map_err(|_| self.error("a count is negative"))
            }
            _ => Err(self.error("a count is not an int")),
        }
    }

    pub(super) fn next_scalar(&mut self) -> Result<Value, Error> {
        let tag = self.byte()?;
        self.scalar(tag)
    }

    pub(super) fn scalar(&mut self, tag: u8) -> Result<Value, Error> {
        Ok(match tag {
            b'N' => Value::Null,
            b'T' => Value::Bool(true),
            b'F' => Value::Bool(false),
            0x80..=0xbf => Value::Int(self.compact(tag, 0x90, 0)?),
            0xc0..=0xcf => Value::Int(self.compact(tag, 0xc8, 1)?),
            0xd0..=0xd7 => Value::Int(self.compact(tag, 0xd4, 2)?),
            b'I' => Value::Int(self.i32()?),
            0xd8..=0xef => Value::Long(self.compact(tag, 0xe0, 0)?.into()),
            0xf0..=0xff => Value::Long(self.compact(tag, 0xf8, 1)?.into()),
            0x38..=0x3f => Value::Long(self.compact(tag, 0x3c, 2)?.into()),
            b'Y' => Value::Long(self.i32()?.into()),
            b'L' => Value::Long(i64::from_be_bytes(self.array()?)),
            0x5b => Value::Double(0.0),
            0x5c => Value::Double(1.0),
            0x5d => Value::Double(i8::from_be_bytes(self.array()?).into()),
            0x5e => Value::Double(i16::from_be_bytes(self.array()?).into()),
            // Java multiplies. Dividing by 1,000 would sometimes differ in the last bit.
            0x5f => Value::Double(0.001 * f64::from(self.i32()?)),
            b'D' => Value::Double(f64::from_be_bytes(self.array()?)),
            b'J' => Value::Date(i64::from_be_bytes(self.array()?)),
            b'K' => Value::Date(i64::from(self.i32()?) * 60_000),
            0x00..=0x1f | 0x30..=0x33 | b'R' | b'S' => Value::String(self.string(tag)?),
            0x20..=0x2f | 0x34..=0x37 | b'A' | b'B' => Value::Bytes(self.binary(tag)?),
            _ => return Err(self.error("a tag is unknown or out of place")),
        })
    }

    fn string(&mut self, mut tag: u8) -> Result<String, Error> {
        let mut units = Vec::new();
        loop {
            let len = match tag {
                0x00..=0x1f => tag.into(),
                0x30..=0x33 => self.compact(tag, 0x30, 1)? as usize,
                b'R' | b'S' => u16::from_be_bytes(self.array()?).into(),
                _ => return Err(self.error("a string is cut short")),
            };
            let is_whole = tag != b'R' && units.is_empty();
            let ascii = self
                .rest()
                .get(..len)
                .filter(|it| is_whole && it.is_ascii());
            if let Some(Ok(text)) = ascii.map(str::from_utf8) {
                self.at += len;
                return Ok(text.to_owned());
            }
            for _ in 0..len {
                match self.four_byte_character() {
                    Some(it) => units.extend_from_slice(it.encode_utf16(&mut [0; 2])),
                    None => units.push(self.utf16_unit()?),
                }
            }
            if tag != b'R' {
                return Ok(String::from_utf16_lossy(&units));
            }
            tag = self.byte()?;
        }
    }

    /// Some providers that are not Java write plain UTF-8, and count such a character as one.
    fn four_byte_character(&mut self) -> Option<char> {
        let bytes = self.rest().get(..4).filter(|bytes| bytes[0] >= 0xf0)?;
        let character = str::from_utf8(bytes).ok()?.chars().next()?;
        self.at += 4;
        Some(character)
    }

    /// Hessian writes each UTF-16 unit as UTF-8 would a character, surrogates included.
    fn utf16_unit(&mut self) -> Result<u16, Error> {
        let (mut unit, more) = match self.byte()? {
            lead @ 0x00..=0x7f => (u16::from(lead), 0),
            lead @ 0xc0..=0xdf => (u16::from(lead & 0x1f), 1),
            lead @ 0xe0..=0xef => (u16::from(lead & 0x0f), 2),
            _ => return Err(self.error("a string has a malformed character")),
        };
        for &byte in self.take(more)? {
            if byte & 0xc0 != 0x80 {
                return Err(self.error("a string has a malformed character"));
            }
            unit = unit << 6 | u16::from(byte & 0x3f);
        }
        Ok(unit)
    }

    fn binary(&mut self, mut tag: u8) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        loop {
            let len = match tag {
                0x20..=0x2f => (tag - 0x20).into(),
                0x34..=0x37 => self.compact(tag, 0x34, 1)? as usize,
                b'A' | b'B' => u16::from_be_bytes(self.array()?).into(),
                _ => return Err(self.error("binary data is cut short")),
            };
            bytes.extend_from_slice(self.take(len)?);
            if tag != b'A' {
                return Ok(bytes);
            }
            tag = self.byte()?;
        }
    }

    /// A number whose high part is the tag's distance from `zero`, and whose low bytes follow.
    fn compact(&mut self, tag: u8, zero: u8, bytes: usize) -> Result<i32, Error> {
        let high = i32::from(tag) - i32::from(zero);
        Ok(self
            .take(bytes)?
            .iter()
            .fold(high, |number, &byte| number << 8 | i32::from(byte)))
    }

    fn i32(&mut self) -> Result<i32, Error> {
        self.array().map(i32::from_be_bytes)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    fn take(&mut self, len: usize) -> Result<&'a [u8], Error> {
        let taken = self
            .rest()
            .get(..len)
            .ok_or_else(|| self.error("the data ends too soon"))?;
        self.at += len;
        Ok(taken)
    }
}
