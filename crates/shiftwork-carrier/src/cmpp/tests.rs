use proptest::prelude::*;
use shiftwork_call::{Frame, Protocol as _};

use super::Cmpp;
use super::pdu::{Content, Deliver, Header, Layout, Pdu, StatusReport};
use crate::dialect::{Dialect, Incoming, Notice};
use crate::fuzz::tests::{damaged, seeded};
use crate::{Delivery, Inbound, LinkSettings, Outcome, Protocol, Report, Submission};

const ID: u64 = 0x110c_4141_34fd_0007;
const LAYOUTS: [Layout; 2] = [Layout::V2, Layout::V3];

fn vectors() -> impl Iterator<Item = (Layout, &'static str, Vec<u8>)> {
    include_str!("vectors.txt").lines().skip(1).map(|line| {
        let words: Vec<_> = line.split(' ').collect();
        let layout = if words[0] == "2.0" {
            Layout::V2
        } else {
            Layout::V3
        };
        (layout, words[1], hex::decode(words[2]).unwrap())
    })
}

fn vector(layout: Layout, name: &str) -> Vec<u8> {
    vectors()
        .find(|found| (found.0, found.1) == (layout, name))
        .unwrap()
        .2
}

fn settings(layout: Layout) -> LinkSettings {
    let protocol = if layout == Layout::V2 {
        Protocol::Cmpp2
    } else {
        Protocol::Cmpp3
    };
    let mut settings = LinkSettings::new(protocol, "127.0.0.1:7890", "900001", "888888");
    (settings.sender, settings.cmpp.service_id) = ("10690001".into(), "TEST".into());
    settings
}

fn client(layout: Layout) -> Cmpp {
    Cmpp::new(&settings(layout))
}

fn connect(settings: &LinkSettings, layout: Layout) -> Vec<u8> {
    Cmpp::new(settings)
        .connect("2026-01-02T03:04:05+08:00".parse().unwrap())
        .encode(layout, 1)
}

fn notice(layout: Layout, frame: &[u8]) -> Notice {
    match client(layout).decode(frame).unwrap() {
        Incoming::Notice { notice, .. } => notice,
        other => panic!("{other:?}"),
    }
}

fn deliver(layout: Layout, is_report: bool, content: Content) -> Notice {
    let deliver = Deliver {
        id: 1,
        to: "106".into(),
        service_id: String::new(),
        from: "138 ".into(),
        is_report,
        content,
    };
    notice(layout, &Pdu::Deliver(Box::new(deliver)).encode(layout, 1))
}

fn report(link: Layout, layout: Layout, stat: &str) -> Report {
    let (submitted, done) = (String::new(), String::new());
    let report = StatusReport {
        id: u64::MAX,
        stat: stat.into(),
        submitted,
        done,
        to: "+86138  ".into(),
        smsc_sequence: 9,
    };
    let Notice::Report(report) = deliver(link, true, report.encode(layout)) else {
        panic!("not a report")
    };
    report
}

fn inbound(has_header: bool, format: u8, bytes: &[u8]) -> Inbound {
    let content = Content {
        has_header,
        format,
        bytes: bytes.into(),
    };
    let Notice::Inbound(inbound) = deliver(Layout::V3, false, content) else {
        panic!("not inbound")
    };
    inbound
}

#[test]
fn every_vector_decodes_and_encodes_to_the_same_bytes() {
    assert_eq!(vectors().count(), 20);
    for (layout, name, frame) in vectors() {
        let sequence = Header::read(&frame).unwrap().0.sequence;
        assert_eq!(
            Pdu::decode(layout, &frame)
                .unwrap()
                .encode(layout, sequence),
            frame,
            "{layout:?} {name}"
        );
        assert_eq!(
            client(layout).frame_len(&frame[..4]).unwrap(),
            Some(frame.len())
        );
    }
}

#[test]
fn the_login_matches_its_vectors() {
    for layout in LAYOUTS {
        let mut settings = settings(layout);
        let (ours, mut theirs) = (connect(&settings, layout), vector(layout, "CONNECT_RESP"));
        assert_eq!(ours, vector(layout, "CONNECT"));

        settings.cmpp.verify_gateway = true;
        Cmpp::new(&settings).check_greeting(&ours, &theirs).unwrap();
        theirs[20] ^= 1;
        Cmpp::new(&settings)
            .check_greeting(&ours, &theirs)
            .unwrap_err();
        client(layout).check_greeting(&ours, &theirs).unwrap();
    }
}

#[test]
fn a_short_account_is_padded_in_its_field_and_by_choice_in_the_digest() {
    let mut settings = LinkSettings {
        account: "9001".into(),
        ..settings(Layout::V3)
    };
    for (pad_account, digest) in [
        (true, "02ecb4da74edba1ab67246698db4d3d1"),
        (false, "1002028480f160ceb636454fdc33355e"),
    ] {
        settings.cmpp.pad_account = pad_account;
        let frame = connect(&settings, Layout::V3);
        assert_eq!((frame.len(), &frame[12..18]), (39, &b"9001\0\0"[..]));
        assert_eq!(hex::encode(&frame[18..34]), digest);
    }
}

