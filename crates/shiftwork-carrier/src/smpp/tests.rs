mod alphabets;
mod receipts;

use proptest::collection::vec;
use proptest::prelude::*;
use shiftwork_call::{Frame, Protocol as _};

use super::Smpp;
use super::pdu::{self, Address, Pdu, Role, ShortMessage};
use crate::dialect::{Dialect, Incoming, Notice};
use crate::fuzz::tests::{damaged, seeded};
use crate::{
    Alphabet, Concatenation, Delivery, LinkSettings, Outcome, Protocol, ReceiptIds, Report,
    Submission,
};

fn settings() -> LinkSettings {
    LinkSettings::new(Protocol::Smpp, "127.0.0.1:2775", "shop", "secret")
}

fn client(settings: &LinkSettings) -> Smpp {
    Smpp::new(settings, Role::Transceiver)
}

fn bytes(spaced: &str) -> Vec<u8> {
    hex::decode(spaced.replace(' ', "")).unwrap()
}

fn request(settings: &LinkSettings, from: &str, text: &str) -> ShortMessage {
    request_of(settings, from, settings.split(text).unwrap().part(1, 7))
}

fn request_of(settings: &LinkSettings, from: &str, part: crate::Part) -> ShortMessage {
    let expires_at = "2026-01-02T03:04:05Z".parse().ok();
    match client(settings).request(&Submission {
        to: &"4477".into(),
        from: Some(&from.into()),
        part: &part,
        expires_at,
    }) {
        Pdu::SubmitSm(message) => *message,
        other => panic!("{other:?}"),
    }
}

fn answer(settings: &LinkSettings, status: u32, id: &str) -> Outcome {
    let frame = Pdu::Response {
        request: pdu::SUBMIT_SM,
        status,
        id: id.into(),
    }
    .encode(1);
    match client(settings).decode(&frame).unwrap() {
        Incoming::Answer(outcome) => outcome,
        other => panic!("{other:?}"),
    }
}

fn delivery(esm_class: u8, data_coding: u8, text: &[u8], parameters: &[(u16, &[u8])]) -> Vec<u8> {
    let parameters = parameters
        .iter()
        .map(|&(tag, value)| (tag, value.into()))
        .collect();
    let from = Address {
        text: "+4477".into(),
        ..Address::default()
    };
    let message = ShortMessage {
        from,
        esm_class,
        data_coding,
        text: text.into(),
        parameters,
        ..ShortMessage::default()
    };
    Pdu::DeliverSm(Box::new(message)).encode(5)
}

fn notice(settings: &LinkSettings, frame: &[u8]) -> Notice {
    match client(settings).decode(frame).unwrap() {
        Incoming::Notice { notice, .. } => notice,
        other => panic!("{other:?}"),
    }
}

fn receipt(settings: &LinkSettings, text: &str, parameters: &[(u16, &[u8])]) -> Report {
    match notice(
        settings,
        &delivery(pdu::RECEIPT, 0, text.as_bytes(), parameters),
    ) {
        Notice::Report(report) => report,
        other => panic!("{other:?}"),
    }
}

fn inbound_text(frame: &[u8]) -> String {
    match notice(&settings(), frame) {
        Notice::Inbound(inbound) => inbound.part.text(),
        other => panic!("{other:?}"),
    }
}

fn ids_match(receipt_ids: ReceiptIds, in_response: &str, in_receipt: &str) -> bool {
    let mut settings = settings();
    settings.smpp.receipt_ids = receipt_ids;
    let Outcome::Accepted(id) = answer(&settings, 0, in_response) else {
        panic!("not accepted")
    };
    let report = receipt(&settings, &format!("id:{in_receipt} stat:DELIVRD"), &[]);
    id.exact_key() == report.id.exact_key()
}

#[test]
fn the_bind_asks_for_version_3_4() {
    let expected = "00000021 00000009 00000000 00000001 73686f7000 73656372657400 00 34 00 00 00";
    assert_eq!(client(&settings()).greeting(1).unwrap(), bytes(expected));
}

#[test]
fn a_submission_has_the_standards_layout() {
    let frame = Pdu::SubmitSm(Box::new(request(&settings(), "Shop", "@$_"))).encode(2);
    let expected = "0000002c 00000004 00000000 00000002 00 0500 53686f7000 0101 3434373700 \
                    00 00 00 00 00 01 00 00 00 03 000211";
    assert_eq!(frame, bytes(expected));
}

