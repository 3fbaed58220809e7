//! The names of the advisory locks on keys and order keys, for PostgreSQL.
//!
//! A transaction takes all that it needs in one call, which sorts them, and before it locks any
//! item. The lock on a topic's intake table comes before that call.

/// The server has room for some thousands of locks, so a topic's keys share this many.
const BUCKETS: u32 = 512;

/// Held by whoever moves a key to another item, or cancels by it. It sorts before every
/// [`order_key`] lock, so those may follow in a second call.
pub(crate) fn key(topic: &str, key: &str) -> String {
    format!("outbox key {topic} {}", bucket(key))
}

/// Held by whoever adds or ends an item that has this order key.
pub(crate) fn order_key(topic: &str, key: &str) -> String {
    format!("outbox order {topic} {}", bucket(key))
}

/// FNV-1a. Nodes of different builds must agree on it, which std's hashers do not promise.
fn bucket(key: &str) -> u32 {
    let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    key.bytes().fold(0x811c_9dc5, mix) % BUCKETS
}
