//! Any stream from a provider is cut into frames that can be classified, decoded and shown.
#![no_main]

use shiftwork_dubbo::call::{Frame, Protocol};
use shiftwork_dubbo::{Dubbo, Error};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    read(bytes);
    // The same bytes behind a sound header, which the fuzzer would seldom keep intact.
    if let [flags, status, body @ ..] = bytes {
        let len = (body.len() as u32).to_be_bytes();
        read(&[&[0xda, 0xbb, *flags, *status][..], &[0; 8], &len, body].concat());
    }
});

fn read(mut stream: &[u8]) {
    let dubbo = Dubbo::default();
    while let Ok(Some(len)) = dubbo.frame_len(stream)
        && let Some(frame) = stream.split_off(..len)
    {
        assert!(len >= 16);
        if let Frame::Answer(answer) = dubbo.classify(frame) {
            assert_eq!(dubbo.frame_len(&answer).ok(), Some(Some(answer.len())));
        }
        if let Ok(Err(error)) = dubbo.decode(frame) {
            assert!(!error.to_string().is_empty());
            if let Error::Exception(exception) = error {
                assert_ne!(
                    exception.cause().map(|cause| cause.value().is_null()),
                    Some(true)
                );
            }
        }
    }
}
