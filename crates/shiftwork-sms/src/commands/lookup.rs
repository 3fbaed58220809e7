//! Finds the message or campaign that a command names, or says that there is none.

use anyhow::{Context, Result, ensure};

use crate::message::MessageId;
use crate::service::Service;
use crate::storage::read::Message;

pub(super) fn find_message(service: &Service, id: MessageId) -> Result<Message> {
    let message = service.records().message(id)?;
    message.with_context(|| format!("there is no message {id}"))
}

/// A mistyped name must not look like a campaign with nothing in it.
pub(super) fn check_campaign(service: &Service, name: Option<&str>) -> Result<()> {
    if let Some(name) = name {
        ensure!(
            service.records().campaign(name)?.is_some(),
            "there is no campaign {name:?}"
        );
    }
    Ok(())
}
