use super::*;
use crate::cmpp::Cmpp;
use crate::cmpp::pdu::{self as cmpp_pdu, Layout};
use crate::dialect::Dialect;
use crate::message::Submission;
use crate::smpp::Smpp;
use crate::smpp::pdu::{self as smpp_pdu, Role, ShortMessage};

const ALL: Reveal = Reveal {
    texts: true,
    numbers: true,
};
const NUMBER: &str = "8613912345678";

fn links() -> [LinkSettings; 3] {
    [Protocol::Smpp, Protocol::Cmpp2, Protocol::Cmpp3]
        .map(|protocol| LinkSettings::new(protocol, "127.0.0.1:1", "900001", "hunter22"))
}

/// A login, and the submission of the first part of `text`.
fn frames(link: &LinkSettings, text: &str) -> [Vec<u8>; 2] {
    fn of(dialect: impl Dialect, submission: &Submission<'_>) -> [Vec<u8>; 2] {
        let submit = dialect.encode(2, &dialect.request(submission));
        [dialect.greeting(1).unwrap(), submit.unwrap()]
    }
    let submission = Submission {
        to: &NUMBER.into(),
        from: None,
        part: &link.split(text).unwrap().part(1, 7),
        expires_at: None,
    };
    match link.protocol {
        Protocol::Smpp => of(Smpp::new(link, Role::Transceiver), &submission),
        _ => of(Cmpp::new(link), &submission),
    }
}

fn spaced(bytes: &[u8]) -> String {
    Vec::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))).join(" ")
}

/// Whether `text` is in the words, or in the hex.
fn tells(description: &Description, text: &str) -> [bool; 2] {
    let Description { fields, hex } = description;
    [
        fields.contains(text),
        hex.contains(&spaced(text.as_bytes())),
    ]
}

#[test]
fn a_login_never_shows_its_password_or_authenticator() {
    for link in links() {
        let login = describe(&frames(&link, "Hi")[0], &link, ALL);
        assert_eq!(tells(&login, "900001"), [true; 2], "{login:?}");
        assert_eq!(tells(&login, "hunter"), [false; 2]);
        let hidden = if link.protocol == Protocol::Smpp {
            9
        } else {
            16
        };
        assert_eq!(login.hex.matches("**").count(), hidden, "{login:?}");
    }
    for (link, layout) in links()[1..].iter().zip([Layout::V2, Layout::V3]) {
        let answer = cmpp_pdu::Pdu::ConnectResp {
            status: 0,
            digest: [0xEE; 16],
            version: 0x30,
        };
        let answer = answer.encode(layout, 1);
        for len in 0..=answer.len() {
            let mut cut = answer[..len].to_vec();
            cut.iter_mut()
                .skip(3)
                .take(1)
                .for_each(|it| *it = len as u8);
            assert!(!describe(&cut, link, ALL).hex.contains("ee"), "{len}");
        }
    }
    let outbind = b"\0\0\0\x1c\0\0\0\x0b\0\0\0\0\0\0\0\x01id\0hunter22\0";
    let outbind = describe(outbind, &links()[0], ALL);
    assert_eq!(tells(&outbind, "hunter"), [false; 2]);
}

#[test]
fn texts_and_numbers_are_shown_only_when_asked_for() {
    for link in links() {
        let [_, submit] = frames(&link, "Code 4711");
        for [texts, numbers] in [[false; 2], [true, false], [false, true], [true; 2]] {
            let shown = describe(&submit, &link, Reveal { texts, numbers });
            assert_eq!(tells(&shown, "4711"), [texts; 2], "{shown:?}");
            assert_eq!(tells(&shown, "91234"), [numbers; 2], "{shown:?}");
            assert!(numbers || shown.fields.contains("\"861******5678\""));
            assert!(!shown.fields.contains("malformed"), "{shown:?}");
        }
        assert_eq!(describe(&submit, &link, ALL).hex, spaced(&submit));
        let long = &frames(&link, &"你好".repeat(50))[1];
        let long = describe(long, &link, Reveal::default());
        assert!(long.fields.contains(" udh=0"), "{long:?}");
        assert!(!long.hex.contains("4f 60"));
    }
}

#[test]
fn a_receipt_shows_its_fate_but_not_the_text_that_it_quotes() {
    let fate = "id:77 sub:001 dlvrd:001 submit date:2601010900 done date:2601010901 stat:UNDELIV";
    for quote in ["Text:Code 4711", "Code 4711"] {
        let receipt = smpp_pdu::Pdu::DeliverSm(Box::new(ShortMessage {
            esm_class: smpp_pdu::RECEIPT,
            text: format!("{fate} {quote}").into(),
            parameters: vec![(smpp_pdu::MESSAGE_STATE, vec![5]), (0x1400, NUMBER.into())],
            ..ShortMessage::default()
        }));
        let shown = describe(&receipt.encode(1), &links()[0], Reveal::default());
        assert_eq!(tells(&shown, fate), [true; 2], "{shown:?}");
        assert!(shown.fields.contains("message_state=0x05"));
        for private in ["4711", "91234"] {
            assert_eq!(tells(&shown, private), [false; 2]);
        }
    }
}

#[test]
fn a_frame_that_is_cut_or_garbled_is_described_all_the_same() {
    let mut random = fastrand::Rng::with_seed(7);
    for link in links() {
        let [_, submit] = frames(&link, "ZEBRA 4711");
        for len in 4..submit.len() {
            let mut frame = submit[..len].to_vec();
            frame[..4].copy_from_slice(&(len as u32).to_be_bytes());
            let shown = describe(&frame, &link, Reveal::default());
            assert_eq!(
                [tells(&shown, "ZEB"), tells(&shown, "91234")],
                [[false; 2]; 2]
            );
            frame[random.usize(..len)] = random.u8(..);
            let shown = describe(&frame, &link, ALL);
            assert_eq!(shown.hex.len(), 3 * len - 1);
            assert!(!shown.fields.contains('\n'));
        }
    }
}