#[test]
fn each_alphabet_has_its_own_bytes_and_coding() {
    let sent = |alphabet, data_coding, text| {
        let mut settings = LinkSettings {
            alphabet: Some(alphabet),
            ..settings()
        };
        settings.smpp.data_coding = data_coding;
        let message = request(&settings, "", text);
        (message.data_coding, hex::encode(message.text))
    };
    assert_eq!(sent(Alphabet::Gsm, None, "@€"), (0, "001b65".into()));
    assert_eq!(
        sent(Alphabet::GsmPacked, None, "hello"),
        (0, "e8329bfd06".into())
    );
    assert_eq!(sent(Alphabet::Ascii, None, "@$_"), (1, "40245f".into()));
    assert_eq!(sent(Alphabet::Ascii, Some(0), "@$_"), (0, "40245f".into()));
    assert_eq!(sent(Alphabet::Latin1, None, "ê"), (3, "ea".into()));
    assert_eq!(
        sent(Alphabet::Latin1, Some(0), "😀"),
        (8, "d83dde00".into())
    );
}

#[test]
fn a_long_message_is_marked_as_the_link_wants() {
    let first = |concatenation| {
        let mut settings = settings();
        settings.smpp.concatenation = concatenation;
        request(&settings, "", &"a".repeat(161))
    };
    let (narrow, wide, sar) = (
        first(Concatenation::Udh),
        first(Concatenation::Udh16),
        first(Concatenation::Sar),
    );
    assert_eq!(
        (narrow.esm_class, narrow.text.len(), &narrow.text[..6]),
        (0x40, 159, &[5, 0, 3, 7, 2, 1][..])
    );
    assert_eq!(
        (wide.esm_class, wide.text.len(), &wide.text[..7]),
        (0x40, 159, &[6, 8, 4, 0, 7, 2, 1][..])
    );
    assert_eq!((sar.esm_class, sar.text.len()), (0, 152));
    assert_eq!(
        sar.parameters,
        [(0x020C, vec![0, 7]), (0x020E, vec![2]), (0x020F, vec![1])]
    );
}

#[test]
fn the_senders_type_follows_from_its_form_unless_set() {
    let mut settings = settings();
    let from = |settings: &LinkSettings, from| {
        let Address { ton, npi, text } = request(settings, from, "a").from;
        format!("{ton}/{npi} {text}")
    };
    let found =
        ["", "Shop", "12345", "+4412", "447700900123"].map(|sender| from(&settings, sender));
    assert_eq!(
        found,
        [
            "0/0 ",
            "5/0 Shop",
            "3/0 12345",
            "1/1 4412",
            "1/1 447700900123"
        ]
    );
    (settings.smpp.source_ton, settings.smpp.source_npi) = (Some(0), Some(1));
    assert_eq!(from(&settings, "12345"), "0/1 12345");
}

#[test]
fn the_expiry_is_sent_only_when_asked_for() {
    assert_eq!(request(&settings(), "", "a").valid_until, "");
    let settings = LinkSettings {
        send_expiry: true,
        ..settings()
    };
    assert_eq!(request(&settings, "", "a").valid_until, "260102030405000+");
}

#[test]
fn a_bind_refusal_with_a_one_byte_body_names_its_cause() {
    let refusal = bytes("00000011 80000009 00000053 00000001 00");
    let error = client(&settings())
        .check_greeting(&[], &refusal)
        .unwrap_err();
    assert!(error.to_string().starts_with("bad system_type"), "{error}");
}

#[test]
fn statuses_are_classified_and_a_link_can_add_its_own() {
    let settings = LinkSettings {
        retry_codes: vec![0x45],
        throttle_codes: vec![0x14],
        ..settings()
    };
    assert!(matches!(answer(&settings, 0x58, ""), Outcome::Throttled(_)));
    assert!(matches!(answer(&settings, 0x14, ""), Outcome::Throttled(_)));
    assert!(matches!(answer(&settings, 0x08, ""), Outcome::Retry(_)));
    assert!(matches!(answer(&settings, 0x45, ""), Outcome::Retry(_)));
    assert!(
        matches!(answer(&settings, 0x0B, ""), Outcome::Refused(it) if it.code == "smpp:0x0B" && it.blames_message)
    );
    assert!(
        matches!(answer(&settings, 0x401, ""), Outcome::Refused(it) if it.code == "smpp:0x401" && !it.blames_message)
    );
}

#[test]
fn a_nack_fails_its_request_and_nothing_else_passes_for_an_answer() {
    let decode = |frame| client(&settings()).decode(&bytes(frame)).ok();
    assert!(matches!(
        decode("00000010 80000000 00000058 00000001"),
        Some(Incoming::Answer(Outcome::Throttled(_)))
    ));
    assert_eq!(decode("00000010 80000000 00000000 00000001"), None);
    assert_eq!(decode("00000010 80000009 00000000 00000001"), None);
}