#[test]
fn a_submission_and_its_answer_match_their_vectors() {
    for layout in LAYOUTS {
        let part = settings(layout).split("你好").unwrap().part(1, 0);
        let submission = Submission {
            to: &"13800138000".into(),
            from: None,
            part: &part,
            expires_at: Some(jiff::Timestamp::MAX),
        };
        assert_eq!(
            client(layout).request(&submission).encode(layout, 2),
            vector(layout, "SUBMIT")
        );
        let answer = client(layout)
            .decode(&vector(layout, "SUBMIT_RESP"))
            .unwrap();
        assert!(
            matches!(answer, Incoming::Answer(Outcome::Accepted(id)) if id.key == ID.to_string())
        );
    }
}

#[test]
fn a_part_carries_its_place_twice_and_its_expiry_in_china_time() {
    let settings = LinkSettings {
        send_expiry: true,
        ..settings(Layout::V3)
    };
    let part = settings.split(&"a".repeat(141)).unwrap().part(2, 9);
    let expires_at = "2026-01-01T19:04:05Z".parse().ok();
    let request = Cmpp::new(&settings).request(&Submission {
        to: &"1".into(),
        from: Some(&"1069".into()),
        part: &part,
        expires_at,
    });
    let Pdu::Submit(submit) = request else {
        panic!("not a submission")
    };
    assert_eq!(
        (submit.total, submit.number, &submit.from[..]),
        (2, 2, "1069")
    );
    assert_eq!(
        submit.content,
        Content {
            has_header: true,
            format: 0,
            bytes: b"\x05\x00\x03\x09\x02\x02aaaaaaa".into()
        }
    );
    assert_eq!(submit.valid_until, "260102030405032+");
}

#[test]
fn a_report_is_matched_by_its_inner_id_and_answered_by_its_outer_one() {
    for layout in LAYOUTS {
        let incoming = client(layout)
            .decode(&vector(layout, "DELIVER_report"))
            .unwrap();
        let Incoming::Notice {
            notice: Notice::Report(report),
            stored,
            ..
        } = incoming
        else {
            panic!("not a report")
        };
        assert_eq!(
            (report.id.key, report.state),
            (ID.to_string(), Delivery::Delivered)
        );
        assert_eq!(report.recipient.text, "13800138000");
        assert_eq!(stored.encode(layout, 3), vector(layout, "DELIVER_RESP"));
    }
}

#[test]
fn an_inbound_message_needs_no_tail() {
    for layout in LAYOUTS {
        let frame = vector(layout, "DELIVER_MO");
        for frame in [&frame[..], &frame[..frame.len() - 8]] {
            let Notice::Inbound(inbound) = notice(layout, frame) else {
                panic!("not inbound")
            };
            assert_eq!(
                [inbound.part.text(), inbound.from.text, inbound.to],
                ["你好", "13800138000", "10690001"]
            );
        }
    }
}

#[test]
fn inbound_text_is_read_in_each_format() {
    assert_eq!(inbound(false, 0, b"TD").part.text(), "TD");
    assert_eq!(inbound(false, 15, b"\xC4\xE3\xBA\xC3").part.text(), "你好");
    assert_eq!(inbound(false, 4, b"\x00\xFF").part.text(), "00ff");
    let wide = inbound(true, 8, b"\x06\x08\x04\x01\x02\x03\x02\x4F\x60");
    assert_eq!(
        (wide.part.text(), wide.part.concat),
        ("你".into(), crate::Concat::new(0x102, 3, 2))
    );
    assert_eq!(wide.from.text, "138");
}

#[test]
fn a_format_with_a_message_class_is_still_text() {
    for format in [0x18, 0x19, 0x48, 0xE0] {
        assert_eq!(inbound(false, format, b"\0T\0D").part.text(), "TD");
    }
    assert_eq!(inbound(false, 0x10, b"a@_").part.text(), "a@_");
    assert_eq!(inbound(false, 0xF5, b"TD").part.text(), "5444");
}

#[test]
fn bytes_that_are_not_the_ascii_they_claim_to_be_are_kept_as_hex() {
    assert_eq!(inbound(false, 0, b"\xC4\xE3").part.text(), "c4e3");
}

