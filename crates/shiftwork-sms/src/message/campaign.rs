//! What names a campaign. Each account has names of its own, so that one's cancel never takes
//! another's messages.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct CampaignId {
    pub(crate) account: Option<String>,
    pub(crate) name: String,
}

impl CampaignId {
    pub(crate) fn new(account: Option<&str>, name: &str) -> Self {
        Self {
            account: account.map(Into::into),
            name: name.into(),
        }
    }

    /// Both in one text, under which its pause, its imports and its queues are stored. No name that
    /// is stored holds a tab.
    pub(crate) fn key(&self) -> String {
        match &self.account {
            Some(account) => format!("{account}\t{}", self.name),
            None => self.name.clone(),
        }
    }

    pub(crate) fn from_key(key: &str) -> Self {
        match key.split_once('\t') {
            Some((account, name)) => Self::new(Some(account), name),
            None => Self::new(None, key),
        }
    }
}

/// The campaign of this name that belongs to no account.
impl From<&str> for CampaignId {
    fn from(name: &str) -> Self {
        Self::new(None, name)
    }
}

/// As it is quoted in a sentence.
impl fmt::Display for CampaignId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.name)?;
        (self.account.iter()).try_for_each(|account| write!(f, " of the account {account:?}"))
    }
}
