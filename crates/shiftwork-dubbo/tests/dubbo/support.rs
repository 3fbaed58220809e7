use std::time::Duration;

use proptest::test_runner::{Config, RngSeed};

/// Longer than anything should take, on a machine however busy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// Bytes from pairs of hex digits and from `'text'`, which are set apart by spaces.
pub(crate) fn bytes(listing: &str) -> Vec<u8> {
    let word = |word: &str| match word.strip_prefix('\'') {
        Some(text) => text.trim_end_matches('\'').as_bytes().to_vec(),
        None => vec![u8::from_str_radix(word, 16).unwrap()],
    };
    listing.split_whitespace().flat_map(word).collect()
}
