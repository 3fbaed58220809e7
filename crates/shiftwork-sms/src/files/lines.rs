//! The numbered lines of a text file, whatever its encoding and line ends.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;

/// The most bytes in a line, or in a row of several.
pub(super) const MAX_ROW: usize = 1 << 20;

pub(super) struct Line {
    pub(super) number: u32,
    /// Without its line end.
    pub(super) text: String,
}

pub(super) struct Lines {
    decoded: Box<dyn BufRead>,
    encoding: &'static Encoding,
    ahead: VecDeque<Line>,
    read: u32,
}

impl Lines {
    pub(super) fn new(bytes: impl Read + 'static, encoding: Option<&'static Encoding>) -> Self {
        let encoding = encoding.unwrap_or(UTF_8);
        let decoder = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding))
            .bom_override(true)
            .build(bytes);
        let decoded = Box::new(BufReader::new(decoder));
        Self {
            decoded,
            encoding,
            ahead: VecDeque::new(),
            read: 0,
        }
    }

    pub(super) fn next(&mut self) -> Result<Option<Line>> {
        match self.ahead.pop_front() {
            Some(line) => Ok(Some(line)),
            None => self.read_line(),
        }
    }

    /// The next `count` lines, which stay to be taken.
    pub(super) fn look_ahead(&mut self, count: usize) -> Result<&[Line]> {
        while self.ahead.len() < count
            && let Some(line) = self.read_line()?
        {
            self.ahead.push_back(line);
        }
        Ok(self.ahead.make_contiguous())
    }

    fn read_line(&mut self) -> Result<Option<Line>> {
        if self.decoded.fill_buf()?.is_empty() {
            return Ok(None);
        }
        let number = self.read.saturating_add(1);
        self.read = number;
        let mut bytes = Vec::new();
        let ends_with_return = loop {
            let buffer = self.decoded.fill_buf()?;
            let length = buffer
                .iter()
                .take_while(|byte| !matches!(byte, b'\r' | b'\n'))
                .count();
            let end = buffer.get(length).copied();
            bytes.extend_from_slice(&buffer[..length]);
            self.decoded.consume(length + usize::from(end.is_some()));
            if bytes.len() > MAX_ROW {
                bail!("line {number} is longer than {MAX_ROW} bytes");
            }
            if end.is_some() || length == 0 {
                break end == Some(b'\r');
            }
        };
        if ends_with_return && self.decoded.fill_buf()?.starts_with(b"\n") {
            self.decoded.consume(1);
        }

        // The decoder leaves U+FFFD for what it cannot read. The other lines are in doubt then,
        // though they may happen to decode.
        let text = String::from_utf8(bytes)?;
        if text.contains('\u{FFFD}') || (number == 1 && text.contains('\0')) {
            bail!(
                "line {number} is not {} text: name the file's encoding with --encoding, such as \
                 gbk, big5, windows-1252 or utf-16le, or save it as UTF-8",
                self.encoding.name()
            );
        }
        Ok(Some(Line { number, text }))
    }
}
