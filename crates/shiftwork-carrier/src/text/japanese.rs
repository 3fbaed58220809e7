//! The two JIS character sets that SMPP names.
//!
//! It does not say how their codes are put into bytes. Gateways send them bare, or as ISO-2022-JP,
//! EUC-JP or Shift_JIS, and the bytes show which.

use encoding_rs::{EUC_JP, ISO_2022_JP, SHIFT_JIS};

use super::exactly;

const ESCAPE: u8 = 0x1B;

/// What EUC-JP puts before a code of each set.
pub(super) const X_0208: &[u8] = &[];
pub(super) const X_0212: &[u8] = &[0x8F];

/// The text, unless `bytes` are in none of those forms, or may as well be a Latin word.
pub(super) fn decode(set: &[u8], bytes: &[u8]) -> Option<String> {
    if !bytes.is_ascii() {
        // Shift_JIS would read most of EUC-JP as half-width kana, which neither set has.
        return exactly(EUC_JP, bytes).or_else(|| exactly(SHIFT_JIS, bytes));
    }
    if bytes.contains(&ESCAPE) {
        return exactly(ISO_2022_JP, bytes);
    }
    if bytes.iter().all(u8::is_ascii_alphanumeric) {
        return None;
    }
    let mut euc = Vec::new();
    for code in bytes.chunks(2) {
        euc.extend(set);
        euc.extend(code.iter().map(|byte| byte | 0x80));
    }
    exactly(EUC_JP, &euc)
}
