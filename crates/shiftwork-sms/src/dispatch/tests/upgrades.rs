//! Databases from other versions. `tests/fixtures/make` dumps the current one.

use std::process::Command;

use shiftwork_store::testing::Scratch;
use shiftwork_store::{ErrorKind, Store};

use super::*;
use crate::schema::{self, STEPS};
use crate::service::{Change, Target};

on_both_stores!(
    version_1_opens_whole_and_carries_on,
    version_2_opens_whole_and_carries_on,
    every_version_is_upgraded_to_the_schema_of_a_new_database,
    a_text_that_version_1_began_keeps_its_reference,
    a_newer_version_is_refused
);

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

fn is_postgres(database: &str) -> bool {
    database.starts_with("postgres://")
}

fn output(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    String::from_utf8(output.stdout).unwrap()
}

/// Loads a dump into an empty database, with none of this version's code.
fn restore(database: &str, version: usize) {
    if is_postgres(database) {
        let dump = format!("--file={FIXTURES}/{version}.postgres.sql");
        output("psql", &["-X", "--set=ON_ERROR_STOP=1", &dump, database]);
    } else {
        let dump = std::fs::read_to_string(format!("{FIXTURES}/{version}.sqlite.sql")).unwrap();
        let database = rusqlite::Connection::open(database).unwrap();
        database.execute_batch(&dump).unwrap();
    }
}

/// Migrates a database, and gives the lines that define its tables, indexes and views.
fn migrated_schema(database: &str) -> Vec<String> {
    let process = Process::open(database, "");
    let definitions = if is_postgres(database) {
        output("pg_dump", &["--schema-only", database])
    } else {
        let select = "SELECT sql FROM sqlite_schema WHERE sql IS NOT NULL ORDER BY name";
        process.column::<String>(select).join("\n")
    };
    // Dumps differ in blank lines, and pg_dump's commands to psql hold a random key.
    let lines = definitions.lines();
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('\\'));
    lines.map(Into::into).collect()
}

/// It fails if a released step is edited, or a new one has no fixture.
fn every_version_is_upgraded_to_the_schema_of_a_new_database(database: &str) {
    let new = migrated_schema(database);
    for version in 1..=STEPS.len() {
        let old = match is_postgres(database) {
            true => Scratch::postgres(),
            false => Scratch::sqlite(),
        };
        restore(old.location(), version);
        let upgraded = migrated_schema(old.location());
        for (upgraded, new) in upgraded.iter().zip(&new) {
            assert_eq!(upgraded, new, "from version {version}");
        }
        assert_eq!(upgraded.len(), new.len(), "from version {version}");
    }
}

fn version_1_opens_whole_and_carries_on(database: &str) {
    opens_whole_and_carries_on(database, 1);
}

fn version_2_opens_whole_and_carries_on(database: &str) {
    opens_whole_and_carries_on(database, 2);
}

fn opens_whole_and_carries_on(database: &str, version: usize) {
    restore(database, version);
    let main = smpp();
    let retry = "[retry]\nunknown_after = \"100ms\"\nlease = \"2s\"";
    let mut process = Process::open(database, &gateway("main", &main, retry));
    let history = process.column::<String>("SELECT status FROM sms_history ORDER BY id");
    let ended = "sent delivered undelivered unknown failed expired canceled";
    assert_eq!(history.join(" "), ended);
    assert_eq!(
        (process.count("sms_parts"), process.count("sms_send")),
        (9, 1)
    );
    let (key, owner) = (Some("order-1".into()), Some("shop".into()));
    assert_eq!(
        process.send(Draft {
            key,
            owner,
            ..draft(TO, "again")
        }),
        MessageId(4)
    );

    process.dispatch(Scope::Everything);
    for id in [1, 7, 8, 14] {
        process.wait_for(MessageId(id), Status::Delivered);
    }
    // Its process died during its last attempt.
    process.wait_for(MessageId(3), Status::Exhausted);
    process.wait_for(MessageId(17), Status::Failed);
    let accepted = main.accepted();
    let mut sent = texts(&accepted);
    sent.sort_unstable();
    assert_eq!(
        sent,
        ["exhausted", "queued", "second part", "unknown, and waiting"]
    );
    assert!(process.field::<bool>(MessageId(8), "possible_duplicate"));

    assert_eq!(process.service.retry(MessageId(9)).unwrap(), Change::Done);
    assert!(
        process
            .service
            .resume(&Target::Campaign("sale".into()))
            .unwrap()
    );
    for id in [9, 15] {
        process.wait_for(MessageId(id), Status::Delivered);
    }
    assert_eq!(process.status(MessageId(2)), Status::Queued);
    eventually("what was left half done to be tidied", || {
        process.count("sms_inbound WHERE text = 'the first half' AND NOT complete") == 1
            && process.count("sms_stray_report WHERE id_key = 'f99'") == 0
            && process.count("sms_message WHERE campaign = 'draft'") == 0
    });
}

fn a_text_that_version_1_began_keeps_its_reference(database: &str) {
    restore(database, 1);
    let renumbered = Store::open(database).unwrap().write(|tx| {
        tx.script(
            "UPDATE sms_message SET id = 270, text = text || text, parts = 3 WHERE id = 14;
             UPDATE sms_write SET message = 270 WHERE message = 14;
             UPDATE outbox_items SET id = 270 WHERE id = 14",
        )
    });
    renumbered.wait().unwrap();
    let main = smpp();
    let process = Process::serve(
        database,
        &gateway("main", &main, "smpp.concatenation = \"udh16\""),
    );

    process.wait_for(MessageId(270), Status::Delivered);
    let references = main.accepted().into_iter().filter_map(|it| it.reference);
    assert_eq!(Vec::from_iter(references), [270 % 256; 2]);
}

fn a_newer_version_is_refused(database: &str) {
    let store = Store::open(database).unwrap();
    schema::migrate(&store).unwrap();
    let future = [STEPS, &["CREATE TABLE sms_future (id BIGINT)"]].concat();
    store.migrate("sms", &future).unwrap();
    assert_eq!(
        schema::migrate(&store).unwrap_err().kind(),
        ErrorKind::TooNew
    );
}