#[test]
fn a_refusal_with_no_authenticator_names_its_cause() {
    let bodies: [&[u8]; 4] = [&[3], &[3, 0x20], &[0, 0, 0, 3], &[0, 0, 0, 3, 0x30]];
    for (layout, body) in LAYOUTS
        .into_iter()
        .flat_map(|it| bodies.map(|body| (it, body)))
    {
        let mut refusal = vector(layout, "CONNECT_RESP")[..12].to_vec();
        refusal.extend(body);
        refusal[3] = refusal.len() as u8;
        let error =
            (client(layout).check_greeting(&vector(layout, "CONNECT"), &refusal)).unwrap_err();
        assert_eq!(
            error.to_string(),
            "the account or password is wrong (CMPP status 3)"
        );
    }
}

#[test]
fn a_report_is_read_behind_a_header_or_its_mere_flag() {
    for layout in LAYOUTS {
        let Ok(Pdu::Deliver(plain)) = Pdu::decode(layout, &vector(layout, "DELIVER_report")) else {
            panic!("not a delivery")
        };
        let expected = deliver(layout, true, plain.content.clone());
        for header in [&[][..], &[5, 0, 3, 42, 2, 1]] {
            let content = Content {
                has_header: true,
                format: 0,
                bytes: [header, &plain.content.bytes].concat(),
            };
            assert_eq!(deliver(layout, true, content), expected);
        }
    }
}

#[test]
fn the_other_versions_layout_is_understood() {
    for (link, other) in [(Layout::V2, Layout::V3), (Layout::V3, Layout::V2)] {
        let report = report(link, other, "DELIVRD");
        assert_eq!(
            (&report.id.text[..], &report.recipient.text[..]),
            ("18446744073709551615", "+86138")
        );
        assert!(report.raw.ends_with("sequence:9"));
        client(link)
            .check_greeting(&vector(link, "CONNECT"), &vector(other, "CONNECT_RESP"))
            .unwrap();
        let throttled = Pdu::SubmitResp { id: 0, result: 8 }.encode(other, 1);
        assert!(matches!(
            client(link).decode(&throttled).unwrap(),
            Incoming::Answer(Outcome::Throttled(_))
        ));
    }
}

#[test]
fn only_delivrd_is_a_success_and_acceptd_is_not_final() {
    let state = |stat| report(Layout::V3, Layout::V3, stat).state;
    assert_eq!(state("ACCEPTD"), Delivery::Pending);
    for stat in ["EXPIRED", "UNDELIV", "UNKNOWN", "MK:0012", "BLACK"] {
        assert_eq!(state(stat), Delivery::Undelivered);
    }
}

#[test]
fn the_gateways_own_requests_are_answered() {
    let client = client(Layout::V3);
    let heartbeat = client.classify(&vector(Layout::V3, "ACTIVE_TEST"));
    assert!(
        matches!(heartbeat, Frame::Answer(answer) if answer == vector(Layout::V3, "ACTIVE_TEST_RESP"))
    );
    let logout = client.classify(&vector(Layout::V3, "TERMINATE"));
    assert!(
        matches!(logout, Frame::Goodbye(answer) if hex::encode(&answer) == "0000000c8000000200000006")
    );
    let cut_short = client
        .decode(&vector(Layout::V3, "DELIVER_MO")[..40])
        .unwrap();
    assert_eq!(
        cut_short,
        Incoming::Unreadable(Pdu::DeliverResp {
            id: ID + 1,
            result: 1
        })
    );
}

#[test]
fn an_impossible_length_breaks_the_stream() {
    let len = |len: u32| {
        client(Layout::V3)
            .frame_len(&len.to_be_bytes())
            .ok()
            .flatten()
    };
    assert_eq!(
        [len(11), len(12), len(4096), len(4097)],
        [None, Some(12), Some(4096), None]
    );
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_frames_are_survived(frame in damaged(vectors().map(|vector| vector.2).collect())) {
        crate::fuzz::cmpp(&frame);
    }

    #[test]
    fn a_delivery_reads_back_as_it_was_written(
        v3: bool, id: u64, is_report: bool, has_header: bool, format: u8,
        to in "[0-9]{0,21}", from in "[0-9]{0,21}", service_id in "[A-Z]{0,10}",
        bytes in proptest::collection::vec(any::<u8>(), 0..=255),
    ) {
        let layout = LAYOUTS[usize::from(v3)];
        let content = Content { has_header, format, bytes };
        let pdu = Pdu::Deliver(Box::new(Deliver { id, to, service_id, from, is_report, content }));
        prop_assert_eq!(Pdu::decode(layout, &pdu.encode(layout, 1)), Ok(pdu));
    }
}

#[test]
fn every_part_of_a_flash_message_has_format_24_and_is_ucs2() {
    let split = settings(Layout::V3)
        .split_as(&"a".repeat(71), true)
        .unwrap();
    assert_eq!(split.count(), 2);
    for part in split.parts(9) {
        let content = Content::new(&part);
        assert_eq!((content.format, &content.bytes[6..8]), (24, &b"\0a"[..]));
        assert_eq!(content.part(), part);
    }
}