#[test]
fn an_id_may_be_long_or_lack_its_nul() {
    let long = "Z".repeat(70);
    assert!(
        matches!(answer(&settings(), 0, &long), Outcome::Accepted(id) if id.exact_key() == long)
    );
    let bare = client(&settings())
        .decode(&bytes("00000012 80000004 00000000 00000001 3432"))
        .unwrap();
    assert!(matches!(bare, Incoming::Answer(Outcome::Accepted(id)) if id.key == "42"));
}

#[test]
fn an_absurd_id_is_cut_alike_in_the_answer_and_the_receipt() {
    let id = "Z".repeat(5000);
    let Outcome::Accepted(answered) = answer(&settings(), 0, &id) else {
        panic!("not accepted")
    };
    assert_eq!(answered.key.len(), 256);
    let text = format!("id:{id}");
    for parameter in [(0x0424, text.as_bytes()), (0x001E, id.as_bytes())] {
        assert_eq!(receipt(&settings(), "", &[parameter]).id, answered);
    }
}

#[test]
fn ids_match_across_bases_only_where_the_link_says_so() {
    assert!(ids_match(ReceiptIds::HexDecimal, "1c2d3e4f", "0472727119"));
    assert!(ids_match(ReceiptIds::DecimalHex, "472727119", "1C2D3E4F"));
    assert!(ids_match(
        ReceiptIds::HexDecimal,
        "100000000000000000",
        "295147905179352825856"
    ));
    assert!(ids_match(ReceiptIds::HexDecimal, "1c2d3e4f", "1C2D3E4F"));
    assert!(!ids_match(ReceiptIds::HexDecimal, "10", "10"));
    assert!(!ids_match(ReceiptIds::Same, "1c2d3e4f", "0472727119"));
}

#[test]
fn ids_match_despite_leading_zeros_and_the_case_of_hex() {
    assert!(ids_match(
        ReceiptIds::Same,
        "07310000000000000000555",
        "7310000000000000000555"
    ));
    assert!(ids_match(ReceiptIds::Same, "00AB-cd", "ab-CD"));
    assert!(ids_match(ReceiptIds::Same, "000", "0"));
    assert!(!ids_match(ReceiptIds::Same, "xYz", "xyz"));
}

#[test]
fn a_receipts_text_is_read_loosely_and_never_past_text() {
    let report = receipt(
        &settings(),
        "msgid:9 ID: a_1 done date:260102030405 Stat:undeliv err:x Text:id:2 stat:DELIVRD",
        &[],
    );
    assert_eq!(
        (&report.id.key[..], report.state, &report.recipient.text[..]),
        ("a_1", Delivery::Undelivered, "+4477")
    );
    assert_eq!(
        report.raw,
        "msgid:9 ID: a_1 done date:260102030405 Stat:undeliv err:x"
    );
    assert_eq!(
        receipt(&settings(), "id:1 text:stat:DELIVRD", &[]).state,
        Delivery::Pending
    );
    assert_eq!(receipt(&settings(), "id: stat:DELIVRD", &[]).id.key, "");
}

#[test]
fn a_receipts_parameters_outrank_its_text() {
    let parameters: [(u16, &[u8]); 3] =
        [(0x001E, b"no-nul"), (0x0427, &[5]), (0x0423, &[3, 0, 0, 1])];
    let report = receipt(&settings(), "id:1 stat:DELIVRD", &parameters);
    assert_eq!(
        (&report.id.key[..], &report.status[..]),
        ("no-nul", "UNDELIV")
    );
    assert!(report.raw.ends_with("network_error_code:03000001"));
}

#[test]
fn notices_that_are_not_final_are_pending() {
    for stat in ["ENROUTE", "ACCEPTD"] {
        assert_eq!(
            receipt(&settings(), &format!("id:1 stat:{stat}"), &[]).state,
            Delivery::Pending
        );
    }
    let intermediate = notice(&settings(), &delivery(0x20, 0, b"id:1 stat:UNDELIV", &[]));
    assert!(matches!(intermediate, Notice::Report(report) if report.state == Delivery::Pending));
}

#[test]
fn a_handset_cannot_pass_for_a_receipt() {
    assert_eq!(
        inbound_text(&delivery(0, 0, b"id:1 stat:DELIVRD", &[])),
        "id:1 stat:DELIVRD"
    );
    let unmarked = delivery(0, 0, b"", &[(0x001E, b"1\0"), (0x0427, &[2])]);
    assert!(matches!(notice(&settings(), &unmarked), Notice::Report(_)));
}

