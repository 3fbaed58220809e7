//! Reads through a workbook before calamine does, which tells nothing of hidden rows and takes as
//! much memory as a file asks for. A small file can unpack to any size.

use std::io::{BufReader, Read, Seek};

use anyhow::{Context, Result, ensure};
use quick_xml::events::{BytesStart, Event};

use super::UNREADABLE;
use crate::files::lines::MAX_ROW;

const MAX_UNPACKED: u64 = 1 << 30;
/// For the strings and styles, which are in memory all at once.
const MAX_HELD: u64 = 512 << 20;
/// A cell is in memory whole. Escapes and markup may make it several times as long as its text.
const MAX_CELL: u64 = 16 * MAX_ROW as u64;
const MAX_DEPTH: usize = 100;

/// The memory that calamine takes for each, besides the text, with room for its lists to grow.
const PER_STRING: u64 = 64;
const PER_ELEMENT: u64 = 256;
const PER_STYLE: u64 = 1024;

const TOO_LARGE: &str = "it unpacks to more than 1 GiB: save it as CSV";

#[derive(Default)]
pub(super) struct Prescan {
    /// Whether any sheet has a hidden row.
    pub(super) hides_rows: bool,
    unpacked: u64,
    held: u64,
}

/// What calamine keeps of a part, which its root element tells.
#[derive(Clone, Copy, PartialEq)]
enum Retained {
    Strings,
    Elements,
    Nothing,
}

impl Prescan {
    /// Fails if the workbook is over a limit.
    pub(super) fn make(file: impl Read + Seek) -> Result<Self> {
        let mut archive = zip::ZipArchive::new(file).context(UNREADABLE)?;
        let mut claimed = 0_u64;
        for index in 0..archive.len() {
            let part = archive.by_index_raw(index).context(UNREADABLE)?;
            claimed = claimed.saturating_add(part.size());
        }
        ensure!(claimed <= MAX_UNPACKED, TOO_LARGE);

        let mut prescan = Self::default();
        for index in 0..archive.len() {
            let name = archive.by_index_raw(index)?.name_raw().to_ascii_lowercase();
            if name.ends_with(b".xml") || name.ends_with(b".rels") {
                prescan.read(archive.by_index(index).context(UNREADABLE)?)?;
            }
        }
        Ok(prescan)
    }

    fn read(&mut self, part: impl Read) -> Result<()> {
        let mut xml = quick_xml::Reader::from_reader(BufReader::new(part.take(MAX_CELL)));
        xml.config_mut().check_end_names = false;
        let (mut kept, mut is_sheet) = (Retained::Nothing, false);
        let (mut buffer, mut depth) = (Vec::new(), 0_usize);
        // The depth of the cell or string that is open, whose pieces share one allowance.
        let mut cell = None;
        // Each style has its own copy of a format's code and of a font's name.
        let mut longest_copied = 0;
        loop {
            buffer.clear();
            if cell.is_none() {
                xml.get_mut().get_mut().set_limit(MAX_CELL);
            }
            let start = xml.buffer_position();
            let event = xml.read_event_into(&mut buffer);
            ensure!(
                xml.get_ref().get_ref().limit() > 0,
                "a cell is longer than {MAX_ROW} bytes"
            );
            let size = xml.buffer_position() - start;
            let event = match event {
                Ok(Event::Eof) => return Ok(()),
                // Other programs add parts of their own, in UTF-16 too, which calamine never opens.
                Err(_) if !is_sheet && kept == Retained::Nothing => return Ok(()),
                event => event.context(UNREADABLE)?,
            };

            match &event {
                Event::Start(element) | Event::Empty(element) => {
                    let name = element.local_name();
                    if depth == 0 {
                        (kept, is_sheet) =
                            (Retained::of(name.as_ref()), name.as_ref() == "worksheet");
                    }
                    self.held += match (kept, name.as_ref()) {
                        (Retained::Strings, "si") => PER_STRING,
                        (Retained::Elements, "xf") => PER_STYLE + 2 * longest_copied,
                        (Retained::Elements, _) => PER_ELEMENT + size,
                        _ => 0,
                    };
                    match name.as_ref() {
                        "numFmt" | "name" => longest_copied = longest_copied.max(size),
                        "row" if is_sheet => self.hides_rows |= is_hidden(element)?,
                        _ => {}
                    }
                    if matches!(event, Event::Start(_)) {
                        depth += 1;
                        cell = cell.or(matches!(name.as_ref(), "c" | "si").then_some(depth));
                    }
                }
                Event::End(_) => {
                    cell = cell.filter(|&opened| opened < depth);
                    depth = depth.saturating_sub(1);
                }
                _ if kept != Retained::Nothing => self.held += size,
                _ => {}
            }
            // The sizes in a ZIP's directory need not be true.
            self.unpacked += size;
            ensure!(self.unpacked <= MAX_UNPACKED, TOO_LARGE);
            ensure!(
                self.held <= MAX_HELD,
                "its strings and styles need more than 512 MiB: save it as CSV"
            );
            ensure!(depth <= MAX_DEPTH, UNREADABLE);
        }
    }
}

impl Retained {
    fn of(root: &str) -> Self {
        match root {
            "sst" => Self::Strings,
            "styleSheet" | "workbook" | "Relationships" | "theme" => Self::Elements,
            _ => Self::Nothing,
        }
    }
}

fn is_hidden(row: &BytesStart) -> Result<bool> {
    let hidden = row.try_get_attribute("hidden").context(UNREADABLE)?;
    Ok(hidden.is_some_and(|hidden| matches!(&*hidden.value, "1" | "true")))
}
