#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| shiftwork_carrier::fuzz::cmpp(bytes));
