//! Writes a stream of values that share their classes and types, each in its shortest form.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::error::{Error, MAX_DEPTH, TOO_DEEP};
use crate::value::{List, Map, Object, Value};

/// The most units or bytes in one chunk of a string or of binary data.
const CHUNK: usize = 0x8000;

pub(crate) struct Encoder<'a> {
    out: Vec<u8>,
    types: HashMap<&'a str, usize>,
    /// By the class's name followed by its fields' names.
    classes: HashMap<Vec<&'a str>, usize>,
    /// How many lists, maps and objects have begun.
    containers: usize,
    /// The containers around the present value, outermost first.
    path: Vec<usize>,
}

/// The tags that announce a length of a string, or of binary data.
struct Lengths {
    in_tag: (u8, usize),
    one_byte: u8,
    last_chunk: u8,
    chunk: u8,
}

const STRING: Lengths = Lengths {
    in_tag: (0x00, 31),
    one_byte: 0x30,
    last_chunk: b'S',
    chunk: b'R',
};
const BINARY: Lengths = Lengths {
    in_tag: (0x20, 15),
    one_byte: 0x34,
    last_chunk: b'B',
    chunk: b'A',
};

/// The short forms of a number: its range, the tag for zero, and how many bytes follow the tag.
type Forms = [(RangeInclusive<i64>, u8, usize); 3];

const INT: Forms = [
    (-16..=47, 0x90, 0),
    (-2048..=2047, 0xc8, 1),
    (-262_144..=262_143, 0xd4, 2),
];
const LONG: Forms = [
    (-8..=15, 0xe0, 0),
    (-2048..=2047, 0xf8, 1),
    (-262_144..=262_143, 0x3c, 2),
];

impl<'a> Encoder<'a> {
    pub(crate) fn after(out: Vec<u8>) -> Self {
        Self {
            out,
            types: HashMap::new(),
            classes: HashMap::new(),
            containers: 0,
            path: Vec::new(),
        }
    }

    pub(crate) fn finish(self) -> Vec<u8> {
        self.out
    }

    pub(crate) fn value(&mut self, value: &'a Value) -> Result<(), Error> {
        match value {
            Value::Null => self.out.push(b'N'),
            Value::Bool(value) => self.out.push(if *value { b'T' } else { b'F' }),
            Value::Int(value) => self.int(*value),
            Value::Long(value) => self.long(*value),
            Value::Double(value) => self.double(*value),
            Value::Date(millis) => self.date(*millis),
            Value::String(text) => self.string(text),
            Value::Bytes(bytes) => self.binary(bytes),
            Value::List(list) => self.list(list)?,
            Value::Map(map) => self.map(map)?,
            Value::Object(object) => self.object(object)?,
            Value::Cycle(levels) => self.cycle(*levels)?,
        }
        Ok(())
    }

    pub(crate) fn string(&mut self, text: &str) {
        if text.is_ascii() {
            return self.chunked(&STRING, text.as_bytes());
        }
        let units: Vec<u16> = text.encode_utf16().collect();
        let mut rest = &units[..];
        while !rest.is_empty() {
            let mut len = rest.len().min(CHUNK);
            // Java's writer never ends a chunk inside a surrogate pair, so readers may rely on that.
            len -= usize::from(matches!(rest[len - 1], 0xd800..=0xdbff));
            self.length(&STRING, len, len == rest.len());
            rest[..len].iter().for_each(|&unit| self.utf16_unit(unit));
            rest = &rest[len..];
        }
    }

    /// A list of strings or of values, as the array that a generic call takes.
    pub(crate) fn array<T>(
        &mut self,
        type_name: Option<&'a str>,
        items: &'a [T],
        write: impl Fn(&mut Self, &'a T) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let is_short = items.len() <= 7;
        self.out.push(match (type_name, is_short) {
            (Some(_), true) => 0x70 + items.len() as u8,
            (None, true) => 0x78 + items.len() as u8,
            (Some(_), false) => b'V',
            (None, false) => b'X',
        });
        self.type_name(type_name);
        if !is_short {
            self.count(items.len());
        }
        self.inside(|encoder| items.iter().try_for_each(|item| write(encoder, item)))
    }

    /// A plain map of strings to strings.
    pub(crate) fn strings<'s>(&mut self, entries: impl Iterator<Item = (&'s str, &'s str)>) {
        self.containers += 1;
        self.out.push(b'H');
        for (key, value) in entries {
            self.string(key);
            self.string(value);
        }
        self.out.push(b'Z');
    }

    fn list(&mut self, list: &'a List) -> Result<(), Error> {
        self.array(list.type_name(), list, Self::value)
    }

    fn map(&mut self, map: &'a Map) -> Result<(), Error> {
        self.out.push(if map.type_name().is_some() {
            b'M'
        } else {
            b'H'
        });
        self.type_name(map.type_name());
        let mut values = map.iter().flat_map(|(key, value)| [key, value]);
        self.inside(|encoder| values.try_for_each(|value| encoder.value(value)))?;
        self.out.push(b'Z');
        Ok(())
    }

