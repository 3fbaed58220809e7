//! English and Simplified Chinese, for the workbook of a campaign's result. The catalogue is the
//! one that the console's pages read.

use std::collections::HashMap;
use std::str::FromStr;
use std::sync::LazyLock;

use indexmap::IndexMap;
use serde::Deserialize;

static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let read = serde_json::from_str(include_str!("pages/service.json"));
    let Catalogue { words, causes } = read.expect("a test reads it");
    let words = words
        .into_iter()
        .map(|(key, text)| (key.to_lowercase(), text));
    Catalogue {
        words: words.collect(),
        causes,
    }
});

#[derive(Deserialize)]
struct Catalogue {
    /// By keys in lower case.
    words: HashMap<String, String>,
    /// In a key, `{0}` stands for a value, and `{cause}` for a sentence that has a key of its own.
    /// The first key that fits is used.
    causes: IndexMap<String, String>,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Language {
    #[default]
    English,
    Chinese,
}

impl Language {
    pub(crate) fn word(self, english: &str) -> &str {
        match self {
            Self::English => english,
            Self::Chinese => CATALOGUE
                .words
                .get(&english.to_lowercase())
                .map_or(english, |it| it),
        }
    }

    /// Why a row is bad, or a message has failed. A carrier's own words stay as they are.
    pub(crate) fn cause(self, english: &str) -> String {
        let translate = |(key, text): (&String, &String)| {
            let values = values_in(english, key)?;
            Some(fill(text, |name| match values.get(name) {
                Some(value) if name == "cause" => self.cause(value),
                value => value.copied().unwrap_or_default().to_owned(),
            }))
        };
        match self {
            Self::English => None,
            Self::Chinese => CATALOGUE.causes.iter().find_map(translate),
        }
        .unwrap_or_else(|| english.to_owned())
    }
}

impl FromStr for Language {
    type Err = &'static str;

    fn from_str(tag: &str) -> Result<Self, Self::Err> {
        match tag {
            "en" => Ok(Self::English),
            "zh-Hans" => Ok(Self::Chinese),
            _ => Err("it must be `en` or `zh-Hans`"),
        }
    }
}

/// The text before a pattern's first placeholder, and each placeholder with the text after it.
fn pieces(pattern: &str) -> (&str, impl Iterator<Item = (&str, &str)>) {
    let mut pieces = pattern.split('{');
    let start = pieces.next().unwrap_or_default();
    (start, pieces.filter_map(|piece| piece.split_once('}')))
}

/// What stands in `sentence` for each placeholder, if it fits the pattern.
fn values_in<'a>(sentence: &'a str, pattern: &'a str) -> Option<HashMap<&'a str, &'a str>> {
    let (start, placeholders) = pieces(pattern);
    let (mut rest, mut values) = (sentence.strip_prefix(start)?, HashMap::new());
    let mut placeholders = placeholders.peekable();
    while let Some((name, after)) = placeholders.next() {
        let (value, next) = match placeholders.peek() {
            Some(_) => rest.split_once(after)?,
            None => (rest.strip_suffix(after)?, ""),
        };
        values.insert(name, value);
        rest = next;
    }
    rest.is_empty().then_some(values)
}

fn fill(pattern: &str, value: impl Fn(&str) -> String) -> String {
    let (start, placeholders) = pieces(pattern);
    placeholders.fold(start.to_owned(), |text, (name, after)| {
        text + &value(name) + after
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Status;
    use crate::recipient::RecipientError as Bad;

    #[test]
    fn every_cause_of_a_bad_number_has_its_chinese() {
        let all = [
            Bad::Empty,
            Bad::Character('?'),
            Bad::Rounded,
            Bad::Arithmetic,
            Bad::Length(3),
            Bad::NotOfRegion("CN"),
            Bad::NotOfCountry(44),
            Bad::NoCountry,
            Bad::Ambiguous,
        ];
        for error in all {
            let cause = Language::Chinese.cause(&format!("to: {error}"));
            assert!(!cause.contains(|c: char| c.is_ascii_lowercase()), "{cause}");
        }
    }

    #[test]
    fn values_and_unknown_sentences_stay_as_they_are() {
        let cause = |english| Language::Chinese.cause(english);
        assert_eq!(
            cause("{0}: the value is missing or empty"),
            "{0}：缺少内容或为空"
        );
        assert_eq!(cause("MK0012"), "MK0012");
    }

    #[test]
    fn every_status_has_its_chinese() {
        for status in Status::ALL {
            assert!(!Language::Chinese.word(status.as_str()).is_ascii());
        }
    }
}
