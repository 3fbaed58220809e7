//! A list of messages, bounded while it is read.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{Error, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::ToSchema;

const MAX_BATCH: usize = 1000;

/// Messages that are stored together or not at all.
#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with `messages`")]
pub(super) struct Batch<T> {
    #[serde(
        deserialize_with = "bounded",
        bound(deserialize = "T: Deserialize<'de>")
    )]
    #[schema(min_items = 1, max_items = 1000)]
    pub(super) messages: Vec<T>,
}

/// Counting afterwards would be too late: a body full of `{}` takes seventy times its size.
fn bounded<'de, D: Deserializer<'de>, T: Deserialize<'de>>(list: D) -> Result<Vec<T>, D::Error> {
    list.deserialize_seq(Bounded("messages", PhantomData))
}

/// The same for a list of phone numbers.
pub(super) fn numbers<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<String>, D::Error> {
    list.deserialize_seq(Bounded("numbers", PhantomData))
}

/// With what an error calls the items.
struct Bounded<T>(&'static str, PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for Bounded<T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a list of 1 to {MAX_BATCH} {}", self.0)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<T>, A::Error> {
        let mut items = Vec::new();
        while items.len() <= MAX_BATCH
            && let Some(item) = list.next_element()?
        {
            items.push(item);
        }
        match items.len() {
            1..=MAX_BATCH => Ok(items),
            _ => Err(Error::custom(format!(
                "a batch holds 1 to {MAX_BATCH} {}",
                self.0
            ))),
        }
    }
}
