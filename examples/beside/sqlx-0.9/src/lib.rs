use shiftwork_outbox::Item;
use sqlx::PgConnection;

pub async fn enqueue(tx: &mut PgConnection) -> Result<(), Box<dyn std::error::Error>> {
    let row = sqlx::query!(r#"SELECT current_user::text AS "name!""#);
    let user = row.fetch_one(&mut *tx).await?.name;
    let statement = Item::new("email", user).postgres_statement()?;
    let query = sqlx::query(statement.sql());
    let query = statement.values().fold(query, |query, it| query.bind(it));
    query.execute(tx).await?;
    Ok(())
}
