//! The store as its users see it.

mod conformance;
mod connecting;
mod on_file;
mod on_server;

use shiftwork_store::{Pending, Store, params};

const NOTES: &str = "CREATE TABLE notes (id BIGSERIAL PRIMARY KEY, text TEXT NOT NULL UNIQUE)";

fn open(location: &str) -> Store {
    let store = Store::open(location).unwrap();
    store.migrate("notes", &[NOTES]).unwrap();
    store
}

const ADD: &str = "INSERT INTO notes (text) VALUES ($1)";

fn add(store: &Store, text: &str) -> Pending<u64> {
    let text = text.to_owned();
    store.write(move |tx| tx.execute(ADD, params![&text]))
}

fn add_retrying(store: &Store, text: &str) -> Pending<u64> {
    let text = text.to_owned();
    store.write_retrying(move |tx| tx.execute(ADD, params![&text]))
}

fn notes(store: &Store) -> Vec<String> {
    let sql = "SELECT text FROM notes ORDER BY id";
    store
        .read(|tx| tx.query_map(sql, params![], |row| row.get(0)))
        .unwrap()
}
