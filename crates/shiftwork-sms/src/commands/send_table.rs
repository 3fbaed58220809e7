//! `send-table`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::context::{Context, Exit};
use crate::intake::mysql;
use crate::settings::TableName;

#[derive(Args)]
pub(super) struct SendTable {
    /// The table's name [default: sms_send]
    #[arg(value_parser = |name: &str| TableName::try_from(name.to_owned()))]
    table: Option<TableName>,
}

impl SendTable {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let sql = mysql::create_table(&self.table.unwrap_or_default());
        context.result(&json!({ "sql": sql }), &sql)?;
        Ok(Exit::Done)
    }
}
