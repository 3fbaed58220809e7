//! Rust values into Java values.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use super::{List, Map, Object, Value};

macro_rules! from {
    ($($source:ty => $variant:ident),* $(,)?) => {$(
        impl From<$source> for Value {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

// `u8` is left out so that a `Vec<u8>` can only mean bytes.
from! {
    bool => Bool,
    i8 => Int, i16 => Int, u16 => Int, i32 => Int,
    u32 => Long, i64 => Long,
    f32 => Double, f64 => Double,
    char => String, &str => String, &String => String, String => String,
    &[u8] => Bytes, Vec<u8> => Bytes,
    List => List, Map => Map, Object => Object,
}

impl From<SystemTime> for Value {
    fn from(time: SystemTime) -> Self {
        let millis = |millis: u128| i64::try_from(millis).unwrap_or(i64::MAX);
        Self::Date(match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(since) => millis(since.as_millis()),
            Err(before) => -millis(before.duration().as_nanos().div_ceil(1_000_000)),
        })
    }
}

impl<T: Into<Value>> From<Option<T>> for Value {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

impl<T: Into<Value>> From<Vec<T>> for Value {
    fn from(items: Vec<T>) -> Self {
        items.into_iter().collect()
    }
}

impl<T: Into<Value>, const N: usize> From<[T; N]> for Value {
    fn from(items: [T; N]) -> Self {
        items.into_iter().collect()
    }
}

impl<K: Into<Value>, V: Into<Value>, S> From<HashMap<K, V, S>> for Value {
    fn from(entries: HashMap<K, V, S>) -> Self {
        Self::Map(entries.into_iter().collect())
    }
}

impl<K: Into<Value>, V: Into<Value>> From<BTreeMap<K, V>> for Value {
    fn from(entries: BTreeMap<K, V>) -> Self {
        Self::Map(entries.into_iter().collect())
    }
}

impl<T: Into<Value>> FromIterator<T> for Value {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self::List(items.into_iter().collect())
    }
}
