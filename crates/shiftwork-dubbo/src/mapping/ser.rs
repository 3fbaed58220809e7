//! From a Rust value to a Java value.

use std::any::type_name;
use std::sync::Arc;

use jiff::SignedDuration;
use serde::ser::{self, Serialize};

use super::error::Misfit;
use super::{big_integer, standard, time};
use crate::error::Error;
use crate::hessian::{MAX_DEPTH, TOO_DEEP};
use crate::value::{List, Map, Object, Value};

/// Makes a Java value of a Rust value. Needs the feature `serde`.
///
/// A struct or an enum that is renamed to a name with a dot in it is an object of that class. Any
/// other struct is a map, which Java turns into the class that it expects there.
///
/// ```
/// #[derive(serde::Serialize)]
/// #[serde(rename = "com.example.Point")]
/// struct Point { x: i32, y: i32 }
///
/// let point = shiftwork_dubbo::Object::new("com.example.Point").with("x", 1).with("y", 2);
/// assert_eq!(shiftwork_dubbo::to_value(&Point { x: 1, y: 2 })?, point.into());
/// # Ok::<(), shiftwork_dubbo::Error>(())
/// ```
pub fn to_value<T: Serialize + ?Sized>(value: &T) -> Result<Value, Error> {
    (value.serialize(Serializer { depth: 0 })).map_err(|misfit| Error::Invalid(misfit.to_string()))
}

/// Makes a value one of `class`, if that is a class of the JDK that Rust has as text or a number.
pub(super) fn as_class(class: &str, value: Value) -> Result<Value, Misfit> {
    let text = match (class, &value) {
        ("long" | "java.lang.Long", &Value::Int(number)) => return Ok(Value::Long(number.into())),
        ("java.util.Date", &Value::Int(millis)) => return Ok(Value::Date(millis.into())),
        ("java.util.Date", &Value::Long(millis)) => return Ok(Value::Date(millis)),
        _ if !class.starts_with("java.") => None,
        (_, Value::String(text)) => return standard::parse(class, text).unwrap_or(Ok(value)),
        (_, Value::Int(number)) => Some(number.to_string()),
        (_, Value::Long(number)) => Some(number.to_string()),
        (_, Value::Double(number)) => Some(number.to_string()),
        // Such as a `SystemTime` for an `Instant`, or an `i128` for a `BigDecimal`.
        (_, other) => standard::print(other).transpose()?,
    };
    (text.and_then(|text| standard::parse(class, &text))).unwrap_or(Ok(value))
}

fn is_class(name: &str) -> bool {
    name.contains('.')
}

/// An enum's variant with a value: an object if it is named as a class, or else a map of one entry.
fn variant(name: &'static str, value: Value) -> Result<Value, Misfit> {
    match value {
        Value::Map(map) if is_class(name) && !name.starts_with("java.") => {
            let field = |(key, value): (Value, Value)| Some((key.as_str()?.into(), value));
            let fields = map.into_iter().map(field).collect::<Option<_>>();
            let fields = fields.ok_or_else(|| Misfit::new("a field's name must be a string"))?;
            Ok(Object {
                class: name.into(),
                fields,
            }
            .into())
        }
        value if is_class(name) => as_class(name, value),
        value => Ok(Map::new().with(name, value).into()),
    }
}

#[derive(Clone, Copy)]
struct Serializer {
    depth: usize,
}

/// A list or a tuple. One of `u8` is a `byte[]`, which serde leaves the format to notice.
struct Items {
    inner: Serializer,
    items: Vec<Value>,
    bytes: usize,
    variant: Option<&'static str>,
}

struct Entries {
    inner: Serializer,
    entries: Vec<(Value, Value)>,
}

struct Fields {
    inner: Serializer,
    name: &'static str,
    is_variant: bool,
    fields: Vec<(Arc<str>, Value)>,
}

impl Serializer {
    fn inner(self) -> Result<Self, Misfit> {
        match self.depth {
            MAX_DEPTH => Err(Misfit::new(TOO_DEEP)),
            depth => Ok(Self { depth: depth + 1 }),
        }
    }

