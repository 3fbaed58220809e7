//! Rust types as Java values, and back.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use shiftwork_dubbo::{Error, Map, Object, Value, from_value, hessian, java, to_value};

use crate::cluster::service;
use crate::mock::Mock;
use crate::support::{bytes, seeded};

#[derive(Serialize, Deserialize, PartialEq, Debug)]
#[serde(rename = "a.User", rename_all = "camelCase")]
struct User {
    full_name: String,
    role: Role,
    friends: Vec<User>,
    age: Option<u8>,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
#[serde(rename = "a.Role", rename_all = "UPPERCASE")]
enum Role {
    Admin,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
enum Shape {
    #[serde(rename = "a.Circle")]
    Circle { radius: f64 },
    #[serde(rename = "a.Square")]
    Square(Side),
    #[serde(rename = "a.Nothing")]
    Nothing,
}

#[derive(Serialize, Deserialize, PartialEq, Debug)]
struct Side {
    side: i32,
}

fn user(friends: Vec<Object>) -> Object {
    let role = Object::new("a.Role").with("name", "ADMIN");
    let user = Object::new("a.User")
        .with("fullName", "Ada")
        .with("role", role);
    user.with("friends", friends).with("age", Value::Null)
}

#[track_caller]
fn check<T: Serialize + DeserializeOwned + PartialEq + Debug>(rust: T, java: impl Into<Value>) {
    let java = java.into();
    assert_eq!(to_value(&rust).unwrap(), java);
    assert_eq!(from_value::<T>(&java).unwrap(), rust);
}

#[track_caller]
fn round_trip<T: Serialize + DeserializeOwned + PartialEq + Debug>(rust: T) {
    assert_eq!(from_value::<T>(&to_value(&rust).unwrap()).unwrap(), rust);
}

#[track_caller]
fn mismatch<T: DeserializeOwned + Debug>(value: impl Into<Value>) -> String {
    match from_value::<T>(&value.into()) {
        Err(Error::Mismatch { path, problem, .. }) => format!("{path}: {problem}"),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_character_in_four_bytes_is_read_as_one() {
    assert_eq!(
        hessian::decode(&bytes("02 61 f0 9f 98 80")),
        Ok("a😀".into())
    );
    assert_eq!(
        hessian::decode(&bytes("02 f0 9f 98 80 61")),
        Ok("😀a".into())
    );
    for malformed in ["01 f0 9f 98", "01 f0 9f 98 41", "01 f7 bf bf bf"] {
        assert!(hessian::decode(&bytes(malformed)).is_err());
    }
}

#[test]
fn structs_enums_and_containers_go_both_ways() {
    let ada = |friends| User {
        full_name: "Ada".into(),
        role: Role::Admin,
        friends,
        age: None,
    };
    check(ada(vec![ada(vec![])]), user(vec![user(vec![])]));
    check(Side { side: 1 }, Map::new().with("side", 1));
    check(
        Shape::Circle { radius: 0.5 },
        Object::new("a.Circle").with("radius", 0.5),
    );
    check(
        Shape::Square(Side { side: 1 }),
        Object::new("a.Square").with("side", 1),
    );
    check(Shape::Nothing, Object::new("a.Nothing"));
    check(Ok::<_, ()>(1), Map::new().with("Ok", 1));
    check(BTreeMap::from([(1_i64, 'x')]), Map::new().with(1_i64, "x"));
    check((1_u8, true), vec![Value::Int(1), true.into()]);
    check(vec![1_u8, 255], vec![1_u8, 255]);
    check([1_u8, 255], vec![1_u8, 255]);
    check(Vec::<u8>::new(), Vec::<u8>::new());
    check(Vec::<i32>::new(), Vec::<i32>::new());
    check((), Value::Null);
}

#[test]
fn the_maps_of_a_generic_call_are_read_as_objects_are() {
    let circle = Map::new().with("class", "a.Circle").with("radius", 2);
    assert_eq!(
        from_value::<Shape>(&circle.into()).unwrap(),
        Shape::Circle { radius: 2.0 }
    );
    assert_eq!(from_value::<Role>(&"ADMIN".into()).unwrap(), Role::Admin);
    let json: serde_json::Value = from_value(&user(vec![]).into()).unwrap();
    assert_eq!(json["fullName"], "Ada");
}

#[test]
fn a_mismatch_names_its_path() {
    let among_friends = |friend| user(vec![user(vec![]), friend]);
    let changed =
        |field, value: Value| mismatch::<User>(among_friends(user(vec![]).with(field, value)));
    assert_eq!(
        changed("age", 300.into()),
        "friends[1].age: invalid value: integer `300`, expected u8"
    );
    assert_eq!(
        changed("fullName", Value::Null),
        "friends[1].fullName: invalid type: null, expected a string"
    );
    assert_eq!(
        changed("role", "GUEST".into()),
        "friends[1].role: unknown variant `GUEST`, expected `ADMIN`"
    );
    assert!(changed("friends", Value::Cycle(1)).starts_with("friends[1].friends: it refers to"));
    assert_eq!(
        mismatch::<User>(among_friends(Object::new("a.User"))),
        "friends[1].fullName: there is no such field"
    );
    assert!(mismatch::<BTreeMap<i32, bool>>(Map::new().with(7, 1)).starts_with("[7]: "));
    assert_eq!(
        mismatch::<(i32, i32)>([1, 2, 3]),
        ": there are 3 items, not 2"
    );
    // A field that Rust does not have may be anything.
    from_value::<User>(&user(vec![]).with("own", Value::Cycle(0)).into()).unwrap();
}

#[test]
fn an_argument_that_does_not_fit_is_named_and_nothing_is_sent() {
    let mock = Mock::new();
    let service = service([mock.address]);
    let problem = |result: Result<(), Error>| result.unwrap_err().to_string();
    assert_eq!(
        problem(service.invoke("m", &["int", "long[]"], (1, [0, u64::MAX]))),
        "argument 2 of m cannot be encoded: at [1]: 18446744073709551615 is too large for a long"
    );
    for (class, text) in [
        ("java.math.BigDecimal", "1,5"),
        ("java.math.BigDecimal", "NaN"),
        ("java.math.BigInteger", "1.5"),
        ("java.math.BigInteger", &"9".repeat(10_001)),
        ("java.util.UUID", "67e55044"),
        ("java.time.LocalDate", "2023-02-29"),
        ("java.time.Instant", "2024-02-29T10:15:30"),
        ("java.time.Period", "PT1H"),
        ("java.time.ZoneOffset", "+19:00"),
    ] {
        assert!(
            problem(service.invoke("m", &[class], (text,))).ends_with(&format!("is not a {class}"))
        );
    }
    let deep = (0..300).fold(serde_json::Value::Null, |inner, _| vec![inner].into());
    assert!(problem(service.invoke("m", &["a.B"], (deep,))).ends_with("more than 256 deep"));
    assert_eq!(mock.calls(), 0);

    assert_eq!(
        service.invoke::<u16>("m", &[], ()).unwrap(),
        mock.address.port()
    );
    assert!(
        service
            .invoke::<String>("m", &[], ())
            .unwrap_err()
            .may_have_reached_peer()
    );
}

#[test]
fn the_jdks_values_are_read_as_the_type_that_is_asked_for() {
    let decimal = |text| to_value(&java::BigDecimal(text)).unwrap();
    assert_eq!(from_value::<f64>(&decimal("19.90")).unwrap(), 19.9);
    assert_eq!(from_value::<u8>(&decimal("19.00")).unwrap(), 19);
    assert!(mismatch::<i64>(decimal("19.90")).contains("19.90"));

    let (date, time) = (
        Value::Date(1500),
        SystemTime::UNIX_EPOCH + Duration::from_millis(1500),
    );
    check(time, date.clone());
    check(java::Date(1500_i64), date.clone());
    check(
        java::Date(jiff::Timestamp::from_millisecond(1500).unwrap()),
        date,
    );
    check(
        java::Date("9999-12-31T23:59:59Z".to_owned()),
        Value::Date(253_402_300_799_000),
    );
    round_trip(java::Instant(time));
    round_trip(Duration::new(5, 7));
    round_trip(java::Duration(jiff::SignedDuration::from_millis(-1500)));
    round_trip(java::ZonedDateTime(
        "2024-02-29T10:15:30+00:00[UTC]"
            .parse::<jiff::ZonedDateTime>()
            .unwrap(),
    ));
    round_trip(java::BigInteger("9".repeat(10_000)));
    let weeks = to_value(&java::Period("-P2W1D")).unwrap();
    assert_eq!(from_value::<String>(&weeks).unwrap(), "P0Y0M-15D");
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_big_integer_keeps_its_digits(number: i128, shift in 0..128) {
        let number = number >> shift;
        let value = to_value(&number)?;
        prop_assert_eq!(from_value::<i128>(&value)?, number);
        prop_assert_eq!(from_value::<String>(&value)?, number.to_string());
    }
}
