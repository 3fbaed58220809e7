//! Keeps numbers and texts out of the log.

pub(crate) use shiftwork_carrier::trace::masked;

/// The fewest digits in a number.
const MIN_DIGITS: usize = 5;

/// Words that may quote what a client sent: without the quotations, and with whatever may be a
/// number masked.
pub(crate) fn redacted(words: &str) -> String {
    // From the first quote to the last, since a quotation may hold quotes or have lost its middle.
    let unquoted = match (words.find('"'), words.rfind('"')) {
        (Some(first), Some(last)) if first < last => {
            format!("{}(…){}", &words[..first], &words[last + 1..])
        }
        (Some(only), _) => format!("{}(…)", &words[..only]),
        _ => words.to_owned(),
    };
    // Backquotes hold values too, but also the names of fields and scopes.
    let is_name = |piece: &str| piece.chars().all(|it| it.is_ascii_lowercase() || it == '_');
    let pieces = unquoted.split('`').enumerate();
    let pieces = pieces.map(|(at, piece)| {
        if at % 2 == 0 || is_name(piece) {
            piece
        } else {
            "…"
        }
    });
    masked_numbers(&Vec::from_iter(pieces).join("`"))
}

/// `words` with whatever may be a number masked.
pub(crate) fn masked_numbers(words: &str) -> String {
    let (mut out, mut rest) = (String::new(), words);
    while let Some(start) = rest.find(char::is_numeric) {
        let (before, from) = rest.split_at(start);
        let is_in_number = |char: char| char.is_numeric() || " -.()%".contains(char);
        let run = from
            .split(|char| !is_in_number(char))
            .next()
            .unwrap_or(from);
        let run = run.trim_end_matches(|char: char| !char.is_numeric());
        out += before;
        match run.matches(char::is_numeric).count() {
            ..MIN_DIGITS => out += run,
            _ => out += &masked(run),
        }
        rest = &from[run.len()..];
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotations_go_and_numbers_are_masked_however_they_are_typed() {
        for (words, expected) in [
            (
                "at most 1000 messages (1 too many)",
                "at most 1000 messages (1 too many)",
            ),
            (r#"to: "a \"b\" c" is no number"#, "to: (…) is no number"),
            (r#"text: "cut short"#, "text: (…)"),
            ("/v1/opt-outs/8613912345678", "/v1/opt-outs/861******5678"),
            (
                "+86 139-1234-5678 is listed.",
                "+86 *********5678 is listed.",
            ),
            ("`4711` is not `send_at`", "`…` is not `send_at`"),
            ("１３９１２３４５６７８", "１３******６７８"),
        ] {
            assert_eq!(redacted(words), expected);
        }
    }
}
