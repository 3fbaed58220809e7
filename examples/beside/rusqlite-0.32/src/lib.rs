use rusqlite::{Transaction, params_from_iter};
use shiftwork_outbox::Item;

pub fn enqueue(tx: &Transaction<'_>) -> Result<(), Box<dyn std::error::Error>> {
    let statement = Item::new("email", "hello").sqlite_statement()?;
    tx.execute(statement.sql(), params_from_iter(statement.values()))?;
    Ok(())
}
