//! An old snapshot keeps PostgreSQL from clearing dead rows away.

use std::process::Command;

use shiftwork_store::testing::{Scratch, eventually};
use shiftwork_store::{Store, Tx, params};

use crate::support::*;

const ITEMS: usize = 100_000;
/// A claim on a healthy table reads no more pages than this.
const FEW_PAGES: i64 = 20;

/// The pages of the send table and its indexes that finding the next item reads, as the server counts them.
fn cost_of_a_claim(store: &Store) -> i64 {
    let pages = |tx: &mut Tx<'_>| {
        let sql = "SELECT CAST(sum(pg_stat_get_xact_blocks_fetched(oid)) AS BIGINT)
                   FROM pg_class WHERE relname LIKE 'outbox_items%'";
        tx.query_one(sql, params![])?.get::<i64>(0)
    };
    let claim = store.write(move |tx| {
        let before = pages(tx)?;
        let first = "SELECT id FROM outbox_items WHERE holder IS NULL
                         AND topic = 'mail' AND queue = '' AND priority = 1 ORDER BY due, id LIMIT 1";
        tx.query(first, params![])?;
        Ok(pages(tx)? - before)
    });
    claim.wait().unwrap()
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_old_snapshot_loses_nothing_and_a_vacuum_makes_claims_cheap_again() {
    let scratch = Scratch::postgres();
    let (outbox, store) = open(scratch.location());
    let fill = "WITH head AS (INSERT INTO outbox_heads VALUES ('mail', '', '', 1, 0, '', 0, FALSE))
                INSERT INTO outbox_items (topic, queue, priority, due, created_at, payload)
                SELECT 'mail', '', 1, 0, 0, convert_to(n::text, 'UTF8')
                FROM generate_series(0, $1 - 1) n";
    let receiver = Receiver::default();
    let settings = outbox.dispatcher(TOPIC).repeat_safe(true);
    let _dispatcher = settings.start(receiver.accepting()).unwrap();
    // While this read lasts, no dead row can be cleared away.
    let bloated = store.read(|_| {
        store
            .write(move |tx| tx.execute(fill, params![ITEMS]))
            .wait()?;
        (1..=10).for_each(|tenths| receiver.wait_for_calls(ITEMS * tenths / 10));
        Ok(cost_of_a_claim(&store))
    });
    let bloated = bloated.unwrap();
    assert!(bloated > 10 * FEW_PAGES, "it read {bloated} pages");

    wait_until_done(&outbox, ITEMS as u64);
    // Another test's open transaction may hold a vacuum back.
    eventually("a vacuum has made claims cheap", || {
        let vacuum = ["-Xqc", "VACUUM outbox_items", scratch.location()];
        assert!(
            Command::new("psql")
                .args(vacuum)
                .status()
                .unwrap()
                .success()
        );
        cost_of_a_claim(&store) <= FEW_PAGES
    });
    outbox.enqueue(item(ITEMS)).unwrap();
    wait_until_done(&outbox, ITEMS as u64 + 1);
    receiver.assert_each_once(ITEMS + 1);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_heads_of_a_long_pause_go_a_bounded_number_at_a_time() {
    let scratch = Scratch::postgres();
    let (outbox, store) = open(scratch.location());
    outbox.enqueue(item("first")).unwrap();
    let as_after_many_commits = "
        INSERT INTO outbox_heads (topic, group_name, queue, priority, copy, route, due, parked)
        SELECT topic, group_name, queue, priority, -n, route, due, parked
        FROM outbox_heads, generate_series(1, 20000) n";
    let added = store.write(move |tx| tx.execute(as_after_many_commits, params![]));
    let (added, before) = (added.wait().unwrap(), store.stats().commits);

    let done = outbox.run_due(TOPIC, |_| shiftwork_outbox::Outcome::Done);
    assert_eq!(done.unwrap(), 1);
    assert!(store.stats().commits - before >= added / 1000);
    let left = store.read(|tx| tx.query("SELECT 1 FROM outbox_heads", params![]));
    assert_eq!(left.unwrap().len(), 0);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_large_payloads_keep_their_order_over_several_statements() {
    let scratch = Scratch::postgres();
    let (outbox, _) = open(scratch.location());
    let large = |n: u8| shiftwork_outbox::Item::new(TOPIC, vec![n; 3 << 20]);
    let ids = outbox.enqueue_all((0..13).map(large)).unwrap();
    let firsts = ids.iter().map(|&id| record(&outbox, id).payload[0]);
    assert!(firsts.eq(0..13) && ids.is_sorted());
}
