//! Java values, as Hessian carries them.

mod containers;
mod convert;

use std::ops::Index;
use std::time::{Duration, SystemTime};

pub use containers::{List, Map, Object};

/// An argument or a result.
///
/// Build one with `From` or `collect`. Read one by indexing, which gives `Null` for whatever is
/// missing, and with the `as_` methods.
///
/// ```
/// use shiftwork_dubbo::{Object, Value};
///
/// let user = Value::from(
///     Object::new("com.example.User").with("name", "Ada").with("age", 36).with("tags", ["a", "b"]),
/// );
/// assert_eq!(user["name"].as_str(), Some("Ada"));
/// assert_eq!(user["tags"][1], "b".into());
/// assert!(user["address"]["city"].is_null());
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Value {
    /// `null`, and the result of a `void` method.
    #[default]
    Null,
    /// `boolean`.
    Bool(bool),
    /// `int`, and also `byte` and `short`.
    Int(i32),
    /// `long`.
    Long(i64),
    /// `double`, and also `float`.
    Double(f64),
    /// `java.util.Date`, in milliseconds since 1970 UTC.
    Date(i64),
    /// `String`, and also `char` and `char[]`.
    String(String),
    /// `byte[]`.
    Bytes(Vec<u8>),
    /// Any other array, a list or a set.
    List(List),
    /// A map.
    Map(Map),
    /// An instance of any other class, enums and exceptions included.
    Object(Object),
    /// A reference to a list, map or object that this value is inside: 0 is the nearest, 1 the one
    /// around that, and so on.
    Cycle(usize),
}

impl Value {
    /// Whether this is `Null`.
    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }

    /// A `Bool`.
    pub fn as_bool(&self) -> Option<bool> {
        if let Self::Bool(value) = *self {
            Some(value)
        } else {
            None
        }
    }

    /// An `Int`, or a `Long` that fits.
    pub fn as_i32(&self) -> Option<i32> {
        self.as_i64()?.try_into().ok()
    }

    /// An `Int` or a `Long`.
    pub fn as_i64(&self) -> Option<i64> {
        match *self {
            Self::Int(value) => Some(value.into()),
            Self::Long(value) => Some(value),
            _ => None,
        }
    }

    /// A `Double` or an `Int`.
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Double(value) => Some(value),
            Self::Int(value) => Some(value.into()),
            _ => None,
        }
    }

    /// A `Date` that the system's clock can express.
    pub fn as_time(&self) -> Option<SystemTime> {
        let Self::Date(millis) = *self else {
            return None;
        };
        let distance = Duration::from_millis(millis.unsigned_abs());
        match millis < 0 {
            true => SystemTime::UNIX_EPOCH.checked_sub(distance),
            false => SystemTime::UNIX_EPOCH.checked_add(distance),
        }
    }

    /// A `String`.
    pub fn as_str(&self) -> Option<&str> {
        if let Self::String(value) = self {
            Some(value)
        } else {
            None
        }
    }

    /// `Bytes`.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(value) = self {
            Some(value)
        } else {
            None
        }
    }

    /// A `List`.
    pub fn as_list(&self) -> Option<&List> {
        if let Self::List(value) = self {
            Some(value)
        } else {
            None
        }
    }

    /// A `Map`.
    pub fn as_map(&self) -> Option<&Map> {
        if let Self::Map(value) = self {
            Some(value)
        } else {
            None
        }
    }

    /// An `Object`.
    pub fn as_object(&self) -> Option<&Object> {
        if let Self::Object(value) = self {
            Some(value)
        } else {
            None
        }
    }

    /// An object's field, or a map's value for a string key.
    pub fn get(&self, name: &str) -> Option<&Value> {
        match self {
            Self::Object(object) => object.get(name),
            Self::Map(map) => map
                .iter()
                .find(|(key, _)| key.as_str() == Some(name))
                .map(|(_, value)| value),
            _ => None,
        }
    }
}

impl Index<&str> for Value {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        self.get(name).unwrap_or(&Value::Null)
    }
}

impl Index<usize> for Value {
    type Output = Value;

    fn index(&self, position: usize) -> &Value {
        self.as_list()
            .and_then(|list| list.get(position))
            .unwrap_or(&Value::Null)
    }
}
