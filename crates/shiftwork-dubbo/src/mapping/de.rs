//! From a Java value to a Rust value.

use serde::de::value::{BorrowedStrDeserializer, SeqDeserializer};
use serde::de::{self, Deserialize, DeserializeSeed, Visitor};
use serde::forward_to_deserialize_any;

use super::error::Misfit;
use super::standard;
use crate::error::Error;
use crate::value::{Object, Value};

/// Reads a Java value as a Rust value. Needs the feature `serde`.
///
/// A struct is read from an object of any class or from a map, by the names of its fields. The error
/// is [`Error::Mismatch`], with the path to what does not fit.
///
/// ```
/// use shiftwork_dubbo::{Object, from_value};
///
/// #[derive(serde::Deserialize, Debug)]
/// struct Team { ages: Vec<u8> }
///
/// let team = Object::new("com.example.Team").with("ages", [36, -1]).into();
/// assert_eq!(
///     from_value::<Team>(&team).unwrap_err().to_string(),
///     "the result does not fit at ages[1]: invalid value: integer `-1`, expected u8",
/// );
/// ```
pub fn from_value<'a, T: Deserialize<'a>>(value: &'a Value) -> Result<T, Error> {
    T::deserialize(Reader::of(value)).map_err(|misfit| Error::Mismatch {
        path: misfit.path().to_owned(),
        problem: misfit.problem,
    })
}

#[derive(Clone, Copy)]
struct Reader<'a>(&'a Value);

/// A map's key, or an object's field.
#[derive(Clone, Copy)]
enum Key<'a> {
    Field(&'a str),
    Entry(&'a Value),
}

struct Items<'a>(std::iter::Enumerate<std::slice::Iter<'a, Value>>);

struct Entries<'a, I> {
    rest: I,
    current: Option<(Key<'a>, &'a Value)>,
}

/// A variant's name and its value.
struct Variant<'a>(&'a str, Reader<'a>);

impl<'a> Reader<'a> {
    fn of(value: &'a Value) -> Self {
        Self(standard::unwrap(value))
    }

    fn entries<V: Visitor<'a>>(
        visitor: V,
        rest: impl Iterator<Item = (Key<'a>, &'a Value)>,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_map(Entries {
            rest,
            current: None,
        })
    }

    /// A `BigDecimal`, a `BigInteger` or a `Year` is read as a number if it is exactly one.
    fn integer<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        let (Value::Object(_), Some(text)) = (self.0, self.text()) else {
            return de::Deserializer::deserialize_any(self, visitor);
        };
        let text = text?;
        let whole = (text
            .split_once('.')
            .filter(|(_, rest)| rest.bytes().all(|it| it == b'0')))
        .map_or(&*text, |(whole, _)| whole);
        match (whole.parse(), whole.parse(), whole.parse(), whole.parse()) {
            (Ok(number), ..) => visitor.visit_i64(number),
            (_, Ok(number), ..) => visitor.visit_u64(number),
            (_, _, Ok(number), _) => visitor.visit_i128(number),
            (.., Ok(number)) => visitor.visit_u128(number),
            _ => visitor.visit_string(text),
        }
    }

    /// For the JDK's value classes. A `Date` is a number unless text is asked for.
    fn text(self) -> Option<Result<String, Misfit>> {
        self.0.as_object().and_then(|_| standard::print(self.0))
    }
}

/// A class and its parent may each have a field of one name, and serde takes only one. That is the
/// one which is set, or if both are, the child's, which Dubbo writes last.
fn fields_once<'a>(object: &'a Object, wanted: &[&str]) -> Vec<(Key<'a>, &'a Value)> {
    let (mut fields, mut places) = (Vec::new(), vec![None; wanted.len()]);
    for (name, value) in object.fields() {
        let place = wanted.iter().position(|&it| it == name);
        match place.map(|place| *places[place].get_or_insert(fields.len())) {
            Some(earlier) if earlier < fields.len() && value.is_null() => {}
            Some(earlier) if earlier < fields.len() => fields[earlier] = (Key::Field(name), value),
            _ => fields.push((Key::Field(name), value)),
        }
    }
    fields
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
            self.integer(visitor)
        }
    )*};
}

