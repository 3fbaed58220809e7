//! What the console's user says about a file, in place of the flags of `send --file`.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use encoding_rs::Encoding;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::files::Options;
use crate::message::Draft;
use crate::settings::{Priority, Settings};

/// An empty field is one that was left to the service.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FileChoices {
    campaign: String,
    text: String,
    sheet: String,
    to_column: String,
    encoding: String,
    include_hidden: bool,
    pub(super) unique: bool,
}

impl FileChoices {
    pub(super) fn for_file(name: &str) -> Self {
        let stem = Path::new(name).file_stem().unwrap_or_default();
        Self {
            campaign: stem.to_string_lossy().into(),
            ..Self::default()
        }
    }

    pub(super) fn options(&self) -> Result<Options> {
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.trim().is_empty());
        let template = given(&self.text).map(|text| text.replace("\r\n", "\n").parse());
        let encoding = given(&self.encoding).map(|label| {
            Encoding::for_label_no_replacement(label.as_bytes()).context("no such encoding")
        });
        Ok(Options {
            template: (template.transpose()).map_err(|cause: String| anyhow!("text: {cause}"))?,
            to_column: given(&self.to_column),
            encoding: encoding.transpose()?,
            sheet: given(&self.sheet),
            include_hidden: self.include_hidden,
        })
    }

    /// All of a message but its recipient and text. It is bulk, as a file's are by default.
    pub(super) fn common(
        &self,
        account: Option<&str>,
        send_at: Option<Timestamp>,
        settings: &Settings,
    ) -> Draft {
        Draft {
            priority: Priority::Bulk,
            send_at,
            campaign: Some(self.campaign.trim().to_owned()),
            owner: settings.account(account).map(|it| it.name.clone()),
            ..Draft::default()
        }
    }
}
