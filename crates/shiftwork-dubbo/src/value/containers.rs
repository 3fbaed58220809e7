//! Lists, maps and objects.
//!
//! Names are shared, because the wire spells each one once however many values bear it.

use std::ops::Deref;
use std::sync::Arc;
use std::vec;

use super::Value;

/// An array, a list or a set. It derefs to a slice of values.
///
/// Java reads a list without a type as whatever the parameter or field needs, so a type is seldom
/// called for.
///
/// ```
/// use shiftwork_dubbo::List;
///
/// let set = List::from_iter([1, 2, 3]).typed("java.util.HashSet");
/// assert_eq!(set.iter().filter_map(|item| item.as_i32()).sum::<i32>(), 6);
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct List {
    pub(crate) type_name: Option<Arc<str>>,
    pub(crate) items: Vec<Value>,
}

/// A map with keys of any kind, in the order of the wire, which counts when two are compared. It
/// derefs to a slice of pairs.
///
/// ```
/// use shiftwork_dubbo::Map;
///
/// let names = Map::new().with(1, "one").with(2, "two");
/// assert_eq!(names.get(2), Some(&"two".into()));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Map {
    pub(crate) type_name: Option<Arc<str>>,
    pub(crate) entries: Vec<(Value, Value)>,
}

/// An instance of a Java class. Fields are matched by name, so their order does not matter.
///
/// ```
/// use shiftwork_dubbo::Object;
///
/// let constant = Object::new("java.time.DayOfWeek").with("name", "MONDAY");
/// let decimal = Object::new("java.math.BigDecimal").with("value", "19.99");
/// assert_eq!(decimal.get("value"), Some(&"19.99".into()));
/// ```
#[derive(Clone, Debug)]
pub struct Object {
    pub(crate) class: Arc<str>,
    pub(crate) fields: Vec<(Arc<str>, Value)>,
}

impl List {
    /// Names the Java type: a class such as `java.util.HashSet`, or an array such as `[int`.
    #[must_use]
    pub fn typed(mut self, type_name: &str) -> Self {
        self.type_name = Some(type_name.into());
        self
    }

    /// The Java type, unless this is a plain list.
    pub fn type_name(&self) -> Option<&str> {
        self.type_name.as_deref()
    }
}

impl Map {
    /// An empty map.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a key's value. This searches the map, so `collect` a large one instead.
    #[must_use]
    pub fn with(mut self, key: impl Into<Value>, value: impl Into<Value>) -> Self {
        set(&mut self.entries, key.into(), value.into());
        self
    }

    /// Names the Java class, such as `java.util.TreeMap`.
    #[must_use]
    pub fn typed(mut self, type_name: &str) -> Self {
        self.type_name = Some(type_name.into());
        self
    }

    /// The Java class, unless this is a plain map.
    pub fn type_name(&self) -> Option<&str> {
        self.type_name.as_deref()
    }

    /// Searches for a key's value. As in Java, an `int` key and a `long` key differ.
    pub fn get(&self, key: impl Into<Value>) -> Option<&Value> {
        let key = key.into();
        self.entries
            .iter()
            .find(|(other, _)| *other == key)
            .map(|(_, value)| value)
    }
}

impl Object {
    /// An instance of the class with this full name, with no fields yet.
    pub fn new(class: &str) -> Self {
        Self {
            class: class.into(),
            fields: Vec::new(),
        }
    }

    /// Sets a field.
    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        set(&mut self.fields, name.into(), value.into());
        self
    }

    /// The class's full name.
    pub fn class(&self) -> &str {
        &self.class
    }

    /// A field's value.
    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields()
            .find(|&(other, _)| other == name)
            .map(|(_, value)| value)
    }

    /// The fields' names and values.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = (&str, &Value)> {
        self.fields.iter().map(|(name, value)| (&**name, value))
    }

    fn fields_by_name(&self) -> Vec<(&str, &Value)> {
        let mut fields: Vec<_> = self.fields().collect();
        fields.sort_by_key(|&(name, _)| name);
        fields
    }
}

fn set<K: PartialEq>(pairs: &mut Vec<(K, Value)>, key: K, value: Value) {
    match pairs.iter_mut().find(|(other, _)| *other == key) {
        Some((_, old)) => *old = value,
        None => pairs.push((key, value)),
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        self.class == other.class && self.fields_by_name() == other.fields_by_name()
    }
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.items
    }
}

impl Deref for Map {
    type Target = [(Value, Value)];

    fn deref(&self) -> &[(Value, Value)] {
        &self.entries
    }
}

impl<T: Into<Value>> FromIterator<T> for List {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self {
            type_name: None,
            items: items.into_iter().map(Into::into).collect(),
        }
    }
}

impl<K: Into<Value>, V: Into<Value>> FromIterator<(K, V)> for Map {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let entries = entries
            .into_iter()
            .map(|(key, value)| (key.into(), value.into()));
        Self {
            type_name: None,
            entries: entries.collect(),
        }
    }
}

impl IntoIterator for List {
    type Item = Value;
    type IntoIter = vec::IntoIter<Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.items.into_iter()
    }
}

impl IntoIterator for Map {
    type Item = (Value, Value);
    type IntoIter = vec::IntoIter<(Value, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.entries.into_iter()
    }
}

impl<'a> IntoIterator for &'a List {
    type Item = &'a Value;
    type IntoIter = std::slice::Iter<'a, Value>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<'a> IntoIterator for &'a Map {
    type Item = &'a (Value, Value);
    type IntoIter = std::slice::Iter<'a, (Value, Value)>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
