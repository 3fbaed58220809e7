//! Reads a stream of values that share their classes, types and references.
//!
//! A reference is resolved by reading its target's bytes again. A copy of the value would not do:
//! which of its own references are cycles, and how far up they lead, depends on where it is put.

use std::mem;
use std::sync::Arc;

use super::error::{Error, MAX_DEPTH, TOO_DEEP};
use super::input::Input;
use crate::value::{List, Map, Object, Value};

/// Copies are charged their bytes, and for each value the room that it takes as a field.
const COPY_BUDGET: usize = 64 << 20;
const VALUE_COST: usize = size_of::<(Arc<str>, Value)>();

pub(crate) struct Decoder<'a> {
    input: Input<'a>,
    types: Vec<Arc<str>>,
    classes: Vec<Arc<Class>>,
    /// Every list, map and object, in the order they began. References are indexes into this.
    containers: Vec<Span>,
    /// The containers around the present value, outermost first.
    path: Vec<usize>,
    /// Set while bytes are being read again, when nothing in them is new.
    copying: bool,
    copy_budget: usize,
}

struct Class {
    name: Arc<str>,
    fields: Vec<Arc<str>>,
}

/// A container's bytes. `end` is not known while it is being read for the first time.
struct Span {
    start: usize,
    end: usize,
}

impl<'a> Decoder<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self {
            input: Input::new(bytes),
            types: Vec::new(),
            classes: Vec::new(),
            containers: Vec::new(),
            path: Vec::new(),
            copying: false,
            copy_budget: COPY_BUDGET,
        }
    }

    pub(crate) fn finish(self) -> Result<(), Error> {
        match self.input.rest() {
            [] => Ok(()),
            _ => Err(self.input.error("there is more after the value")),
        }
    }

    pub(crate) fn value(&mut self) -> Result<Value, Error> {
        if self.copying {
            self.charge(VALUE_COST)?;
        }
        while self.input.skip(b'C') {
            self.class_definition()?;
        }
        match self.input.byte()? {
            b'Q' => self.reference(),
            tag @ (b'H' | b'M' | b'O' | b'U'..=b'X' | 0x60..=0x7f) => self.container(tag),
            tag => self.input.scalar(tag),
        }
    }

    fn reference(&mut self) -> Result<Value, Error> {
        let index = self.input.count()?;
        if let Some(cycle) = self.cycle_to(index) {
            return Ok(cycle);
        }
        let &Span { start, end } = self
            .containers
            .get(index)
            .ok_or_else(|| self.input.error("a reference leads nowhere"))?;
        self.charge(end - start)?;
        let resume = mem::replace(&mut self.input.at, start);
        let was_copying = mem::replace(&mut self.copying, true);
        let copy = self.value();
        (self.input.at, self.copying) = (resume, was_copying);
        copy
    }

    fn cycle_to(&self, index: usize) -> Option<Value> {
        self.path
            .iter()
            .rev()
            .position(|&outer| outer == index)
            .map(Value::Cycle)
    }

    fn container(&mut self, tag: u8) -> Result<Value, Error> {
        let start = self.input.at - 1;
        let index = self.containers.partition_point(|span| span.start < start);
        if !self.copying {
            self.containers.push(Span { start, end: start });
        } else if let Some(cycle) = self.cycle_to(index) {
            self.input.at = self.containers[index].end;
            return Ok(cycle);
        }
        if self.path.len() == MAX_DEPTH {
            return Err(self.input.error(TOO_DEEP));
        }
        self.path.push(index);
        let value = match tag {
            b'H' | b'M' => Value::Map(self.map(tag)?),
            b'O' | 0x60..=0x6f => Value::Object(self.object(tag)?),
            _ => Value::List(self.list(tag)?),
        };
        self.path.pop();
        self.containers[index].end = self.input.at;
        Ok(value)
    }

    fn list(&mut self, tag: u8) -> Result<List, Error> {
        let type_name = self.type_name_if(matches!(tag, b'U' | b'V' | 0x70..=0x77))?;
        let len = match tag {
            b'U' | b'W' => None,
            b'V' | b'X' => Some(self.input.count()?),
            _ => Some(usize::from(tag & 7)),
        };
        let mut items = Vec::with_capacity(room_for(len.unwrap_or(0)));
        while len.map_or_else(|| !self.input.skip(b'Z'), |len| items.len() < len) {
            items.push(self.value()?);
        }
        Ok(List { type_name, items })
    }

    fn map(&mut self, tag: u8) -> Result<Map, Error> {
        let type_name = self.type_name_if(tag == b'M')?;
        let mut entries = Vec::new();
        while !self.input.skip(b'Z') {
            entries.push((self.value()?, self.value()?));
        }
        Ok(Map { type_name, entries })
    }

    fn object(&mut self, tag: u8) -> Result<Object, Error> {
        let index = if tag == b'O' {
            self.input.count()?
        } else {
            usize::from(tag - 0x60)
        };
        let class = self.classes.get(index).cloned();
        let class = class.ok_or_else(|| self.input.error("an object's class is not defined"))?;
        let mut fields = Vec::with_capacity(room_for(class.fields.len()));
        for name in &class.fields {
            fields.push((name.clone(), self.value()?));
        }
        Ok(Object {
            class: class.name.clone(),
            fields,
        })
    }

    fn class_definition(&mut self) -> Result<(), Error> {
        let name = self.name()?;
        let fields = (0..self.input.count()?)
            .map(|_| self.name())
            .collect::<Result<_, _>>()?;
        if !self.copying {
            self.classes.push(Arc::new(Class { name, fields }));
        }
        Ok(())
    }

    fn name(&mut self) -> Result<Arc<str>, Error> {
        match self.input.next_scalar()? {
            Value::String(name) => Ok(name.into()),
            _ => Err(self.input.error("a name is not a string")),
        }
    }

    /// A type is spelled out once, and numbered after that.
    fn type_name_if(&mut self, typed: bool) -> Result<Option<Arc<str>>, Error> {
        if !typed {
            return Ok(None);
        }
        let name = match self.input.next_scalar()? {
            Value::String(name) if self.copying => Some(name.into()),
            Value::String(name) => Some(self.types.push_mut(name.into()).clone()),
            Value::Int(index) => usize::try_from(index)
                .ok()
                .and_then(|index| self.types.get(index).cloned()),
            _ => None,
        };
        name.map(Some)
            .ok_or_else(|| self.input.error("a type is not defined"))
    }

    fn charge(&mut self, cost: usize) -> Result<(), Error> {
        self.copy_budget = (self.copy_budget.checked_sub(cost))
            .ok_or_else(|| self.input.error("shared values expand to more than 64 MiB"))?;
        Ok(())
    }
}

/// How many items to make room for on the word of a length, which may be a lie.
fn room_for(len: usize) -> usize {
    len.min(64)
}
