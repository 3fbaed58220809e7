//! A value that does not fit, and the way to it.

use std::fmt;

use crate::value::Value;

#[derive(Debug)]
pub(super) struct Misfit {
    /// Built from the inside out, as the error passes up through the containers.
    path: String,
    pub(super) problem: String,
}

impl Misfit {
    pub(super) fn new(problem: impl fmt::Display) -> Self {
        Self {
            path: String::new(),
            problem: problem.to_string(),
        }
    }

    pub(super) fn in_field(mut self, name: &str) -> Self {
        self.path.insert_str(0, &format!(".{name}"));
        self
    }

    pub(super) fn at(mut self, index: impl fmt::Debug) -> Self {
        self.path.insert_str(0, &format!("[{index:?}]"));
        self
    }

    pub(super) fn at_key(self, key: &Value) -> Self {
        match (key.as_str().or_else(|| key["name"].as_str()), key.as_i64()) {
            (Some(name), _) => self.in_field(name),
            (_, Some(number)) => self.at(number),
            _ => self.at(key),
        }
    }

    pub(super) fn path(&self) -> &str {
        self.path.strip_prefix('.').unwrap_or(&self.path)
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path() {
            "" => f.write_str(&self.problem),
            path => write!(f, "at {path}: {}", self.problem),
        }
    }
}

impl std::error::Error for Misfit {}

impl serde::ser::Error for Misfit {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self::new(problem)
    }
}

impl serde::de::Error for Misfit {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self::new(problem)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::new("there is no such field").in_field(name)
    }
}
