//! A setting that cannot work, and the checks that several settings share.

/// A setting that cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{key}` {problem}")]
pub struct SettingError {
    /// Its name, such as `account` or `cmpp.fee_code`.
    pub key: &'static str,
    /// What is wrong, worded to follow the name. It never quotes the value.
    pub problem: String,
}

impl SettingError {
    pub(crate) fn new(key: &'static str, problem: impl Into<String>) -> Self {
        Self {
            key,
            problem: problem.into(),
        }
    }
}

pub(super) fn require(
    key: &'static str,
    holds: bool,
    problem: impl Into<String>,
) -> Result<(), SettingError> {
    if holds {
        Ok(())
    } else {
        Err(SettingError::new(key, problem))
    }
}

/// Checks that `value` can go into a protocol field of `most` characters.
pub(super) fn fits(key: &'static str, value: &str, most: usize) -> Result<(), SettingError> {
    let printable = value
        .chars()
        .all(|character| matches!(character, ' '..='~'));
    require(
        key,
        printable,
        "may hold only ASCII letters, digits and signs",
    )?;
    require(
        key,
        value.len() <= most,
        format!(
            "has {} characters, and the protocol has room for {most}",
            value.len()
        ),
    )
}
