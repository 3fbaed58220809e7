use diesel::sql_types::{Binary, Nullable};
use diesel::{RunQueryDsl, SqliteConnection};
use shiftwork_outbox::Item;

pub fn enqueue(tx: &mut SqliteConnection) -> Result<(), Box<dyn std::error::Error>> {
    let statement = Item::new("email", "hello").sqlite_statement()?;
    let query = diesel::sql_query(statement.sql()).into_boxed();
    let query = (statement.values()).fold(query, |query, it| query.bind::<Nullable<Binary>, _>(it));
    query.execute(tx)?;
    Ok(())
}
