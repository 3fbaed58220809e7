use shiftwork_carrier::{Encoding, LinkSettings, Protocol, TextError};

fn link(protocol: Protocol) -> LinkSettings {
    LinkSettings::new(protocol, "127.0.0.1:1", "900001", "")
}

/// The bytes in each part.
fn sizes(link: &LinkSettings, text: &str) -> Vec<usize> {
    link.split(text)
        .unwrap()
        .parts(0)
        .map(|part| part.bytes.len())
        .collect()
}

#[test]
fn each_encoding_fills_one_message_and_then_its_parts() {
    let (smpp, cmpp) = (link(Protocol::Smpp), link(Protocol::Cmpp3));
    assert_eq!(sizes(&smpp, &"a".repeat(160)), [160]);
    assert_eq!(sizes(&smpp, &"a".repeat(161)), [153, 8]);
    assert_eq!(sizes(&cmpp, &"a".repeat(140)), [140]);
    assert_eq!(sizes(&cmpp, &"a".repeat(141)), [134, 7]);
    for link in [smpp, cmpp] {
        assert_eq!(sizes(&link, &"好".repeat(70)), [140]);
        assert_eq!(sizes(&link, &"好".repeat(71)), [67 * 2, 4 * 2]);
    }
}

#[test]
fn cmpp_can_be_given_the_standards_159_ascii_characters() {
    let mut link = link(Protocol::Cmpp2);
    link.cmpp.long_ascii = true;
    assert_eq!(sizes(&link, &"a".repeat(159)), [159]);
    assert_eq!(sizes(&link, &"a".repeat(160)), [153, 7]);
    assert_eq!(sizes(&link, &"好".repeat(71)), [67 * 2, 4 * 2]);
}

#[test]
fn an_escape_or_a_surrogate_pair_moves_whole_to_the_next_part() {
    let link = link(Protocol::Smpp);
    assert_eq!(link.split("€").unwrap().part(1, 0).bytes, [0x1B, 0x65]);
    assert_eq!(
        sizes(&link, &format!("{}€{}", "a".repeat(152), "a".repeat(10))),
        [152, 12]
    );
    assert_eq!(sizes(&link, &"😀".repeat(36)), [66 * 2, 6 * 2]);
}

#[test]
fn room_is_left_for_what_the_channel_adds() {
    let signed = LinkSettings {
        reserved_first: 6,
        ..link(Protocol::Cmpp3)
    };
    assert_eq!(sizes(&signed, &"好".repeat(134)), [61 * 2, 67 * 2, 6 * 2]);
    assert_eq!(sizes(&signed, &"好".repeat(64)), [64 * 2]);
    assert_eq!(sizes(&signed, &"好".repeat(65)), [61 * 2, 4 * 2]);

    let footed = LinkSettings {
        reserved_last: 6,
        ..link(Protocol::Cmpp3)
    };
    assert_eq!(sizes(&footed, &"好".repeat(128)), [67 * 2, 61 * 2]);
    assert_eq!(sizes(&footed, &"好".repeat(129)), [67 * 2, 61 * 2, 2]);
}

#[test]
fn the_character_that_forced_ucs2_is_named() {
    let forced = |protocol, text| {
        let split = link(protocol).split(text).unwrap();
        (split.encoding(), split.forced_by())
    };
    assert_eq!(
        forced(Protocol::Smpp, "Ça coûte 5€ ’"),
        (Encoding::Ucs2, Some('û'))
    );
    assert_eq!(forced(Protocol::Smpp, "a`b"), (Encoding::Ucs2, Some('`')));
    assert_eq!(
        forced(Protocol::Smpp, "a\u{1B}"),
        (Encoding::Ucs2, Some('\u{1B}'))
    );
    assert_eq!(forced(Protocol::Smpp, "é £5\r\n"), (Encoding::Gsm, None));
    assert_eq!(forced(Protocol::Cmpp2, "a`b\t"), (Encoding::Ascii, None));
    assert_eq!(forced(Protocol::Cmpp2, "é"), (Encoding::Ucs2, Some('é')));
}

#[test]
fn a_text_has_from_1_to_255_parts() {
    let link = link(Protocol::Smpp);
    assert_eq!(link.split("").unwrap_err(), TextError::Empty);
    assert_eq!(
        link.split(&"a".repeat(153 * 255)).unwrap().parts(0).count(),
        255
    );
    assert_eq!(
        link.split(&"a".repeat(153 * 255 + 1)).unwrap_err(),
        TextError::TooLong { parts: 256 }
    );
}
