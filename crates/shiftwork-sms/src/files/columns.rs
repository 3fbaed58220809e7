//! Finds the columns that matter by their names, and makes a message of a row's cells.

use super::lines::MAX_ROW;
use super::options::Options;
use super::row::Row;
use super::template::{Piece, Template};

const TO_NAMES: &[&str] = &[
    "to",
    "phone",
    "phone number",
    "phone_number",
    "mobile",
    "mobile number",
    "手机号",
    "手机号码",
];
/// Often a landline's or some other number's, so these count only where a file has none of those.
const VAGUE_TO_NAMES: &[&str] = &["手机", "电话", "号码", "联系电话"];
const TEXT_NAMES: &[&str] = &["text", "message", "content", "内容", "短信内容"];

/// A cell's text, or why it has none that could be sent.
pub(super) type Cell = Result<String, &'static str>;

/// Where in a row its number and the values for its text are.
pub(super) struct Columns {
    pub(super) to: usize,
    text: Vec<Source>,
}

enum Source {
    Literal(String),
    Column { index: usize, name: String },
}

/// Which names a column of numbers is looked for under.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Naming {
    Usual,
    Vague,
}

/// Whether one of `names` is that of a column of numbers.
pub(super) fn is_header(names: &[String], naming: Naming, options: &Options) -> bool {
    !named(names, &to_names(naming, options)).is_empty()
}

/// Says what a header needs.
pub(super) fn no_header(options: &Options) -> String {
    let mut names = [Naming::Usual, Naming::Vague]
        .map(|it| to_names(it, options))
        .concat();
    names.dedup();
    format!(
        "no column is named {}: name the column of numbers with --to-column",
        names.join(", ")
    )
}

impl Columns {
    pub(super) fn find(names: &[String], options: &Options) -> Result<Self, String> {
        let naming = match is_header(names, Naming::Usual, options) {
            true => Naming::Usual,
            false => Naming::Vague,
        };
        let to = only(
            names,
            &to_names(naming, options),
            "choose one with --to-column",
        )?
        .ok_or_else(|| no_header(options))?;
        let text = match &options.template {
            Some(template) => sources(template, names)?,
            None => {
                let hint = "choose one, as in --text '{text}'";
                let index = only(names, TEXT_NAMES, hint)?.ok_or_else(|| {
                    format!(
                        "no column is named {}: give the text with --text",
                        TEXT_NAMES.join(", ")
                    )
                })?;
                vec![Source::Column {
                    index,
                    name: "text".into(),
                }]
            }
        };
        Ok(Self { to, text })
    }

    /// The columns of a file without a header, if the options need none.
    pub(super) fn of_bare_list(to: usize, options: &Options) -> Option<Self> {
        let text = sources(options.template.as_ref()?, &[]).ok()?;
        options.to_column.is_none().then_some(Self { to, text })
    }

    /// The last column that a message needs.
    pub(super) fn last(&self) -> usize {
        let used = self.text.iter().filter_map(|source| match source {
            Source::Column { index, .. } => Some(*index),
            Source::Literal(_) => None,
        });
        used.fold(self.to, usize::max)
    }

    pub(super) fn row(&self, line: u32, cells: &[Cell]) -> Row {
        let value = |index: usize, name: &str| match cells.get(index) {
            Some(Ok(text)) if !text.trim().is_empty() => Ok(text.trim()),
            Some(Err(cause)) => Err(format!("{name}: {cause}")),
            _ => Err(format!("{name}: the value is missing or empty")),
        };
        let text = self.text.iter().map(|source| match source {
            Source::Literal(text) => Ok(text.as_str()),
            Source::Column { index, name } => value(*index, name),
        });
        // A template may name a long cell many times.
        let mut length = 0;
        let text = text.map(|piece| {
            length += piece.as_ref().map_or(0, |it| it.len());
            match length > MAX_ROW {
                true => Err(format!("text: it is longer than {MAX_ROW} bytes")),
                false => piece,
            }
        });
        match value(self.to, "to") {
            Ok(to) => Row::new(line, to.into(), text.collect()),
            Err(cause) => Row::damaged(line, cause),
        }
    }
}

fn sources(template: &Template, names: &[String]) -> Result<Vec<Source>, String> {
    if let Some(name) = names
        .iter()
        .find(|name| template.has_mistyped(&folded(name)))
    {
        return Err(format!(
            "--text would send {name:?} as it stands: write it as {{{name}}}"
        ));
    }
    let source = |piece: &Piece| match piece {
        Piece::Literal(text) => Ok(Source::Literal(text.clone())),
        Piece::Column(name) => match only(names, &[name], "rename one")? {
            Some(index) => Ok(Source::Column {
                index,
                name: name.clone(),
            }),
            None => Err(format!(
                "--text has {{{name}}}, but the columns are {names:?}"
            )),
        },
    };
    template.pieces().iter().map(source).collect()
}

fn to_names(naming: Naming, options: &Options) -> Vec<&str> {
    match (&options.to_column, naming) {
        (Some(name), _) => vec![name],
        (None, Naming::Usual) => TO_NAMES.into(),
        (None, Naming::Vague) => VAGUE_TO_NAMES.into(),
    }
}

/// The column with one of the `wanted` names. Two of them are an error that ends with `hint`.
fn only(names: &[String], wanted: &[&str], hint: &str) -> Result<Option<usize>, String> {
    match named(names, wanted)[..] {
        [] => Ok(None),
        [index] => Ok(Some(index)),
        [a, b, ..] => Err(format!(
            "either {:?} or {:?} could be meant: {hint}",
            names[a], names[b]
        )),
    }
}

fn named(names: &[String], wanted: &[&str]) -> Vec<usize> {
    let wanted: Vec<String> = wanted.iter().map(|name| folded(name)).collect();
    (0..names.len())
        .filter(|&index| wanted.contains(&folded(&names[index])))
        .collect()
}

/// A name without what a reader would not notice: its case, the space around it, a stray BOM.
fn folded(name: &str) -> String {
    name.trim_matches(|c: char| c.is_whitespace() || c == '\u{FEFF}')
        .to_lowercase()
}
