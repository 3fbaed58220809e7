//! Parameter types, from the way Java source spells them to the way the JVM does.

use crate::error::Error;

const PRIMITIVES: [(&str, char); 8] = [
    ("boolean", 'Z'),
    ("byte", 'B'),
    ("char", 'C'),
    ("short", 'S'),
    ("int", 'I'),
    ("long", 'J'),
    ("float", 'F'),
    ("double", 'D'),
];

/// A type without its type arguments.
pub(crate) struct JavaType<'a> {
    element: &'a str,
    dimensions: usize,
}

impl<'a> JavaType<'a> {
    /// Reads `int`, `java.lang.String[]`, `java.lang.String...` or `java.util.List<String>`.
    pub(crate) fn parse(name: &'a str) -> Result<Self, Error> {
        let mut element = name.trim();
        let mut dimensions = 0;
        while let Some(inner) = element
            .strip_suffix("[]")
            .or_else(|| element.strip_suffix("..."))
        {
            element = inner.trim_end();
            dimensions += 1;
        }
        if let Some((raw, _)) = element
            .strip_suffix('>')
            .and_then(|rest| rest.split_once('<'))
        {
            element = raw.trim_end();
        }
        let is_name = |part: &str| {
            !part.is_empty()
                && part
                    .chars()
                    .all(|c| c.is_alphanumeric() || matches!(c, '_' | '$'))
        };
        if !element.split('.').all(is_name) {
            return Err(Error::Invalid(format!(
                "{name:?} is not a Java type; write it as in `int`, `java.lang.String` or `long[]`"
            )));
        }
        Ok(Self {
            element,
            dimensions,
        })
    }

    pub(crate) fn push_descriptor(&self, out: &mut String) {
        out.extend(std::iter::repeat_n('[', self.dimensions));
        match PRIMITIVES.iter().find(|&&(name, _)| name == self.element) {
            Some(&(_, code)) => out.push(code),
            None => {
                out.push('L');
                out.extend(self.element.chars().map(|c| if c == '.' { '/' } else { c }));
                out.push(';');
            }
        }
    }

    /// The name by which a generic call looks the type up.
    pub(crate) fn name(&self) -> String {
        self.element.to_owned() + &"[]".repeat(self.dimensions)
    }
}