#[test]
fn inbound_text_is_found_wherever_it_is_put() {
    assert_eq!(
        inbound_text(&delivery(0, 8, b"", &[(0x0424, b"\x4F\x60")])),
        "你"
    );
    assert_eq!(inbound_text(&delivery(0, 0xF1, b"\x00", &[])), "@");
    assert_eq!(inbound_text(&delivery(0, 0xF5, b"\x00", &[])), "00");
    let data_sm =
        bytes("00000022 00000103 00000000 00000001 00 01013100 01013200 00 00 00 04240002 4869");
    assert_eq!(inbound_text(&data_sm), "Hi");
}

#[test]
fn the_gateways_own_requests_are_answered() {
    let client = client(&settings());
    let answer = |request| match client.classify(&bytes(request)) {
        Frame::Answer(answer) | Frame::Goodbye(answer) => answer,
        _ => panic!("no answer to {request}"),
    };
    assert_eq!(
        answer("00000010 00000015 00000000 00000009"),
        bytes("00000010 80000015 00000000 00000009")
    );
    assert_eq!(
        answer("00000010 00000006 00000000 00000009"),
        bytes("00000010 80000006 00000000 00000009")
    );
    assert_eq!(
        answer("00000010 00010200 00000000 00000009"),
        bytes("00000010 80000000 00000003 00000009")
    );

    let Incoming::Notice {
        stored, try_later, ..
    } = client.decode(&delivery(0, 0, b"a", &[])).unwrap()
    else {
        panic!("no notice")
    };
    assert_eq!(
        stored.encode(5),
        bytes("00000011 80000005 00000000 00000005 00")
    );
    assert_eq!(
        try_later.unwrap().encode(5),
        bytes("00000011 80000005 00000064 00000005 00")
    );
}

fn samples() -> Vec<Vec<u8>> {
    vec![
        delivery(
            4,
            0,
            b"id:0472727119 sub:001 stat:DELIVRD err:000 text:hi",
            &[(0x001E, b"1c\0"), (0x0427, &[2])],
        ),
        delivery(0x40, 0, b"\x05\x00\x03\x01\x02\x01hello", &[]),
        delivery(
            0,
            8,
            b"",
            &[
                (0x0424, b"\xD8\x3D"),
                (0x020C, &[0, 1]),
                (0x020E, &[2]),
                (0x020F, &[1]),
            ],
        ),
        Pdu::Response {
            request: pdu::SUBMIT_SM,
            status: 0,
            id: "1c".into(),
        }
        .encode(1),
        client(&settings()).greeting(1).unwrap(),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_frames_are_survived(frame in damaged(samples())) {
        crate::fuzz::smpp(&frame);
    }

    #[test]
    fn a_message_reads_back_as_it_was_written(
        esm_class: u8, data_coding: u8, ton: u8, from in "[!-~]{0,25}",
        text in vec(any::<u8>(), 0..=254),
        parameters in vec((any::<u16>(), vec(any::<u8>(), 0..9)), 0..4),
    ) {
        let from = Address { ton, npi: 1, text: from };
        let message = ShortMessage { from, esm_class, data_coding, text, parameters, ..ShortMessage::default() };
        let pdu = Pdu::DeliverSm(Box::new(message));
        prop_assert_eq!(Pdu::decode(&pdu.encode(1)), Ok(pdu));
    }

    #[test]
    fn every_number_matches_itself_in_the_other_base(id: u128) {
        let (hex, decimal) = (format!("{id:X}"), format!("{id:010}"));
        prop_assert!(ids_match(ReceiptIds::HexDecimal, &hex, &decimal));
        prop_assert!(ids_match(ReceiptIds::DecimalHex, &decimal, &hex));
    }
}

#[test]
fn a_flash_message_has_class_0_in_gsm_or_ucs2() {
    use crate::Alphabet::{Ascii, Gsm, GsmPacked, Latin1};
    for (alphabet, text, data_coding, spaced) in [
        (Gsm, "Hi@", 0x10, "486900"),
        (GsmPacked, "Hi", 0x10, "c834"),
        (Gsm, "好", 0x18, "597d"),
        (Ascii, "Hi", 0x18, "0048 0069"),
        (Latin1, "é", 0x18, "00e9"),
    ] {
        let mut link = LinkSettings::new(crate::Protocol::Smpp, "", "", "");
        link.alphabet = Some(alphabet);
        let part = link.split_as(text, true).unwrap().part(1, 7);
        let message = request_of(&link, "1", part.clone());
        assert_eq!(
            (message.data_coding, &message.text),
            (data_coding, &bytes(spaced))
        );
        assert_eq!(super::content::read(&message, &link), part);
    }
}
