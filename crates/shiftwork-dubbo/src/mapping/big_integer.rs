//! `BigInteger`, which Hessian writes as its fields: a sign, and 32-bit words with the highest first.

use std::fmt::Write;

use crate::value::{List, Object, Value};

pub(super) const CLASS: &str = "java.math.BigInteger";

/// Changing the base takes time that grows with the square of the length.
const MOST_DIGITS: usize = 10_000;
/// Enough for any number of that many digits.
const MOST_WORDS: usize = 1039;
const NINE_DIGITS: u64 = 1_000_000_000;

pub(super) fn parse(text: &str) -> Option<Object> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    if !(1..=MOST_DIGITS).contains(&digits.len()) {
        return None;
    }
    // The lowest first.
    let mut words: Vec<u32> = Vec::new();
    for digit in digits.chars() {
        let mut carry = u64::from(digit.to_digit(10)?);
        for word in &mut words {
            carry += u64::from(*word) * 10;
            (*word, carry) = (carry as u32, carry >> 32);
        }
        words.extend((carry > 0).then_some(carry as u32));
    }
    let sign = i32::from(!words.is_empty()) * if text.starts_with('-') { -1 } else { 1 };
    let words = List::from_iter(words.iter().rev().map(|word| word.cast_signed()));
    Some(
        Object::new(CLASS)
            .with("signum", sign)
            .with("mag", words.typed("[int")),
    )
}

pub(super) fn print(number: &Value) -> Option<String> {
    let words = number["mag"]
        .as_list()
        .filter(|it| it.len() <= MOST_WORDS)?;
    // The lowest first.
    let mut groups: Vec<u64> = Vec::new();
    for word in words {
        let mut carry = u64::from(word.as_i32()?.cast_unsigned());
        for group in &mut groups {
            carry += *group << 32;
            (*group, carry) = (carry % NINE_DIGITS, carry / NINE_DIGITS);
        }
        while carry > 0 {
            groups.push(carry % NINE_DIGITS);
            carry /= NINE_DIGITS;
        }
    }
    let sign = if number["signum"].as_i32()? < 0 {
        "-"
    } else {
        ""
    };
    let mut text = format!("{sign}{}", groups.pop().unwrap_or(0));
    for group in groups.iter().rev() {
        write!(text, "{group:09}").ok()?;
    }
    Some(text)
}