impl<'a> de::Deserializer<'a> for Reader<'a> {
    type Error = Misfit;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        if let Some(text) = self.text() {
            return visitor.visit_string(text?);
        }
        match self.0 {
            Value::Null => (visitor.visit_unit())
                .map_err(|it: Misfit| Misfit::new(it.problem.replace("unit value", "null"))),
            Value::Bool(value) => visitor.visit_bool(*value),
            Value::Int(value) => visitor.visit_i32(*value),
            Value::Long(value) | Value::Date(value) => visitor.visit_i64(*value),
            Value::Double(value) => visitor.visit_f64(*value),
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Bytes(bytes) => visitor.visit_borrowed_bytes(bytes),
            Value::List(list) => {
                let mut items = Items(list.iter().enumerate());
                let read = visitor.visit_seq(&mut items)?;
                match items.0.len() {
                    0 => Ok(read),
                    left => Err(Misfit::new(format!(
                        "there are {} items, not {}",
                        list.len(),
                        list.len() - left
                    ))),
                }
            }
            Value::Map(map) => Self::entries(
                visitor,
                map.iter().map(|(key, value)| (Key::Entry(key), value)),
            ),
            Value::Object(object) => Self::entries(
                visitor,
                object
                    .fields()
                    .map(|(name, value)| (Key::Field(name), value)),
            ),
            Value::Cycle(_) => Err(Misfit::new(
                "it refers to a value that it is inside, which a Rust value cannot",
            )),
        }
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    fn deserialize_f32<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.text().and_then(|text| text.ok()?.parse().ok()) {
            Some(number) => visitor.visit_f64(number),
            None => self.deserialize_any(visitor),
        }
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match standard::print(self.0) {
            Some(text) => visitor.visit_string(text?),
            None => match constant(self.0) {
                Some(name) => visitor.visit_borrowed_str(name),
                None => self.deserialize_any(visitor),
            },
        }
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.0 {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_unit_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        match self.0 {
            Value::Object(_) => visitor.visit_unit(),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        match self.0 {
            Value::Bytes(bytes) => {
                SeqDeserializer::new(bytes.iter().copied()).deserialize_any(visitor)
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_tuple<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: usize,
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        self.deserialize_seq(visitor)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        if let ("SystemTime" | "Duration", Some(duration)) = (name, standard::duration(self.0)) {
            let parts = [duration.as_secs(), duration.subsec_nanos().into()];
            return SeqDeserializer::new(parts.into_iter()).deserialize_any(visitor);
        }
        match self.0 {
            Value::Object(object) => {
                Self::entries(visitor, fields_once(object, fields).into_iter())
            }
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        let has_classes = variants.iter().any(|name| name.contains('.'));
        // A generic call has an object as a map, with its class in it.
        let class = (self.0.as_object().map(Object::class)).or_else(|| self.0["class"].as_str());
        let nothing = Reader(&Value::Null);
        let variant = match (self.0, class, constant(self.0)) {
            (_, Some(class), _) if has_classes => Variant(class, self),
            (Value::String(name), ..) => Variant(name, nothing),
            (.., Some(name)) => Variant(name, nothing),
            (Value::Map(map), ..) if let [(Value::String(name), value)] = &map[..] => {
                Variant(name, Reader::of(value))
            }
            _ => return self.deserialize_any(visitor),
        };
        visitor.visit_enum(variant)
    }

    /// Whatever is not wanted need not be readable: a cycle, for one.
    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Misfit> {
        visitor.visit_unit()
    }

    forward_to_deserialize_any! { <V: Visitor<'a>> bool char bytes byte_buf unit map identifier }
}

/// The name of an enum's constant, which Hessian writes as an object with that one field.
fn constant(value: &Value) -> Option<&str> {
    let object = value.as_object().filter(|it| it.fields().len() == 1)?;
    object.get("name")?.as_str()
}

impl<'a> de::SeqAccess<'a> for Items<'a> {
    type Error = Misfit;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        let read = |(index, item)| {
            seed.deserialize(Reader::of(item))
                .map_err(|it| it.at(index))
        };
        self.0.next().map(read).transpose()
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}

impl<'a, I: Iterator<Item = (Key<'a>, &'a Value)>> de::MapAccess<'a> for Entries<'a, I> {
    type Error = Misfit;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Misfit> {
        self.current = self.rest.next();
        let read = |(key, _): (Key<'a>, _)| {
            let read = match key {
                Key::Field(name) => seed.deserialize(BorrowedStrDeserializer::new(name)),
                Key::Entry(key) => seed.deserialize(Reader::of(key)),
            };
            read.map_err(|misfit| key.locate(misfit))
        };
        self.current.map(read).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Misfit> {
        let (key, value) = self.current.expect("serde asks for the key first");
        (seed.deserialize(Reader::of(value))).map_err(|misfit| key.locate(misfit))
    }
}

impl Key<'_> {
    fn locate(self, misfit: Misfit) -> Misfit {
        match self {
            Self::Field(name) => misfit.in_field(name),
            Self::Entry(key) => misfit.at_key(key),
        }
    }
}

impl<'a> de::EnumAccess<'a> for Variant<'a> {
    type Error = Misfit;
    type Variant = Reader<'a>;

    fn variant_seed<S: DeserializeSeed<'a>>(
        self,
        seed: S,
    ) -> Result<(S::Value, Reader<'a>), Misfit> {
        let name = BorrowedStrDeserializer::<Misfit>::new(self.0);
        Ok((seed.deserialize(name)?, self.1))
    }
}

impl<'a> de::VariantAccess<'a> for Reader<'a> {
    type Error = Misfit;

    fn unit_variant(self) -> Result<(), Misfit> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'a>>(self, seed: S) -> Result<S::Value, Misfit> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'a>>(self, _: usize, visitor: V) -> Result<V::Value, Misfit> {
        de::Deserializer::deserialize_seq(self, visitor)
    }

    fn struct_variant<V: Visitor<'a>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Misfit> {
        de::Deserializer::deserialize_struct(self, "", fields, visitor)
    }
}
