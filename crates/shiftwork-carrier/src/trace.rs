//! Puts frames into words and hex for a protocol trace, with what is private left out.
//!
//! A byte is hidden until a field that may be shown has claimed it. So a frame that is malformed,
//! or of a kind that is not known here, gives away no more than its header.

#[cfg(test)]
mod tests;

use std::fmt::{Display, Write};
use std::ops::Range;

use crate::settings::{LinkSettings, Protocol};
use crate::wire::{Malformed, Reader, field_text};
use crate::{cmpp, smpp};

/// A frame on its way through a link.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// Whether it goes to the gateway.
    pub is_sent: bool,
    /// Whether it is on the second connection of a link that binds separately to receive.
    pub is_receiver: bool,
    /// All of it, passwords included.
    pub bytes: &'a [u8],
}

impl std::fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Frame").finish_non_exhaustive()
    }
}

/// What a trace shows besides the protocol's own fields. It never shows a password or a digest of one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reveal {
    /// The texts of messages.
    pub texts: bool,
    /// Whole numbers, instead of their ends.
    pub numbers: bool,
}

/// A frame as a trace has it.
#[derive(Debug)]
pub struct Description {
    /// Its name, and its fields as `name=value`, on one line.
    pub fields: String,
    /// Its bytes, with `**` for each that is hidden.
    pub hex: String,
}

/// Describes any bytes as a frame of this link.
pub fn describe(frame: &[u8], link: &LinkSettings, reveal: Reveal) -> Description {
    let mut fields = Fields {
        frame,
        rest: Reader(frame),
        reveal,
        may_hold_password: true,
        is_shown: vec![false; frame.len()],
        words: String::new(),
    };
    let read = match link.protocol {
        Protocol::Smpp => smpp::trace::read(&mut fields, link),
        Protocol::Cmpp2 | Protocol::Cmpp3 => cmpp::trace::read(&mut fields, link),
    };
    if let Err(error) = read {
        fields.say("malformed", format_args!("\"{error}\""));
    }
    if let len @ 1.. = fields.left() {
        let _ = fields.unknown("rest", len);
    }
    let mut hex = String::with_capacity(3 * frame.len());
    for (byte, is_shown) in frame.iter().zip(fields.is_shown) {
        let _ = match is_shown {
            true => write!(hex, " {byte:02x}"),
            false => write!(hex, " **"),
        };
    }
    Description {
        fields: fields.words.trim_start().into(),
        hex: hex.trim_start().into(),
    }
}

/// A number with its middle starred out, as in `861******8000`.
pub fn masked(number: &str) -> String {
    let hidden = middle(number.chars().count());
    let chars = number.chars().enumerate();
    chars
        .map(|(at, char)| if hidden.contains(&at) { '*' } else { char })
        .collect()
}

fn middle(len: usize) -> Range<usize> {
    (len / 4).min(3)..len - (len / 3).min(4)
}

/// Takes fields off the front of a frame, each by a method that says how private it is.
pub(crate) struct Fields<'a> {
    frame: &'a [u8],
    pub(crate) rest: Reader<'a>,
    reveal: Reveal,
    /// Until the frame is known to be of a kind that holds none.
    pub(crate) may_hold_password: bool,
    is_shown: Vec<bool>,
    words: String,
}

type Read<T = ()> = Result<T, Malformed>;

