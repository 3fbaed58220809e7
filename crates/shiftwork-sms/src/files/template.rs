//! A text with `{column}` in the places that each row fills.

use std::str::FromStr;

#[derive(Clone, Debug, Default)]
pub(crate) struct Template(Vec<Piece>);

#[derive(Clone, Debug)]
pub(super) enum Piece {
    Literal(String),
    Column(String),
}

impl Template {
    pub(super) fn pieces(&self) -> &[Piece] {
        &self.0
    }

    /// The columns written as `${name}`, which other programs fill whole, and this one after a `$`.
    pub(crate) fn columns_after_dollar(&self) -> impl Iterator<Item = &str> {
        self.0.windows(2).filter_map(|pair| match pair {
            [Piece::Literal(text), Piece::Column(name)] if text.ends_with('$') => Some(&**name),
            _ => None,
        })
    }

    /// Whether `column`, in lower case, stands in doubled or full-width braces, which fill nothing.
    pub(super) fn has_mistyped(&self, column: &str) -> bool {
        let squeezed = |text: &str| text.replace(' ', "").replace('｛', "{").replace('｝', "}");
        let braced = squeezed(&format!("{{{column}}}"));
        self.0.iter().any(|piece| {
            matches!(piece, Piece::Literal(text) if squeezed(&text.to_lowercase()).contains(&braced))
        })
    }
}

impl FromStr for Template {
    type Err = String;

    fn from_str(mut rest: &str) -> Result<Self, String> {
        let (mut pieces, mut literal) = (Vec::new(), String::new());
        while let Some(at) = rest.find(['{', '}']) {
            literal += &rest[..at];
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                literal += &rest[..1];
                rest = &rest[2..];
                continue;
            }
            let (name, after) = rest
                .strip_prefix('{')
                .and_then(|inside| inside.split_once('}'))
                .filter(|(name, _)| !name.trim().is_empty() && !name.contains('{'))
                .ok_or("write a column as {name}, and a brace itself as {{ or }}")?;
            pieces.push(Piece::Literal(std::mem::take(&mut literal)));
            pieces.push(Piece::Column(name.trim().into()));
            rest = after;
        }
        pieces.push(Piece::Literal(literal + rest));
        Ok(Self(pieces))
    }
}
