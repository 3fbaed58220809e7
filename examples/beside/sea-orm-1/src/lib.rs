use sea_orm::{ConnectionTrait, DatabaseTransaction, DbBackend, Statement};
use shiftwork_outbox::Item;

pub async fn enqueue(tx: &DatabaseTransaction) -> Result<(), Box<dyn std::error::Error>> {
    let statement = Item::new("email", "hello").postgres_statement()?;
    let values = statement.values().map(|it| it.map(<[u8]>::to_vec).into());
    let query = Statement::from_sql_and_values(DbBackend::Postgres, statement.sql(), values);
    tx.execute(query).await?;
    Ok(())
}
