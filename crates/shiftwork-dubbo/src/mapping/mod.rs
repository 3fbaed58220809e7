//! Rust types to Java values and back, by serde.

mod arguments;
mod big_integer;
mod de;
mod error;
pub mod java;
mod ser;
mod standard;
mod time;

pub use arguments::Arguments;
pub(crate) use arguments::arguments;
pub use de::from_value;
pub use ser::to_value;
