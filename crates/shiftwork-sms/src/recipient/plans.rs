//! What libphonenumber's numbering plans say of digits that begin with a country code.
//!
//! Whether a number is accepted rests on prefixes and lengths alone: the lists of assigned ranges
//! would refuse each range that a carrier opens after this program was built. Those lists only
//! choose between two readings, and recognise numbers that are not mobiles.

use phonenumber::Metadata;
use phonenumber::metadata::{DATABASE, Descriptor};

use super::error::RecipientError;

/// Fewer digits than this, if they are not a mobile's, are taken for a short code.
pub(super) const SHORTEST_FIXED_LINE: usize = 9;

/// Room for every pattern of every plan. The usual 100 are fewer than North America alone has, so
/// one of its numbers would have them all compiled again.
const PATTERNS: usize = 4096;

/// Digits cut after their country code.
struct Digits<'a> {
    code: &'a str,
    national: &'a str,
    /// The main one comes first.
    plans: Vec<&'static Metadata>,
}

/// Checks a mobile's length, and drops any prefix that was left behind its country code.
pub(super) fn international(digits: &str) -> Result<String, RecipientError> {
    let parts = split(digits).ok_or(RecipientError::NoCountry)?;
    let Digits { code, national, .. } = parts;
    let mut plans = parts.plans.iter();
    let number = plans.find_map(|plan| subscriber(plan, national).map(str::to_owned));
    number
        .or_else(|| by_parsing_rule(parts.plans[0], national))
        .map(|number| format!("{code}{number}"))
        .or_else(|| without_old_marker(digits))
        .ok_or(RecipientError::NotOfCountry(parts.plans[0].country_code()))
}

/// The stored form of a mobile, or of an assigned number of any other kind.
pub(super) fn any_number(digits: &str) -> Option<String> {
    let other = || is_assigned(digits).then(|| digits.to_owned());
    international(digits).ok().or_else(other)
}

/// Whether the digits are in a range that is known to be in use, for any kind of line.
pub(super) fn is_assigned(digits: &str) -> bool {
    is_assigned_mobile(digits)
        || digits.len() >= SHORTEST_FIXED_LINE
            && is_in(digits, |plan| {
                let kinds = plan.descriptors();
                [
                    kinds.fixed_line(),
                    kinds.toll_free(),
                    kinds.shared_cost(),
                    kinds.premium_rate(),
                    kinds.personal_number(),
                    kinds.voip(),
                    kinds.uan(),
                ]
            })
}

pub(super) fn is_assigned_mobile(digits: &str) -> bool {
    is_in(digits, |plan| [plan.descriptors().mobile()])
}

/// Whether the digits have the general shape of their country's numbers, assigned or not.
pub(super) fn is_plausible(digits: &str) -> bool {
    international(digits).is_ok_and(|number| number == digits)
        && split(digits).is_some_and(
            |Digits {
                 national, plans, ..
             }| {
                (plans.iter()).any(|plan| matches(plan.descriptors().general(), national))
            },
        )
}

/// Whether the digits begin with a country code, or are the beginning of one.
pub(super) fn may_begin_number(digits: &str) -> bool {
    let mut codes = DATABASE.iter().map(|plan| plan.country_code().to_string());
    codes.any(|code| code.starts_with(digits) || digits.starts_with(&code))
}

pub(super) fn is_country_code(digits: &str) -> bool {
    split(digits).is_some_and(|parts| parts.national.is_empty())
}

/// `national` without its trunk prefix, if that is as long as a mobile number of the plan.
pub(super) fn subscriber<'a>(plan: &Metadata, national: &'a str) -> Option<&'a str> {
    let fits = |number: &&str| has_mobile_length(plan, number);
    let Some(trunk) = plan
        .national_prefix()
        .filter(|trunk| national.starts_with(trunk))
    else {
        return Some(national).filter(fits);
    };
    // Other trunk prefixes than 0, such as Russia's 8, may also be a number's own first digit.
    let whole = Some(national).filter(|_| trunk != "0");
    Some(&national[trunk.len()..])
        .filter(|number| fits(number) && !number.starts_with('0'))
        .or(whole.filter(fits))
}

