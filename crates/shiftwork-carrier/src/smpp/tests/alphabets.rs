//! The alphabets of replies.

use super::*;
use crate::Encoding;

fn text(data_coding: u8, spaced: &str) -> String {
    inbound_text(&delivery(0, data_coding, &bytes(spaced), &[]))
}

fn headed(spaced: &str) -> String {
    inbound_text(&delivery(pdu::HAS_HEADER, 0, &bytes(spaced), &[]))
}

#[test]
fn every_alphabet_that_smpp_names_is_decoded() {
    assert_eq!(text(6, "c1c2bebf"), "СТОП");
    assert_eq!(text(7, "e4f1f8"), "הסר");
    assert_eq!(text(10, "1b2442 4464 3b5f 1b2842"), "停止");
    assert_eq!(text(13, "3021"), "丂");
    assert_eq!(text(14, "b0c5 bace"), "거부");
    for form in [
        "4464 3b5f",
        "c4e4 bbdf",
        "92e2 8e7e",
        "1b2442 4464 3b5f 1b2842",
    ] {
        assert_eq!(text(5, form), "停止", "{form}");
    }
}

#[test]
fn a_coding_with_a_class_or_flags_is_still_text() {
    for coding in [0x18, 0x1B, 0x48, 0x58, 0x5B, 0xE8] {
        assert_eq!(text(coding, "0054 0044"), "TD", "{coding:#x}");
    }
    for coding in [0x10, 0x40, 0x51, 0xC8, 0xD0, 0xF1] {
        assert_eq!(text(coding, "5444 00"), "TD@", "{coding:#x}");
    }
}

#[test]
fn what_cannot_be_read_for_certain_is_kept_as_hex() {
    // Data, pictograms, reserved values and compressed text.
    for coding in [2, 4, 9, 11, 0x14, 0x1C, 0x20, 0x28, 0x68, 0x80, 0xF4] {
        assert_eq!(text(coding, "5444"), "5444", "{coding:#x}");
    }
    assert_eq!(text(1, "c3a9"), "c3a9");
    assert_eq!(text(7, "c1"), "c1");
    assert_eq!(text(14, "b0"), "b0");
    // Two rare kanji, or STOP.
    assert_eq!(text(5, "53544f50"), "53544f50");
    // The tables of Hindi. Without an escape, a single shift table changes nothing.
    assert_eq!(headed("03 250106 2f41"), "2f41");
    assert_eq!(headed("03 240106 1b19"), "1b19");
    assert_eq!(headed("03 240106 5444"), "TD");
}

#[test]
fn a_header_selects_national_tables() {
    assert_eq!(headed("03 240101 1b49 5054414c"), "İPTAL");
    assert_eq!(headed("03 250101 40 5054414c 20 1d07"), "İPTAL şı");
    assert_eq!(headed("03 240102 53 1b69 1b65"), "Sí€");
    assert_eq!(headed("03 240103 4e 1b5b 4f 1b05"), "NÃOê");
    assert_eq!(headed("06 250103 240101 4e5b4f 1b53"), "NÃOŞ");
    assert_eq!(
        inbound_text(&delivery(0x40, 8, &bytes("03 250101 0040"), &[])),
        "@"
    );
}

#[test]
fn national_text_is_joined_from_stored_parts() {
    let parts =
        ["08 0003070201 240101 41 1b", "08 0003070202 240101 53"].map(|spaced| {
            match notice(&settings(), &delivery(0x40, 0, &bytes(spaced), &[])) {
                Notice::Inbound(inbound) => inbound.part,
                other => panic!("{other:?}"),
            }
        });
    assert_eq!(parts[1].concat, crate::Concat::new(7, 2, 2));
    let stored = (parts.iter()).map(|it| (it.encoding.as_str().parse().unwrap(), &it.bytes[..]));
    assert_eq!(crate::join(stored), "AŞ");
}

#[test]
fn every_encodings_name_reads_back() {
    for encoding in Encoding::all() {
        assert_eq!(encoding.as_str().parse(), Ok(encoding));
    }
}
