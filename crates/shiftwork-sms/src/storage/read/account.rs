//! Narrows a query to the messages of an account.

use super::sql::Query;

/// Whose messages are wanted.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum AccountFilter {
    #[default]
    Any,
    /// Those of this account or, for `None`, those that belong to none.
    Only(Option<String>),
}

impl AccountFilter {
    /// The account that was asked for, or any if none was.
    pub(crate) fn asked(account: Option<String>) -> Self {
        account.map_or(Self::Any, |account| Self::Only(Some(account)))
    }

    pub(crate) fn name(&self) -> Option<&str> {
        match self {
            Self::Any => None,
            Self::Only(account) => account.as_deref(),
        }
    }

    /// For a query on `sms_message`.
    pub(super) fn narrow<'a>(&'a self, query: Query<'a>) -> Query<'a> {
        match self {
            Self::Only(None) => query.and("account IS NULL"),
            _ => query.and_if("account =", self.name()),
        }
    }

    /// For a query on `sms_count`.
    pub(super) fn narrow_counts<'a>(&'a self, query: Query<'a>) -> Query<'a> {
        let account = (*self != Self::Any).then(|| self.name().unwrap_or(""));
        query.and_if("account =", account)
    }
}
