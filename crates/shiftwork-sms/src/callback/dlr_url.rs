//! Kannel's `dlr-url`: a URL whose `%` escapes are filled in for each report. Every value is
//! percent-encoded, and a `%` before anything else stays as it is.

use jiff::Timestamp;

use super::MAX_URL;

/// The bits of `dlr-mask`, each of which is also what `%d` gives.
pub(crate) const DELIVERED: u8 = 1;
pub(crate) const UNDELIVERED: u8 = 2;
pub(crate) const ACCEPTED: u8 = 8;
pub(crate) const REFUSED: u8 = 16;

/// What has become of a message.
#[derive(Default)]
pub(crate) struct Report<'a> {
    /// One bit of the mask.
    pub(crate) kind: u8,
    /// The gateway's answer or its report, in words.
    pub(crate) text: &'a str,
    pub(crate) message: i64,
    pub(crate) gateway: &'a str,
    pub(crate) gateway_id: &'a str,
    /// For a request that named none.
    pub(crate) sender: &'a str,
    pub(crate) at: Timestamp,
}

/// Fills in what a report gives back just as the request had it. The result is still a template.
///
/// A few bytes may ask for a long value many times, so it stops once the result is too long to use.
pub(crate) fn with_request(template: &str, username: &str, to: &str, from: Option<&str>) -> String {
    let mut length = 0;
    substitute(template, |escape| {
        let value = match escape {
            _ if length > MAX_URL => return None,
            'n' => username.to_owned(),
            'p' => to.to_owned(),
            'q' => with_plus(to),
            'P' => from?.to_owned(),
            'Q' => with_plus(from?),
            _ => return None,
        };
        length += value.len();
        Some(encode(&value).replace('%', "%%"))
    })
}

/// The URL to call.
pub(crate) fn with_report(template: &str, report: &Report) -> String {
    let words: Vec<_> = report.text.split_whitespace().collect();
    let mut arguments = words.iter().copied().skip(1);
    substitute(template, |escape| {
        let value = match escape {
            '%' => return Some("%".into()),
            'd' => report.kind.to_string(),
            'A' | 'b' => report.text.into(),
            'a' => words.join(" "),
            'k' => words.first().copied().unwrap_or_default().into(),
            's' | 'S' => arguments.next().unwrap_or_default().into(),
            'r' => Vec::from_iter(arguments.clone()).join(" "),
            'F' => report.gateway_id.into(),
            'i' => report.gateway.into(),
            'I' => report.message.to_string(),
            'P' => report.sender.into(),
            'Q' => with_plus(report.sender),
            't' => report.at.strftime("%F %T").to_string(),
            'T' => report.at.as_second().to_string(),
            // Kannel has these for messages from handsets. They say nothing of a report.
            'c' | 'm' | 'M' => "-1".into(),
            'C' => "UTF-8".into(),
            'O' => "00".into(),
            'B' | 'D' | 'f' | 'o' | 'R' | 'u' | 'v' => String::new(),
            _ => return None,
        };
        Some(encode(&value))
    })
}

/// A URL such as the template will give, to check before any report is known.
pub(crate) fn example(template: &str) -> String {
    let report = Report {
        text: "a b c",
        gateway: "a",
        gateway_id: "a",
        sender: "a",
        ..Report::default()
    };
    with_report(template, &report)
}

/// A stored report in the form that Kannel passes on, and that its clients' patterns expect. An SMPP
/// receipt is stored without its last field, which quotes the message, and with its tagged
/// parameters in that place.
pub(crate) fn receipt(raw: &str) -> String {
    let tags = [
        " receipted_message_id:",
        " message_state:",
        " network_error_code:",
    ];
    let first_tag = tags.iter().filter_map(|tag| raw.find(tag)).min();
    match &raw[..first_tag.unwrap_or(raw.len())] {
        fields if fields.contains(" stat:") => format!("{fields} text:"),
        _ => raw.into(),
    }
}

fn substitute(template: &str, mut value: impl FnMut(char) -> Option<String>) -> String {
    let (mut filled, mut rest) = (String::new(), template.chars());
    while let Some(character) = rest.next() {
        match (character == '%').then(|| rest.next()).flatten() {
            Some(escape) => filled += &value(escape).unwrap_or_else(|| format!("%{escape}")),
            None => filled.push(character),
        }
    }
    filled
}

fn encode(value: &str) -> String {
    form_urlencoded::byte_serialize(value.as_bytes()).collect()
}

fn with_plus(number: &str) -> String {
    (number.strip_prefix("00")).map_or_else(|| number.into(), |rest| format!("+{rest}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receipt_ends_in_an_empty_text() {
        for tags in ["", " receipted_message_id:7 message_state:DELIVRD"] {
            let raw = format!("id:7 stat:DELIVRD err:000{tags}");
            assert_eq!(receipt(&raw), "id:7 stat:DELIVRD err:000 text:");
        }
        let only_tags = "receipted_message_id:7 message_state:DELIVRD";
        assert_eq!(receipt(only_tags), only_tags);
    }

    #[test]
    fn a_template_cannot_multiply_a_long_value() {
        let filled = with_request(&"%P".repeat(1000), "", "", Some(&"a".repeat(1000)));
        assert!((MAX_URL + 1..3 * MAX_URL).contains(&filled.len()));
    }

    #[test]
    fn values_stay_values_and_other_percent_signs_stay_too() {
        let template = "/%p/%q/%P?n=%n&d=%d&A=%A&k=%k&s=%s&r=%r&t=%t&F=%F&kept=%2F%x%%d%";
        let template = with_request(template, "é %d", "0044", None);
        let report = Report {
            kind: REFUSED,
            text: "NACK/1 a&b=c #d %d",
            gateway_id: "../x",
            sender: "Shop",
            ..Report::default()
        };
        assert_eq!(
            with_report(&template, &report),
            "/0044/%2B44/Shop?n=%C3%A9+%25d&d=16&A=NACK%2F1+a%26b%3Dc+%23d+%25d&k=NACK%2F1\
             &s=a%26b%3Dc&r=%23d+%25d&t=1970-01-01+00%3A00%3A00&F=..%2Fx&kept=%2F%x%d%"
        );
    }
}
