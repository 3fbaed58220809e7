//! The loop that one would write by hand on SQLite, with the same durability: one commit marks an
//! item as sending, and another moves it to history.

use std::time::Instant;

use rusqlite::Connection;
use shiftwork_store::testing::Scratch;

/// Works off a backlog of `items`, and returns the rate a second.
pub fn work_off(items: u64) -> rusqlite::Result<f64> {
    let scratch = Scratch::sqlite();
    let mut db = Connection::open(scratch.location())?;
    db.execute_batch(&format!(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = FULL;
         CREATE TABLE items (id INTEGER PRIMARY KEY, sending INTEGER, payload BLOB);
         CREATE TABLE history (id INTEGER PRIMARY KEY, payload BLOB);
         WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {items})
         INSERT INTO items SELECT n, 0, '{{}}' FROM numbers"
    ))?;
    let started = Instant::now();
    for _ in 0..items {
        let next = "SELECT id FROM items WHERE NOT sending ORDER BY id LIMIT 1";
        let id: i64 = db.prepare_cached(next)?.query_row([], |row| row.get(0))?;
        db.prepare_cached("UPDATE items SET sending = 1 WHERE id = ?")?
            .execute([id])?;
        let tx = db.transaction()?;
        tx.prepare_cached("INSERT INTO history SELECT id, payload FROM items WHERE id = ?")?
            .execute([id])?;
        tx.prepare_cached("DELETE FROM items WHERE id = ?")?
            .execute([id])?;
        tx.commit()?;
    }
    let rate = items as f64 / started.elapsed().as_secs_f64();
    assert_eq!(
        db.query_row("SELECT count(*) FROM history", [], |row| row.get(0)),
        Ok(items as i64)
    );
    Ok(rate)
}
