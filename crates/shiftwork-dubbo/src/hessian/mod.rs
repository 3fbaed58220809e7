//! Hessian 2, as Dubbo writes it.
//!
//! ```
//! use shiftwork_dubbo::{Value, hessian};
//!
//! let bytes = hessian::encode(&Value::from([1, 2]))?;
//! assert_eq!(bytes, [0x7a, 0x91, 0x92]);
//! assert_eq!(hessian::decode(&bytes)?[1], Value::Int(2));
//! # Ok::<(), hessian::Error>(())
//! ```
//!
//! A decoded value is a tree. What Java shares is copied to each place that refers to it, and a
//! reference from inside a value to that value becomes [`Value::Cycle`].
//!
//! Values nest up to 256 deep, and the copies in one message may take up to about 64 MiB. No length
//! is believed before its bytes are seen. Half a surrogate pair, which a Java string can hold and a
//! Rust string cannot, becomes U+FFFD.

mod decode;
mod encode;
mod error;
mod input;

pub(crate) use decode::Decoder;
pub(crate) use encode::Encoder;
pub use error::Error;
#[cfg(feature = "serde")]
pub(crate) use error::{MAX_DEPTH, TOO_DEEP};

use crate::value::Value;

/// Writes one value.
pub fn encode(value: &Value) -> Result<Vec<u8>, Error> {
    let mut encoder = Encoder::after(Vec::new());
    encoder.value(value)?;
    Ok(encoder.finish())
}

/// Reads one value, which must be all of `bytes`.
pub fn decode(bytes: &[u8]) -> Result<Value, Error> {
    let mut decoder = Decoder::new(bytes);
    let value = decoder.value()?;
    decoder.finish()?;
    Ok(value)
}
