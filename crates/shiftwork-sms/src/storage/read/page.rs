//! Paging by id, which neither skips nor repeats a row while others are added and removed.

use serde::{Deserialize, Serialize, Serializer};
use utoipa::ToSchema;

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, ToSchema)]
pub(crate) enum Order {
    #[default]
    #[serde(rename = "newest")]
    NewestFirst,
    #[serde(rename = "oldest")]
    OldestFirst,
}

/// Which page to read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Paging {
    pub(crate) order: Order,
    /// The previous page's `next`.
    pub(crate) after: Option<i64>,
    pub(crate) limit: usize,
}

/// Part of a list.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// The `cursor` of the next page, or null on the last.
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = Option<String>, required)]
    pub(crate) next: Option<i64>,
}

impl Paging {
    pub(crate) const MAX_LIMIT: usize = 1000;

    /// Makes a page of rows that were read with [`Query::page`](super::sql::Query::page), which
    /// reads one more than the limit to learn whether there is a next page.
    pub(super) fn cut<T>(&self, mut items: Vec<T>, id: impl Fn(&T) -> i64) -> Page<T> {
        items.sort_by_key(&id);
        if self.order == Order::NewestFirst {
            items.reverse();
        }
        let more = items.len() > self.limit;
        items.truncate(self.limit);
        let next = items.last().filter(|_| more).map(id);
        Page { items, next }
    }
}

impl Default for Paging {
    fn default() -> Self {
        Self {
            order: Order::default(),
            after: None,
            limit: 100,
        }
    }
}

fn as_text<S: Serializer>(next: &Option<i64>, serializer: S) -> Result<S::Ok, S::Error> {
    next.map(|id| id.to_string()).serialize(serializer)
}
