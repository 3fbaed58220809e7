//! The national language tables of 3GPP 23.038, annex A, which a message's header can select.
//!
//! A *locking shift* table takes the place of the default alphabet, and a *single shift* table that
//! of its extension. Each is given here by the septets in which it differs.

/// The languages whose tables are known here. Each value is the language's number in a header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
enum Language {
    #[default]
    None = 0,
    Turkish = 1,
    Spanish = 2,
    Portuguese = 3,
}

/// The pair of national language tables in which a GSM text is written.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Tables {
    locking: Language,
    single: Language,
}

type Differences = &'static [(u8, char)];

#[rustfmt::skip]
const TURKISH_LOCKING: Differences = &[
    (0x04, '€'), (0x07, 'ı'), (0x0B, 'Ğ'), (0x0C, 'ğ'), (0x1C, 'Ş'), (0x1D, 'ş'), (0x40, 'İ'),
    (0x60, 'ç'),
];

#[rustfmt::skip]
const PORTUGUESE_LOCKING: Differences = &[
    (0x04, 'ê'), (0x06, 'ú'), (0x07, 'í'), (0x08, 'ó'), (0x09, 'ç'), (0x0B, 'Ô'), (0x0C, 'ô'),
    (0x0E, 'Á'), (0x0F, 'á'), (0x12, 'ª'), (0x13, 'Ç'), (0x14, 'À'), (0x15, '∞'), (0x16, '^'),
    (0x17, '\\'), (0x18, '€'), (0x19, 'Ó'), (0x1A, '|'), (0x1C, 'Â'), (0x1D, 'â'), (0x1E, 'Ê'),
    (0x24, 'º'), (0x40, 'Í'), (0x5B, 'Ã'), (0x5C, 'Õ'), (0x5D, 'Ú'), (0x60, '~'), (0x7B, 'ã'),
    (0x7C, 'õ'), (0x7D, '`'),
];

#[rustfmt::skip]
const TURKISH_SINGLE: Differences = &[
    (0x47, 'Ğ'), (0x49, 'İ'), (0x53, 'Ş'), (0x63, 'ç'), (0x67, 'ğ'), (0x69, 'ı'), (0x73, 'ş'),
];

#[rustfmt::skip]
const SPANISH_SINGLE: Differences = &[
    (0x09, 'ç'), (0x41, 'Á'), (0x49, 'Í'), (0x4F, 'Ó'), (0x55, 'Ú'), (0x61, 'á'), (0x69, 'í'),
    (0x6F, 'ó'), (0x75, 'ú'),
];

#[rustfmt::skip]
const PORTUGUESE_SINGLE: Differences = &[
    (0x05, 'ê'), (0x09, 'ç'), (0x0B, 'Ô'), (0x0C, 'ô'), (0x0E, 'Á'), (0x0F, 'á'), (0x12, 'Φ'),
    (0x13, 'Γ'), (0x15, 'Ω'), (0x16, 'Π'), (0x17, 'Ψ'), (0x18, 'Σ'), (0x19, 'Θ'), (0x1F, 'Ê'),
    (0x41, 'À'), (0x49, 'Í'), (0x4F, 'Ó'), (0x55, 'Ú'), (0x5B, 'Ã'), (0x5C, 'Õ'), (0x61, 'Â'),
    (0x69, 'í'), (0x6F, 'ó'), (0x75, 'ú'), (0x7B, 'ã'), (0x7C, 'õ'), (0x7F, 'â'),
];

/// By the language of the locking table, and then by that of the single one.
const NAMES: [[&str; 4]; 4] = [
    ["gsm", "gsm+tr", "gsm+es", "gsm+pt"],
    ["gsm-tr", "gsm-tr+tr", "gsm-tr+es", "gsm-tr+pt"],
    ["gsm-es", "gsm-es+tr", "gsm-es+es", "gsm-es+pt"],
    ["gsm-pt", "gsm-pt+tr", "gsm-pt+es", "gsm-pt+pt"],
];

impl Language {
    const ALL: [Self; 4] = [Self::None, Self::Turkish, Self::Spanish, Self::Portuguese];
}

impl Tables {
    /// The tables of the languages with these numbers, if both are known.
    pub(super) fn new(locking: u8, single: u8) -> Option<Self> {
        let language = |number| Language::ALL.get(usize::from(number)).copied();
        Some(Self {
            locking: language(locking)?,
            single: language(single)?,
        })
    }

    pub(super) fn all() -> impl Iterator<Item = Self> {
        let with = |locking| Language::ALL.map(|single| Self { locking, single });
        Language::ALL.into_iter().flat_map(with)
    }

    pub(super) fn name(self) -> &'static str {
        NAMES[self.locking as usize][self.single as usize]
    }

    /// What `septet` stands for, where the default alphabet has another character.
    pub(super) fn plain(self, septet: u8) -> Option<char> {
        let differences = match self.locking {
            // The standard has no locking table for Spanish.
            Language::None | Language::Spanish => &[],
            Language::Turkish => TURKISH_LOCKING,
            Language::Portuguese => PORTUGUESE_LOCKING,
        };
        find(differences, septet)
    }

    /// What `septet` stands for after an escape, where the default extension has nothing.
    pub(super) fn escaped(self, septet: u8) -> Option<char> {
        let differences = match self.single {
            Language::None => &[],
            Language::Turkish => TURKISH_SINGLE,
            Language::Spanish => SPANISH_SINGLE,
            Language::Portuguese => PORTUGUESE_SINGLE,
        };
        find(differences, septet)
    }
}

pub(super) fn find(table: &[(u8, char)], septet: u8) -> Option<char> {
    let entry = table.iter().find(|entry| entry.0 == septet);
    entry.map(|entry| entry.1)
}
