//! JSON Lines: an object to a line, whose keys are its columns.

use std::fmt;
use std::rc::Rc;

use anyhow::{Result, bail};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::columns::{Cell, Columns};
use super::lines::{Line, Lines};
use super::options::Options;
use super::row::{KEPT_COLUMNS, Row, Visit};

pub(super) fn read(mut lines: Lines, options: &Options, visit: Visit) -> Result<()> {
    let mut names = Rc::default();
    while let Some(Line { number, text }) = lines.next()? {
        let text = text.trim();
        if text.is_empty() {
            continue;
        }
        if text.starts_with('[') || text == "{" {
            bail!("line {number}: this is JSON, not JSON Lines: write one whole object to a line");
        }
        let row = serde_json::from_str::<Object>(text)
            .map_err(|error| format!("not a JSON object: {}", without_line(&error)))
            .and_then(|object| {
                let row = Columns::find(&object.keys, options)?.row(number, &object.values);
                let cells = object.align(&mut names);
                Ok(row.with_cells(&names, cells))
            });
        visit(row.unwrap_or_else(|cause| Row::damaged(number, cause)))?;
    }
    Ok(())
}

/// The parser sees one line at a time, so it calls each of them line 1.
fn without_line(error: &serde_json::Error) -> String {
    error.to_string().replace("at line 1 column", "at column")
}

/// Unlike a map, this keeps a repeated key, and a number as it is written.
#[derive(Default)]
struct Object {
    keys: Vec<String>,
    values: Vec<Cell>,
}

impl Object {
    /// Puts the values in the order of `names`, to which it adds the keys that are new.
    fn align(self, names: &mut Rc<[String]>) -> Vec<Cell> {
        let mut cells = Vec::new();
        for (key, value) in self.keys.into_iter().zip(self.values) {
            let at = names.iter().position(|name| *name == key);
            let at = at.unwrap_or(names.len());
            if at < KEPT_COLUMNS {
                if at == names.len() {
                    *names = names.iter().cloned().chain([key]).collect();
                }
                cells.resize(cells.len().max(at + 1), Ok(String::new()));
                cells[at] = value;
            }
        }
        cells
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry::<String, &RawValue>()? {
            self.keys.push(key);
            self.values.push(cell(value.get()));
        }
        Ok(self)
    }
}

fn cell(json: &str) -> Cell {
    match json.as_bytes() {
        b"null" => Ok(String::new()),
        [b'"', ..] => serde_json::from_str(json).map_err(|_| "half of a character is missing"),
        [b'-' | b'0'..=b'9', ..] => Ok(json.into()),
        _ => Err("the value is neither a string nor a number"),
    }
}
