//! A gateway's ids, and the forms in which one id may come back in a report.

use crate::settings::ReceiptIds;

/// Twice what SMPP allows. Changing an id's base takes time by the square of its length.
const LONGEST_NUMBER: usize = 128;

/// A gateway's name for a part that it accepted. It is not unique for ever, nor between accounts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GatewayId {
    /// As the gateway wrote it; in decimal for CMPP.
    pub text: String,
    /// What to look it up by: in lower case, and a number in the base of the gateway's answers,
    /// without leading zeros. Empty if the gateway gave no id.
    pub key: String,
}

impl GatewayId {
    /// An id as a gateway's answer gives it.
    pub fn new(text: String) -> Self {
        Self {
            key: key(&text),
            text,
        }
    }

    /// An id as an SMPP receipt gives it.
    pub(crate) fn in_receipt(text: String, ids: ReceiptIds) -> Self {
        let rebased = match ids {
            ReceiptIds::Same => None,
            ReceiptIds::HexDecimal => rebase(&text, 10, 16),
            ReceiptIds::DecimalHex => rebase(&text, 16, 10),
        };
        Self {
            key: rebased.unwrap_or_else(|| key(&text)),
            text,
        }
    }

    /// Equal in an answer and its report, where the gateway does as its settings say. Letter case
    /// does not tell numbers or UUIDs apart, but any other id may depend on it.
    pub fn exact_key(&self) -> &str {
        if is_hex(&self.text) {
            &self.key
        } else {
            &self.text
        }
    }

    /// The keys that a report's id would have, had the gateway written it in another base.
    pub fn keys_in_other_bases(&self) -> Vec<String> {
        let text = &self.text;
        let keys = [Some(key(text)), rebase(text, 10, 16), rebase(text, 16, 10)];
        let keys = keys.into_iter().flatten();
        keys.filter(|key| *key != self.key).collect()
    }
}

fn is_hex(id: &str) -> bool {
    id.bytes()
        .all(|byte| byte.is_ascii_hexdigit() || byte == b'-')
}

fn key(id: &str) -> String {
    let zeros = match is_hex(id) {
        true => id.len() - id.trim_start_matches('0').len(),
        false => 0,
    };
    id[zeros.min(id.len().saturating_sub(1))..].to_ascii_lowercase()
}

/// The number `id` in another base, as a key. Ids can exceed any integer type.
fn rebase(id: &str, from: u32, to: u32) -> Option<String> {
    if id.is_empty() || id.len() > LONGEST_NUMBER {
        return None;
    }
    let mut low_first = vec![0];
    for digit in id.chars() {
        let mut carry = digit.to_digit(from)?;
        for place in &mut low_first {
            carry += *place * from;
            (*place, carry) = (carry % to, carry / to);
        }
        while carry > 0 {
            low_first.push(carry % to);
            carry /= to;
        }
    }
    low_first
        .iter()
        .rev()
        .map(|&digit| char::from_digit(digit, to))
        .collect()
}
