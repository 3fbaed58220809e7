//! What must hold for any bytes that a decoder is given. The property tests and the fuzz targets
//! both call these, which panic if it does not.

use shiftwork_call::Frame;

use crate::cmpp::pdu::Layout;
use crate::dialect::{Dialect, Incoming, Notice};
use crate::settings::{Alphabet, Concatenation, LinkSettings, Protocol, ReceiptIds};
use crate::smpp::pdu::Role;
use crate::text::{Encoding, join};
use crate::{cmpp, smpp};

const ALPHABETS: [Alphabet; 5] = [
    Alphabet::Gsm,
    Alphabet::GsmPacked,
    Alphabet::Ascii,
    Alphabet::Latin1,
    Alphabet::Ucs2,
];

/// Reads `frame` as both ends of a CMPP link would, in both versions.
pub fn cmpp(frame: &[u8]) {
    for (protocol, layout) in [(Protocol::Cmpp2, Layout::V2), (Protocol::Cmpp3, Layout::V3)] {
        if let Ok(cmpp::pdu::Pdu::Submit(submit)) = cmpp::pdu::Pdu::decode(layout, frame) {
            submit.content.part().text();
        }
        receive(&cmpp::Cmpp::new(&link(protocol)), frame, 12);
    }
}

/// Reads `frame` as an SMPP link would, with several settings.
pub fn smpp(frame: &[u8]) {
    let ids = [
        ReceiptIds::Same,
        ReceiptIds::HexDecimal,
        ReceiptIds::DecimalHex,
    ];
    for (alphabet, receipt_ids) in ALPHABETS.into_iter().zip(ids) {
        let mut link = link(Protocol::Smpp);
        (link.alphabet, link.smpp.receipt_ids) = (Some(alphabet), receipt_ids);
        receive(&smpp::Smpp::new(&link, Role::Transceiver), frame, 16);
    }
}

/// Decodes `bytes` in every encoding. Then sends them, as text, over a link whose settings come
/// from the first three, and reads that text back.
pub fn text(bytes: &[u8]) {
    for encoding in Encoding::all() {
        assert!(!join([(encoding, bytes)]).contains('\0'));
    }
    let [choice, first, last, text @ ..] = bytes else {
        return;
    };
    let mut link = link(Protocol::Smpp);
    link.alphabet = Some(ALPHABETS[usize::from(choice % 5)]);
    link.smpp.concatenation =
        [Concatenation::Udh, Concatenation::Udh16, Concatenation::Sar][usize::from(choice % 3)];
    (link.reserved_first, link.reserved_last) = (usize::from(first % 31), usize::from(last % 31));
    let text = String::from_utf8_lossy(text).replace('\0', "");
    let Ok(split) = link.split(&text) else { return };

    let mut read_one_by_one = String::new();
    for part in split.parts(u16::from_be_bytes([*first, *choice])) {
        assert!(!part.bytes.is_empty());
        let message = smpp::content::write(&part, &link);
        let unpacked = part.encoding == Encoding::Gsm && link.alphabet == Some(Alphabet::Gsm);
        assert!(message.text.len() <= if unpacked { 160 } else { 140 });
        assert_eq!(smpp::content::read(&message, &link), part);
        read_one_by_one += &part.text();
    }
    assert_eq!(read_one_by_one, text);
}

fn link(protocol: Protocol) -> LinkSettings {
    LinkSettings::new(protocol, "127.0.0.1:1", "900001", "888888")
}

/// Every request gets an answer that is a whole frame, and what is passed on can be stored.
fn receive<D: Dialect>(dialect: &D, frame: &[u8], header_len: usize) {
    if let Ok(Some(len)) = dialect.frame_len(frame) {
        assert!(len >= header_len);
    }
    let _ = dialect.check_greeting(&dialect.greeting(1).expect("a login"), frame);
    let is_request = matches!(dialect.classify(frame), Frame::Request(_));
    let answer = match dialect.decode(frame) {
        Ok(Incoming::Notice { notice, stored, .. }) => {
            let strings = match notice {
                Notice::Report(it) => [it.id.text, it.recipient.text, it.status, it.raw].concat(),
                Notice::Inbound(it) => [it.part.text(), it.from.text, it.to].concat(),
            };
            assert!(!strings.contains('\0'));
            stored
        }
        Ok(Incoming::Unreadable(refusal)) => refusal,
        Ok(Incoming::Answer(_) | Incoming::LoggedOut) | Err(_) => return assert!(!is_request),
    };
    let answer = dialect.encode(1, &answer).expect("an answer");
    assert_eq!(dialect.frame_len(&answer).ok(), Some(Some(answer.len())));
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::{Index, select};
    use proptest::test_runner::RngSeed;

    pub(crate) fn seeded() -> ProptestConfig {
        ProptestConfig {
            cases: 500,
            rng_seed: RngSeed::Fixed(7),
            failure_persistence: None,
            ..ProptestConfig::default()
        }
    }

    /// One of `frames`, with some bytes changed and perhaps its end cut off.
    pub(crate) fn damaged(frames: Vec<Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
        (
            select(frames),
            vec(any::<(Index, u8)>(), 0..6),
            any::<Option<Index>>(),
        )
            .prop_map(|(mut frame, changes, cut)| {
                for (place, byte) in changes {
                    *place.get_mut(&mut frame) = byte;
                }
                frame.truncate(cut.map_or(frame.len(), |cut| cut.index(frame.len())));
                frame
            })
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_character_is_replaced_dropped_or_cut_in_two(
            settings: [u8; 3],
            text in "[a-z @€{\n]{1,500}|[ -~\r]{1,400}|[a-zéÿ]{1,300}|[好😀a]{1,200}",
        ) {
            super::text(&[&settings, text.as_bytes()].concat());
        }

        #[test]
        fn any_bytes_decode_as_text(bytes in vec(any::<u8>(), 0..200)) {
            super::text(&bytes);
        }
    }
}
