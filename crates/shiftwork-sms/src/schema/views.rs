//! Makes the public views show numbers as the setting `numbers` asks.
//!
//! A view that looked the setting up could not use an index to find a number. So the views are
//! defined anew when it changes. The index that serves the `+` form exists just as long as they
//! have that form: a migration that redefines them must drop it, and edit `views.sql` to match.

use shiftwork_store::{Dialect, Result, Store, Tx, params};

use crate::recipient::Style;

const VIEWS: &str = include_str!("views.sql");

/// A row with no parts failed its checks, and holds its number as it is shown. One that begins with
/// 0 was stored with no region, and an empty one was erased.
const WITH_PLUS: &str = "CASE WHEN parts > 0 AND substr(recipient, 1, 1) > '0' THEN '+' || recipient ELSE recipient END";

/// Writes nothing unless the style has changed.
pub(crate) fn set_number_style(store: &Store, style: Style) -> Result<()> {
    if store.read(current)? == style {
        return Ok(());
    }
    let change = store.write(move |tx| {
        tx.lock(["sms views"])?;
        if current(tx)? == style {
            return Ok(());
        }
        let (recipient, index) = match style {
            Style::Digits => ("recipient", "DROP INDEX sms_message_e164".to_owned()),
            Style::E164 => (
                WITH_PLUS,
                format!("CREATE INDEX sms_message_e164 ON sms_message (({WITH_PLUS}))"),
            ),
        };
        tx.script(&VIEWS.replace("{recipient}", recipient))?;
        tx.script(&index)
    });
    change.wait()
}

fn current(tx: &mut Tx) -> Result<Style> {
    let index = match tx.dialect() {
        Dialect::Sqlite => "SELECT 1 FROM sqlite_schema WHERE name = 'sms_message_e164'",
        Dialect::Postgres => "SELECT 1 WHERE to_regclass('sms_message_e164') IS NOT NULL",
    };
    let exists = tx.query_opt(index, params![])?.is_some();
    Ok(if exists { Style::E164 } else { Style::Digits })
}
