//! The Hessian codec.

use proptest::collection::vec;
use proptest::prelude::*;
use shiftwork_dubbo::hessian::{decode, encode};
use shiftwork_dubbo::{List, Map, Object, Value};

use crate::support::{bytes, seeded};

#[track_caller]
fn check(value: impl Into<Value>, listing: &str) {
    let value = value.into();
    assert_eq!(encode(&value).unwrap(), bytes(listing));
    assert_eq!(decode(&bytes(listing)).unwrap(), value);
}

#[track_caller]
fn check_reading(listing: &str, value: impl Into<Value>) {
    assert_eq!(decode(&bytes(listing)).unwrap(), value.into());
}

#[track_caller]
fn check_refusal(input: &[u8], problem: &str) {
    let error = decode(input).map(drop).unwrap_err().to_string();
    assert!(error.starts_with(problem), "{error}");
}

#[test]
fn scalars_take_their_shortest_form() {
    check(Value::Null, "4e");
    check([true, false], "7a 54 46");
    check(
        [4, -17, 2048, 262_144],
        "7c 94 c7 ef d4 08 00 49 00 04 00 00",
    );
    check([-16, 47, -2048, -262_144], "7c 80 bf c0 00 d0 00 00");
    check(
        [0_i64, 16, 2048, 262_144],
        "7c e0 f8 10 3c 08 00 59 00 04 00 00",
    );
    check(1_i64 << 31, "4c 00 00 00 00 80 00 00 00");
    check(
        [0.0, 1.0, -128.0, 128.0, 12.25],
        "7d 5b 5c 5d 80 5e 00 80 5f 00 00 2f da",
    );
    check(-0.0, "44 80 00 00 00 00 00 00 00");
    check(
        [Value::Date(60_000), Value::Date(1)],
        "7a 4b 00 00 00 01 4a 00 00 00 00 00 00 00 01",
    );
    check(["", "é", "😀"], "7b 00 01 c3 a9 02 ed a0 bd ed b8 80");
    check(vec![1_u8, 2], "22 01 02");
}

#[test]
fn types_and_classes_are_spelled_once() {
    let strings = |text| List::from_iter([text]).typed("[string");
    check(
        [strings("a"), strings("b")],
        "7a 71 07 '[string' 01 'a' 71 90 01 'b'",
    );
    let point = |x| Object::new("P").with("x", x);
    check([point(1), point(2)], "7a 43 01 'P' 91 01 'x' 60 91 60 92");
    check(
        Map::new().with("k", "v").typed("T"),
        "4d 01 'T' 01 'k' 01 'v' 5a",
    );
}

#[test]
fn forms_that_only_other_writers_use_are_read() {
    check_reading("57 91 92 5a", [1, 2]);
    check_reading("55 01 'T' 91 5a", List::from_iter([1]).typed("T"));
    check_reading("52 00 01 ed a0 bd 53 00 01 ed b8 80", "😀");
    check_reading("02 ed a0 bd 'a'", "\u{fffd}a");
    check_reading("41 00 01 07 21 08", vec![7_u8, 8]);
    check_reading("43 01 'A' 90 43 01 'B' 90 4f 91", Object::new("B"));
}

#[test]
fn a_shared_value_is_copied_and_defines_nothing_twice() {
    let map = Value::from(Map::new().with("k", "v"));
    check_reading("7a 48 01 'k' 01 'v' 5a 51 91", [map.clone(), map]);

    let first = Value::from(List::from_iter([Object::new("A")]).typed("S"));
    let second = Value::from(List::from_iter([Object::new("B")]).typed("T"));
    check_reading(
        "7d 71 01 'S' 43 01 'A' 90 60  51 91  71 01 'T' 43 01 'B' 90 61  71 91 61  51 93",
        [first.clone(), first, second.clone(), second.clone(), second],
    );
}

#[test]
fn a_cycle_leads_to_the_right_ancestor_wherever_it_is_copied() {
    check(
        Object::new("E").with("cause", Value::Cycle(0)),
        "43 01 'E' 91 05 'cause' 60 51 90",
    );
    // root = [[child], child], where child = [root].
    let child = |levels| Value::from([Value::Cycle(levels)]);
    check_reading("7a 79 79 51 90 51 92", [[child(2)].into(), child(1)]);
    // root = [a, b], where a = ["a", b] and b = ["b", a].
    let pair = |outer: &str, inner: &str| {
        Value::from([Value::from(outer), [inner.into(), Value::Cycle(1)].into()])
    };
    check_reading(
        "7a 7a 01 'a' 7a 01 'b' 51 91 51 92",
        [pair("a", "b"), pair("b", "a")],
    );
    assert!(encode(&[Value::Cycle(1)].into()).is_err());
}

