//! Receipts as gateways really write them.

use super::*;
use crate::GatewayId;

const TEXT: &str = "id:7001 sub:001 dlvrd:001 submit date:2601020304 done date:2601020305 \
                    stat:DELIVRD err:000 text:Your parcel is on its way";

fn read(esm_class: u8, data_coding: u8, text: &[u8]) -> Report {
    match notice(&settings(), &delivery(esm_class, data_coding, text, &[])) {
        Notice::Report(report) => report,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_header_or_its_mere_flag_changes_nothing() {
    let plain = read(0x04, 0, TEXT.as_bytes());
    assert_eq!(
        (&plain.id.key[..], plain.state),
        ("7001", Delivery::Delivered)
    );
    for header in ["", "05 00 03 2a 01 01", "06 08 04 12 20 02 01"] {
        for (coding, text) in [(0, TEXT.into()), (8, crate::text::ucs2(&TEXT[..100]))] {
            let content = [bytes(header), text].concat();
            for esm_class in [0x04, 0x44] {
                assert_eq!(read(esm_class, coding, &content), plain, "{header}");
            }
        }
    }
}

#[test]
fn a_delivery_acknowledgement_is_a_receipt_and_a_users_is_a_reply() {
    assert_eq!(read(0x08, 0, TEXT.as_bytes()).state, Delivery::Delivered);
    assert_eq!(inbound_text(&delivery(0x10, 0, b"STOP", &[])), "STOP");
}

#[test]
fn the_usual_words_for_not_final_are_known() {
    for stat in ["ACKED", "BUFFERD", "BUFFRED", "queued", "SUBMITD"] {
        let report = receipt(&settings(), &format!("id:1 stat:{stat}"), &[]);
        assert_eq!(report.state, Delivery::Pending, "{stat}");
    }
}

#[test]
fn a_links_own_words_come_first() {
    let link = LinkSettings {
        delivered_states: vec!["0".into(), "acceptd".into()],
        pending_states: vec!["SENT".into()],
        ..settings()
    };
    let state = |stat, parameters| receipt(&link, &format!("id:1 stat:{stat}"), parameters).state;
    assert_eq!(state("0", &[]), Delivery::Delivered);
    assert_eq!(state("ACCEPTD", &[]), Delivery::Delivered);
    assert_eq!(state("DELIVRD", &[]), Delivery::Delivered);
    assert_eq!(state("Sent", &[]), Delivery::Pending);
    assert_eq!(state("1", &[]), Delivery::Undelivered);
    assert_eq!(state("SENT", &[(0x0427, &[7])]), Delivery::Pending);
    assert_eq!(state("0", &[(0x0427, &[5])]), Delivery::Undelivered);
}

#[test]
fn a_word_has_one_meaning() {
    let problem = |delivered: &str, pending: &str| {
        let link = LinkSettings {
            delivered_states: vec![delivered.into()],
            pending_states: vec![pending.into()],
            ..settings()
        };
        link.check().err().map(|error| error.key)
    };
    assert_eq!(problem("0", "SENT"), None);
    assert_eq!(problem("", "SENT"), Some("delivered_states"));
    assert_eq!(problem("0", "ON ITS WAY"), Some("pending_states"));
    assert_eq!(problem("sent", "SENT"), Some("pending_states"));
}

#[test]
fn a_number_has_a_key_in_each_other_base() {
    let others = |text: &str| GatewayId::new(text.into()).keys_in_other_bases();
    assert_eq!(others("0016"), ["10", "22"]);
    assert_eq!(others("1F"), ["31"]);
    assert!(others("7").is_empty());
    assert!(others("SAR-1").is_empty());
    let rebased = GatewayId::in_receipt("16".into(), ReceiptIds::HexDecimal);
    assert_eq!(rebased.keys_in_other_bases(), ["16", "22"]);
}
