//! Recognises one handset under the spellings of its number.
//!
//! With no `region` in the settings, numbers are stored as they were typed. A Chinese gateway names
//! a mobile with or without its 86, whichever way it was given.

/// The one form in which all the spellings of a number agree.
pub(crate) fn handset(number: &str) -> &str {
    let number = number.strip_prefix("00").unwrap_or(number);
    match number.strip_prefix("86") {
        Some(mobile) if is_chinese_mobile(mobile) => mobile,
        _ => number,
    }
}

/// The ways in which `number` may have been stored.
pub(crate) fn spellings(number: &str) -> Vec<String> {
    let handset = handset(number);
    let prefixes: &[&str] = match is_chinese_mobile(handset) {
        true => &["", "00", "86", "0086"],
        false => &["", "00"],
    };
    let spell = |prefix: &&str| [prefix, handset].concat();
    prefixes.iter().map(spell).collect()
}

fn is_chinese_mobile(number: &str) -> bool {
    number.len() == 11 && number.starts_with('1')
}