    fn object(&mut self, object: &'a Object) -> Result<(), Error> {
        let names = || object.fields().map(|(name, _)| name);
        let next = self.classes.len();
        let class = [object.class()].into_iter().chain(names()).collect();
        let index = *self.classes.entry(class).or_insert(next);
        if index == next {
            self.out.push(b'C');
            self.string(object.class());
            self.count(names().len());
            names().for_each(|name| self.string(name));
        }
        if index < 16 {
            self.out.push(0x60 + index as u8);
        } else {
            self.out.push(b'O');
            self.count(index);
        }
        self.inside(|encoder| {
            object
                .fields()
                .try_for_each(|(_, value)| encoder.value(value))
        })
    }

    fn inside(&mut self, write: impl FnOnce(&mut Self) -> Result<(), Error>) -> Result<(), Error> {
        if self.path.len() == MAX_DEPTH {
            return Err(self.error(TOO_DEEP));
        }
        self.path.push(self.containers);
        self.containers += 1;
        write(self)?;
        self.path.pop();
        Ok(())
    }

    fn cycle(&mut self, levels: usize) -> Result<(), Error> {
        let index = self.path.iter().rev().nth(levels).copied();
        let index = index.ok_or_else(|| self.error("a cycle leads out of the value"))?;
        self.out.push(b'Q');
        self.count(index);
        Ok(())
    }

    fn type_name(&mut self, name: Option<&'a str>) {
        let Some(name) = name else { return };
        let next = self.types.len();
        match *self.types.entry(name).or_insert(next) {
            index if index == next => self.string(name),
            index => self.count(index),
        }
    }

    /// More than `i32::MAX` of anything would not fit in a frame, nor in a Java array.
    fn count(&mut self, count: usize) {
        self.int(count.try_into().unwrap_or(i32::MAX));
    }

    fn int(&mut self, value: i32) {
        if !self.compact(value.into(), &INT) {
            self.tagged(b'I', &value.to_be_bytes());
        }
    }

    fn long(&mut self, value: i64) {
        if !self.compact(value, &LONG) {
            match i32::try_from(value) {
                Ok(value) => self.tagged(b'Y', &value.to_be_bytes()),
                Err(_) => self.tagged(b'L', &value.to_be_bytes()),
            }
        }
    }

    fn compact(&mut self, value: i64, forms: &Forms) -> bool {
        let Some(&(_, zero, bytes)) = forms.iter().find(|(range, ..)| range.contains(&value))
        else {
            return false;
        };
        self.tagged(
            zero.wrapping_add((value >> (8 * bytes)) as u8),
            &value.to_be_bytes()[8 - bytes..],
        );
        true
    }

    fn double(&mut self, value: f64) {
        // Comparing bits keeps the sign of zero.
        let is = |short: f64| short.to_bits() == value.to_bits();
        let thousandths = (value * 1000.0) as i32;
        match () {
            () if is(0.0) => self.out.push(0x5b),
            () if is(1.0) => self.out.push(0x5c),
            () if is((value as i8).into()) => self.tagged(0x5d, &(value as i8).to_be_bytes()),
            () if is((value as i16).into()) => self.tagged(0x5e, &(value as i16).to_be_bytes()),
            () if is(0.001 * f64::from(thousandths)) => {
                self.tagged(0x5f, &thousandths.to_be_bytes())
            }
            () => self.tagged(b'D', &value.to_be_bytes()),
        }
    }

    fn date(&mut self, millis: i64) {
        match i32::try_from(millis / 60_000) {
            Ok(minutes) if millis % 60_000 == 0 => self.tagged(b'K', &minutes.to_be_bytes()),
            _ => self.tagged(b'J', &millis.to_be_bytes()),
        }
    }

    fn binary(&mut self, bytes: &[u8]) {
        self.chunked(&BINARY, bytes);
    }

    fn chunked(&mut self, tags: &Lengths, mut bytes: &[u8]) {
        while bytes.len() > CHUNK {
            self.length(tags, CHUNK, false);
            self.out.extend_from_slice(&bytes[..CHUNK]);
            bytes = &bytes[CHUNK..];
        }
        self.length(tags, bytes.len(), true);
        self.out.extend_from_slice(bytes);
    }

    fn length(&mut self, tags: &Lengths, len: usize, is_last: bool) {
        let [high, low] = (len as u16).to_be_bytes();
        let (first_tag, longest_in_tag) = tags.in_tag;
        match len {
            _ if !is_last => self.tagged(tags.chunk, &[high, low]),
            _ if len <= longest_in_tag => self.out.push(first_tag + low),
            ..1024 => self.tagged(tags.one_byte + high, &[low]),
            _ => self.tagged(tags.last_chunk, &[high, low]),
        }
    }

    fn utf16_unit(&mut self, unit: u16) {
        let trail = |shift: u16| 0x80 | (unit >> shift) as u8 & 0x3f;
        match unit {
            ..0x80 => self.out.push(unit as u8),
            0x80..0x800 => self.tagged(0xc0 | (unit >> 6) as u8, &[trail(0)]),
            0x800.. => self.tagged(0xe0 | (unit >> 12) as u8, &[trail(6), trail(0)]),
        }
    }

    fn tagged(&mut self, tag: u8, bytes: &[u8]) {
        self.out.push(tag);
        self.out.extend_from_slice(bytes);
    }

    fn error(&self, problem: &'static str) -> Error {
        Error {
            problem,
            offset: self.out.len(),
        }
    }
}