/// Applies the plan's rule for all else that is dialed before or within a number: a second trunk
/// prefix, a carrier's code, or Argentina's `15`, which becomes its mobile marker.
pub(super) fn by_parsing_rule(plan: &Metadata, national: &str) -> Option<String> {
    let found = plan.national_prefix_for_parsing()?.captures(national)?;
    let prefix = found.get(0).filter(|prefix| prefix.start() == 0)?;
    let mut number = String::new();
    // As in libphonenumber, the prefix is rewritten if the pattern's last group took part.
    if let Some(rule) = plan.national_prefix_transform_rule()
        && found.get(found.len() - 1).is_some()
    {
        found.expand(rule, &mut number);
    }
    number += &national[prefix.end()..];
    (subscriber(plan, &number) == Some(&number)).then_some(number)
}

/// A mobile's number as it is today, where networks still name it with an old marker or with none.
pub(super) fn with_current_marker(digits: &str) -> Option<String> {
    let insert_9 = |at| format!("{}9{}", &digits[..at], &digits[at..]);
    match digits.as_bytes() {
        _ if !is_digits(digits) => None,
        // Argentina has a 9 before the area code, and Brazil one after it. Brazil's numbers of
        // eight digits that begin with 7 are still assigned, to radio lines.
        [b'5', b'4', b'1'..=b'3', ..] if digits.len() == 12 => Some(insert_9(2)),
        [b'5', b'5', _, _, b'6' | b'8' | b'9', ..] if digits.len() == 12 => Some(insert_9(4)),
        _ => without_old_marker(digits),
    }
}

/// The inverse of [`with_current_marker`].
pub(super) fn with_other_marker(digits: &str) -> Option<String> {
    let other = match (digits.get(..2)?, digits.len()) {
        _ if !is_digits(digits) => return None,
        ("52", 12) => format!("521{}", &digits[2..]),
        ("54", 13) => format!("54{}", &digits[3..]),
        ("55", 13) => format!("{}{}", &digits[..4], &digits[5..]),
        _ => return None,
    };
    (with_current_marker(&other)? == digits).then_some(other)
}

/// Mexico gave up the 1 after its country code in 2019, and libphonenumber has dropped the rule.
pub(super) fn without_old_marker(digits: &str) -> Option<String> {
    let national = digits.strip_prefix("521").filter(|rest| rest.len() == 10)?;
    Some(format!("52{national}"))
}

pub(super) fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn split(digits: &str) -> Option<Digits<'_>> {
    // No country code is the beginning of another.
    (1..=3)
        .filter(|_| !digits.starts_with('0'))
        .find_map(|length| {
            let (code, national) = digits.split_at_checked(length)?;
            let plans = DATABASE.by_code(&code.parse::<u16>().ok()?)?;
            Some(Digits {
                code,
                national,
                plans,
            })
        })
}

fn has_mobile_length(plan: &Metadata, number: &str) -> bool {
    (plan.descriptors().mobile()).is_some_and(|mobile| has_length(mobile, number))
}

fn has_length(kind: &Descriptor, number: &str) -> bool {
    let mut lengths = kind.possible_length().iter();
    lengths.any(|&length| usize::from(length) == number.len())
}

/// `Descriptor::is_match` is content with a match of the number's beginning.
fn matches(kind: &Descriptor, national: &str) -> bool {
    let whole = format!("^(?x:{})$", kind.national_number().as_str());
    let cache = DATABASE.cache();
    let mut cache = crate::process::lock(&cache);
    cache.set_capacity(PATTERNS);
    (cache.compile(&whole)).is_ok_and(|pattern| pattern.is_match(national))
}

fn is_in<const N: usize>(digits: &str, kinds: fn(&Metadata) -> [Option<&Descriptor>; N]) -> bool {
    split(digits).is_some_and(
        |Digits {
             national, plans, ..
         }| {
            let fits = |plan: &&Metadata| matches(plan.descriptors().general(), national);
            let mut kinds = plans.into_iter().filter(fits).flat_map(kinds).flatten();
            kinds.any(|kind| has_length(kind, national) && matches(kind, national))
        },
    )
}