    fn items(self, variant: Option<&'static str>) -> Result<Items, Misfit> {
        Ok(Items {
            inner: self.inner()?,
            items: Vec::new(),
            bytes: 0,
            variant,
        })
    }

    fn fields(self, name: &'static str, is_variant: bool) -> Result<Fields, Misfit> {
        Ok(Fields {
            inner: self.inner()?,
            name,
            is_variant,
            fields: Vec::new(),
        })
    }
}

fn is_byte<T: ?Sized>() -> bool {
    [type_name::<u8>(), type_name::<&u8>()].contains(&type_name::<T>())
}

macro_rules! by_from {
    ($($method:ident($source:ty))*) => {$(
        fn $method(self, value: $source) -> Result<Value, Misfit> {
            Ok(value.into())
        }
    )*};
}

impl ser::Serializer for Serializer {
    type Ok = Value;
    type Error = Misfit;
    type SerializeSeq = Items;
    type SerializeTuple = Items;
    type SerializeTupleStruct = Items;
    type SerializeTupleVariant = Items;
    type SerializeMap = Entries;
    type SerializeStruct = Fields;
    type SerializeStructVariant = Fields;

    by_from! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u16(u16) serialize_u32(u32) serialize_f32(f32) serialize_f64(f64)
    }

    fn serialize_u8(self, value: u8) -> Result<Value, Misfit> {
        Ok(Value::Int(value.into()))
    }

    fn serialize_u64(self, value: u64) -> Result<Value, Misfit> {
        let too_large = |_| Misfit::new(format!("{value} is too large for a long"));
        value.try_into().map(Value::Long).map_err(too_large)
    }

    fn serialize_i128(self, value: i128) -> Result<Value, Misfit> {
        as_class(big_integer::CLASS, value.to_string().into())
    }

    fn serialize_u128(self, value: u128) -> Result<Value, Misfit> {
        as_class(big_integer::CLASS, value.to_string().into())
    }

    fn serialize_none(self) -> Result<Value, Misfit> {
        Ok(Value::Null)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Value, Misfit> {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Result<Value, Misfit> {
        Ok(Value::Null)
    }

    fn serialize_unit_struct(self, name: &'static str) -> Result<Value, Misfit> {
        Ok(is_class(name).then(|| Object::new(name)).into())
    }

    fn serialize_unit_variant(
        self,
        name: &'static str,
        _: u32,
        variant: &'static str,
    ) -> Result<Value, Misfit> {
        Ok(match () {
            () if is_class(variant) => Object::new(variant).into(),
            () if is_class(name) => Object::new(name).with("name", variant).into(),
            () => variant.into(),
        })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Result<Value, Misfit> {
        as_class(name, value.serialize(self)?)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        name: &'static str,
        value: &T,
    ) -> Result<Value, Misfit> {
        variant(name, value.serialize(self.inner()?)?)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Items, Misfit> {
        self.items(None)
    }

    /// Only here is the type of an empty `Vec`'s items known, and Java takes no list for a `byte[]`.
    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, source: I) -> Result<Value, Misfit> {
        if is_byte::<I::Item>() {
            let byte = |item: I::Item| item.serialize(self).ok()?.as_i32().map(|it| it as u8);
            return Ok(Value::Bytes(source.into_iter().filter_map(byte).collect()));
        }
        let mut items = self.items(None)?;
        source.into_iter().try_for_each(|item| items.push(&item))?;
        items.finish()
    }

    fn serialize_tuple(self, _: usize) -> Result<Items, Misfit> {
        self.items(None)
    }

    fn serialize_tuple_struct(self, _: &'static str, _: usize) -> Result<Items, Misfit> {
        self.items(None)
    }

    fn serialize_tuple_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Items, Misfit> {
        self.items(Some(variant))
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Entries, Misfit> {
        Ok(Entries {
            inner: self.inner()?,
            entries: Vec::new(),
        })
    }

    fn serialize_struct(self, name: &'static str, _: usize) -> Result<Fields, Misfit> {
        self.fields(name, false)
    }

    fn serialize_struct_variant(
        self,
        _: &'static str,
        _: u32,
        variant: &'static str,
        _: usize,
    ) -> Result<Fields, Misfit> {
        self.fields(variant, true)
    }
}

impl Items {
    fn push<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Misfit> {
        let item = (item.serialize(self.inner)).map_err(|misfit| misfit.at(self.items.len()))?;
        self.items.push(item);
        self.bytes += usize::from(is_byte::<T>());
        Ok(())
    }

    fn finish(self) -> Result<Value, Misfit> {
        let value = match self.bytes > 0 && self.bytes == self.items.len() {
            true => Value::Bytes(
                self.items
                    .iter()
                    .filter_map(Value::as_i32)
                    .map(|it| it as u8)
                    .collect(),
            ),
            false => Value::List(List {
                type_name: None,
                items: self.items,
            }),
        };
        match self.variant {
            Some(name) => variant(name, value),
            None => Ok(value),
        }
    }
}

macro_rules! items {
    ($($kind:ident::$method:ident)*) => {$(
        impl ser::$kind for Items {
            type Ok = Value;
            type Error = Misfit;

            fn $method<T: Serialize + ?Sized>(&mut self, item: &T) -> Result<(), Misfit> {
                self.push(item)
            }

            fn end(self) -> Result<Value, Misfit> {
                self.finish()
            }
        }
    )*};
}

items! {
    SerializeSeq::serialize_element SerializeTuple::serialize_element
    SerializeTupleStruct::serialize_field SerializeTupleVariant::serialize_field
}

impl ser::SerializeMap for Entries {
    type Ok = Value;
    type Error = Misfit;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Misfit> {
        self.entries.push((key.serialize(self.inner)?, Value::Null));
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Misfit> {
        let (key, place) = self.entries.last_mut().expect("serde gives the key first");
        *place = value
            .serialize(self.inner)
            .map_err(|misfit| misfit.at_key(key))?;
        Ok(())
    }

    fn end(self) -> Result<Value, Misfit> {
        Ok(Value::Map(Map {
            type_name: None,
            entries: self.entries,
        }))
    }
}

impl Fields {
    fn finish(self) -> Result<Value, Misfit> {
        if is_class(self.name) {
            return Ok(Object {
                class: self.name.into(),
                fields: self.fields,
            }
            .into());
        }
        if let Some(time) = self.as_time() {
            return Ok(time);
        }
        let entries = (self.fields.into_iter()).map(|(name, value)| (Value::from(&*name), value));
        let map = Value::Map(entries.collect());
        if self.is_variant {
            variant(self.name, map)
        } else {
            Ok(map)
        }
    }

    /// The standard library's `SystemTime` and `Duration`, by the shapes that serde gives them.
    fn as_time(&self) -> Option<Value> {
        let [(first, Value::Long(seconds)), (second, nanos)] = &self.fields[..] else {
            return None;
        };
        let nanos = SignedDuration::from_nanos(nanos.as_i64()?);
        let duration = SignedDuration::from_secs(*seconds).checked_add(nanos)?;
        match (self.name, &**first, &**second) {
            ("SystemTime", "secs_since_epoch", "nanos_since_epoch") => {
                Some(standard::date(duration))
            }
            ("Duration", "secs", "nanos") => {
                time::seconds_handle("Duration", duration).map(Value::from)
            }
            _ => None,
        }
    }
}

macro_rules! fields {
    ($($kind:ident)*) => {$(
        impl ser::$kind for Fields {
            type Ok = Value;
            type Error = Misfit;

            fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, value: &T) -> Result<(), Misfit> {
                let value = value.serialize(self.inner).map_err(|misfit| misfit.in_field(name))?;
                self.fields.push((name.into(), value));
                Ok(())
            }

            fn end(self) -> Result<Value, Misfit> {
                self.finish()
            }
        }
    )*};
}

fields!(SerializeStruct SerializeStructVariant);
