//! Values on their way into and out of a statement, free of any driver's types.

use crate::error::{Error, Result};

/// Makes the parameters of one statement.
#[macro_export]
macro_rules! params {
    () => { [$crate::Param::Int(None); 0] };
    ($($value:expr),+ $(,)?) => { [$($crate::Param::from($value)),+] };
}

/// A statement's parameter. A NULL keeps its type, which PostgreSQL needs.
#[derive(Clone, Copy, PartialEq)]
pub enum Param<'a> {
    /// `BIGINT`.
    Int(Option<i64>),
    /// `BOOLEAN`.
    Bool(Option<bool>),
    /// `TEXT`.
    Text(Option<&'a str>),
    /// `BYTEA`.
    Bytes(Option<&'a [u8]>),
    /// A list for `= ANY($n)`.
    Ints(&'a [i64]),
    /// A list for `= ANY($n)`.
    Strings(&'a [String]),
    /// A list for `= ANY($n)`.
    Strs(&'a [&'a str]),
}

macro_rules! param_from {
    ($variant:ident($convert:expr): $($source:ty),+) => {$(
        impl<'a> From<$source> for Param<'a> {
            fn from(value: $source) -> Self {
                Some(value).into()
            }
        }

        impl<'a> From<Option<$source>> for Param<'a> {
            fn from(value: Option<$source>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )+};
}

param_from!(Int(i64::from): i64, i32, u32, u16, u8);
// These are counts and limits, for which the largest BIGINT means the same as anything larger.
param_from!(Int(|count| i64::try_from(count).unwrap_or(i64::MAX)): u64, usize);
param_from!(Bool(bool::from): bool);
param_from!(Text(AsRef::as_ref): &'a str, &'a String);
param_from!(Bytes(AsRef::as_ref): &'a [u8], &'a Vec<u8>);

macro_rules! list_from {
    ($variant:ident: $($source:ty),+) => {$(
        impl<'a> From<$source> for Param<'a> {
            fn from(list: $source) -> Self {
                Self::$variant(list)
            }
        }
    )+};
}

list_from!(Ints: &'a [i64], &'a Vec<i64>);
list_from!(Strings: &'a [String], &'a Vec<String>);
list_from!(Strs: &'a [&'a str], &'a Vec<&'a str>);

/// One value of a result. Booleans are 0 and 1, as on SQLite.
#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Null,
    Int(i64),
    Text(String),
    Bytes(Vec<u8>),
}

/// One row of a result.
#[derive(Clone, Debug, Default)]
pub struct Row(pub(crate) Vec<Value>);

impl Row {
    /// The value of a column, counted from 0.
    pub fn get<T: Column>(&self, index: usize) -> Result<T> {
        convert(index, self.0.get(index).cloned())
    }

    /// Like [`get`](Self::get), but moves the value out and leaves NULL.
    pub fn take<T: Column>(&mut self, index: usize) -> Result<T> {
        convert(index, self.0.get_mut(index).map(std::mem::take))
    }
}

fn convert<T: Column>(index: usize, value: Option<Value>) -> Result<T> {
    value.and_then(T::from_value).ok_or_else(|| {
        Error::bug(format!(
            "column {index} holds no {}",
            std::any::type_name::<T>()
        ))
    })
}

/// A type that a column can be read as. It is sealed, for no other crate can name a `Value`.
pub trait Column: Sized {
    #[doc(hidden)]
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! column {
    ($target:ty: $($pattern:pat => $result:expr),+) => {
        impl Column for $target {
            fn from_value(value: Value) -> Option<Self> {
                match value {
                    $($pattern => $result,)+
                    _ => None,
                }
            }
        }
    };
}

column!(i64: Value::Int(n) => Some(n));
column!(i32: Value::Int(n) => n.try_into().ok());
column!(u64: Value::Int(n) => n.try_into().ok());
column!(u32: Value::Int(n) => n.try_into().ok());
column!(u16: Value::Int(n) => n.try_into().ok());
column!(u8: Value::Int(n) => n.try_into().ok());
column!(usize: Value::Int(n) => n.try_into().ok());
column!(bool: Value::Int(n) => Some(n != 0));
column!(String: Value::Text(text) => Some(text));
column!(Vec<u8>: Value::Bytes(bytes) => Some(bytes), Value::Text(text) => Some(text.into_bytes()));

impl<T: Column> Column for Option<T> {
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            value => T::from_value(value).map(Some),
        }
    }
}
