//! Any bytes give an error or a value, and a value survives being written and read again.
#![no_main]

use shiftwork_dubbo::hessian::{decode, encode};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(value) = decode(bytes) {
        // Bytes are compared, because NaN is not equal to itself.
        let written = encode(&value).expect("what was read can be written");
        let again = decode(&written).expect("what was written can be read");
        assert!(encode(&again) == Ok(written));
    }
});
