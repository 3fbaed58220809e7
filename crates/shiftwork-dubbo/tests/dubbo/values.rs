//! Building and reading values.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use shiftwork_dubbo::{Map, Object, Value};

#[test]
fn rust_values_become_the_java_values_that_hold_them() {
    assert_eq!(Value::from(u32::MAX), Value::Long(4_294_967_295));
    assert_eq!(Value::from(vec![1_u8, 2]), Value::Bytes(vec![1, 2]));
    assert_eq!(
        Value::from(vec![Some(1), None]),
        Value::from([Value::Int(1), Value::Null])
    );
    assert_eq!(
        Value::from(BTreeMap::from([("a", 1)])),
        Map::new().with("a", 0).with("a", 1).into()
    );
    assert_eq!(
        Value::from(SystemTime::UNIX_EPOCH - Duration::from_micros(1500)),
        Value::Date(-2)
    );
    assert_eq!(
        Value::Date(-2).as_time(),
        Some(SystemTime::UNIX_EPOCH - Duration::from_millis(2))
    );
}

#[test]
fn numbers_are_read_only_as_types_that_hold_them() {
    assert_eq!(Value::Long(7).as_i32(), Some(7));
    assert_eq!(Value::Long(1 << 31).as_i32(), None);
    assert_eq!(Value::Int(7).as_f64(), Some(7.0));
    assert_eq!(Value::Double(7.0).as_i64(), None);
}

#[test]
fn objects_are_equal_whatever_the_order_of_their_fields() {
    let object = Object::new("A").with("x", 1).with("y", 2);
    assert_eq!(object, Object::new("A").with("y", 2).with("x", 1));
    assert_ne!(object, Object::new("A").with("x", 2).with("y", 1));
    assert_ne!(object, Object::new("B").with("x", 1).with("y", 2));
}