#[test]
fn long_text_and_data_are_cut_into_chunks_between_characters() {
    for len in [1023, 1024, 0x7fff, 0x8000, 0x8001, 0x1_0000, 200_000] {
        for value in [
            Value::from("x".repeat(len)),
            ("x".repeat(len) + "😀é").into(),
            vec![7_u8; len].into(),
        ] {
            assert!(decode(&encode(&value).unwrap()).unwrap() == value, "{len}");
        }
    }
    assert_eq!(
        encode(&("x".repeat(0x7fff) + "😀").into()).unwrap()[..3],
        bytes("52 7f ff")
    );
}

#[test]
fn lying_lengths_and_indexes_are_refused() {
    for listing in [
        "58 49 7f ff ff ff 91",
        "53 ff ff 'a'",
        "42 ff ff",
        "43 01 'A' 49 7f ff ff ff",
        "48 91",
        "",
    ] {
        check_refusal(&bytes(listing), "the data ends too soon");
    }
    check_refusal(&bytes("58 8f"), "a count is negative");
    check_refusal(&bytes("79 51 91"), "a reference leads nowhere");
    check_refusal(&bytes("60"), "an object's class is not defined");
    check_refusal(&bytes("70 90"), "a type is not defined");
    check_refusal(&bytes("01 ff"), "a string has a malformed character");
    check_refusal(&bytes("91 91"), "there is more after the value");
}

#[test]
fn nesting_has_a_limit_that_references_cannot_get_around() {
    let nested = |depth, core| [vec![0x79; depth], bytes(core)].concat();
    let deepest = decode(&nested(256, "4e")).unwrap();
    assert_eq!(encode(&deepest).unwrap(), nested(256, "4e"));
    assert!(encode(&[deepest].into()).is_err());
    check_refusal(&nested(257, "4e"), "values nest more than 256 deep");
    check_refusal(&nested(1 << 20, "4e"), "values nest more than 256 deep");
    check_refusal(
        &[vec![0x7a], nested(200, "4e"), nested(200, "51 91")].concat(),
        "values nest more",
    );
    assert!(decode(&[bytes("43 00 90").repeat(100_000), bytes("4e")].concat()).is_ok());
}

#[test]
fn references_cannot_make_a_small_message_huge() {
    let doubling = (1..40).flat_map(|n| [0x7a, 0x51, 0x90 + n, 0x51, 0x90 + n]);
    check_refusal(
        &[bytes("57 78"), doubling.collect(), bytes("5a")].concat(),
        "shared values expand",
    );
    let large = encode(&[vec![0_u8; 1 << 20]].into()).unwrap();
    check_refusal(
        &[bytes("57"), large, bytes("51 91").repeat(100), bytes("5a")].concat(),
        "shared values expand",
    );
}

pub(crate) fn scalars() -> impl Strategy<Value = Value> + Clone {
    let long = (any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift);
    prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        long.clone().prop_map(|long| Value::Int(long as i32)),
        long.clone().prop_map(Value::Long),
        long.clone()
            .prop_map(|long| Value::Double(long as f64 / 1000.0)),
        long.clone().prop_map(|long| Value::Double(long as f64)),
        long.prop_map(|long| Value::Date(long.wrapping_mul(1000))),
        vec(any::<char>(), 0..40).prop_map(|text| String::from_iter(text).into()),
        vec(any::<u8>(), 0..40).prop_map(Value::Bytes),
    ]
}

fn values() -> impl Strategy<Value = Value> {
    scalars().prop_recursive(4, 60, 10, |value| {
        let inner = prop_oneof![9 => value, 1 => Just(Value::Cycle(0))];
        let fields = vec(("[a-c]", inner.clone()), 0..4);
        prop_oneof![
            vec(inner.clone(), 0..10).prop_map(Value::from),
            (vec(inner.clone(), 0..10), "[a-c]")
                .prop_map(|(items, name)| List::from_iter(items).typed(&name).into()),
            vec((inner.clone(), inner), 0..4).prop_map(|entries| Map::from_iter(entries).into()),
            ("[A-Z]", fields).prop_map(|(class, fields)| {
                fields
                    .into_iter()
                    .fold(Object::new(&class), |object, (name, value)| {
                        object.with(&name, value)
                    })
                    .into()
            }),
        ]
    })
}

#[test]
fn classes_beyond_the_sixteenth_are_numbered_apart() {
    let objects = Value::from_iter((0..40).map(|n| Object::new(&format!("C{}", n % 20))));
    assert_eq!(decode(&encode(&objects).unwrap()).unwrap(), objects);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_written_is_read_back(value in values()) {
        prop_assert_eq!(decode(&encode(&value)?)?, value);
    }

    #[test]
    fn a_value_cut_short_is_refused(value in values(), cut: prop::sample::Index) {
        let whole = encode(&value)?;
        prop_assert!(decode(&whole[..cut.index(whole.len())]).is_err());
    }

    #[test]
    fn damage_gives_an_error_or_a_value_that_can_be_written(
        value in values(),
        damage in vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut input = encode(&value)?;
        damage.into_iter().for_each(|(place, byte)| *place.get_mut(&mut input) = byte);
        if let Ok(read) = decode(&input) {
            let written = encode(&read)?;
            prop_assert_eq!(encode(&decode(&written)?)?, written);
        }
    }
}