impl<'a> Fields<'a> {
    pub(crate) fn frame(&self) -> &'a [u8] {
        self.frame
    }

    pub(crate) fn left(&self) -> usize {
        self.rest.0.len()
    }

    /// The length of the string that comes next, with its NUL.
    pub(crate) fn terminated(&self) -> usize {
        let nul = self.rest.0.iter().position(|&byte| byte == 0);
        nul.map_or(self.left(), |at| at + 1)
    }

    /// The length and the command, with which a frame of either protocol begins.
    pub(crate) fn command(&mut self, name: fn(u32) -> Option<&'static str>) -> Read<u32> {
        let mut header = Reader(self.take(8, true)?);
        let (len, command) = (header.u32()?, header.u32()?);
        let base = command & !crate::wire::RESPONSE;
        self.words = match name(command).or(name(base)) {
            Some(base) if name(command).is_none() => format!("{base}_resp"),
            Some(name) => name.into(),
            None => format!("{command:#010x}"),
        };
        self.say("length", len);
        match len as usize == self.frame.len() {
            true => Ok(command),
            false => Err(Malformed::Length(len as usize)),
        }
    }

    pub(crate) fn integer(&mut self, name: &str, len: usize) -> Read<u64> {
        let value = big_endian(self.take(len, true)?);
        self.say(name, value);
        Ok(value)
    }

    /// An integer that the standard gives in hex.
    pub(crate) fn code(&mut self, name: &str, len: usize) -> Read<u64> {
        let value = big_endian(self.take(len, true)?);
        self.say(name, format_args!("{value:#04x}"));
        Ok(value)
    }

    /// Integers of one byte each.
    pub(crate) fn bytes<const N: usize>(&mut self, names: [&str; N]) -> Read<[u64; N]> {
        let mut values = [0; N];
        for (value, name) in values.iter_mut().zip(names) {
            *value = self.integer(name, 1)?;
        }
        Ok(values)
    }

    /// A string that is about nobody. An empty one is left out of the words.
    pub(crate) fn string(&mut self, name: &str, len: usize) -> Read {
        let text = self.padded(len, |_| 0..0)?;
        if !text.is_empty() {
            self.say(name, format_args!("{text:?}"));
        }
        Ok(())
    }

    pub(crate) fn number(&mut self, name: &str, len: usize) -> Read {
        let text = match self.reveal.numbers {
            true => self.padded(len, |_| 0..0)?,
            false => masked(&self.padded(len, middle)?),
        };
        if !text.is_empty() {
            self.say(name, format_args!("{text:?}"));
        }
        Ok(())
    }

    pub(crate) fn secret(&mut self, name: &str, len: usize) -> Read {
        self.take(len, false)?;
        self.say(name, "(removed)");
        Ok(())
    }

    /// A message's user data, which reads as `text`. A header that only joins parts is shown.
    pub(crate) fn text(&mut self, name: &str, len: usize, has_header: bool, text: &str) -> Read {
        let header = match self.rest.0 {
            [5, 0, 3, ..] if has_header && len >= 6 => 6,
            [6, 8, 4, ..] if has_header && len >= 7 => 7,
            _ => 0,
        };
        if header > 0 {
            let header = hex::encode(self.take(header, true)?);
            self.say("udh", header);
        }
        self.take(len - header, self.reveal.texts)?;
        match len - header {
            0 => {}
            _ if self.reveal.texts => self.say(name, format_args!("{text:?}")),
            len => self.say(name, format_args!("({len} bytes)")),
        }
        Ok(())
    }

    /// Bytes that may be anything.
    pub(crate) fn unknown(&mut self, name: &str, len: usize) -> Read {
        let is_blank = self.rest.0.iter().take(len).all(|&byte| byte == 0);
        let is_revealed = self.reveal.texts && self.reveal.numbers && !self.may_hold_password;
        self.take(len, is_blank || is_revealed)?;
        if !is_blank {
            self.say(name, format_args!("({len} bytes)"));
        }
        Ok(())
    }

    /// Shows a string but for its `hidden` part, and of what follows its NUL only the padding.
    fn padded(&mut self, len: usize, hidden: fn(usize) -> Range<usize>) -> Read<String> {
        let start = self.frame.len() - self.left();
        let bytes = self.take(len, false)?;
        let end = bytes.iter().position(|&byte| byte == 0).unwrap_or(len);
        let hidden = hidden(bytes[..end].trim_ascii_end().len());
        for (at, &byte) in bytes.iter().enumerate() {
            self.is_shown[start + at] = byte == 0 || (at < end && !hidden.contains(&at));
        }
        Ok(field_text(bytes))
    }

    fn take(&mut self, len: usize, is_shown: bool) -> Read<&'a [u8]> {
        let start = self.frame.len() - self.left();
        let bytes = self.rest.bytes(len)?;
        self.is_shown[start..start + len].fill(is_shown);
        Ok(bytes)
    }

    fn say(&mut self, name: &str, value: impl Display) {
        let _ = write!(self.words, " {name}={value}");
    }
}

fn big_endian(bytes: &[u8]) -> u64 {
    (bytes.iter()).fold(0, |value, &byte| value << 8 | u64::from(byte))
}
