//! What nodes on one PostgreSQL do to the same rows at the same time.

use std::collections::BTreeSet;
use std::sync::Barrier;
use std::thread;

use shiftwork::Queue;
use shiftwork_outbox::seam;
use shiftwork_store::testing::Scratch;

use super::*;
use crate::opt_out;
use crate::service::Change;

fn three_nodes(scratch: &Scratch, settings: &str) -> [Process; 3] {
    [(); 3].map(|()| Process::serve(scratch.location(), settings))
}

/// Checks that the gateway got just the messages that were delivered, once each.
#[track_caller]
fn assert_only_the_delivered_went_out(process: &Process, main: &Simulator, count: usize) {
    eventually("the end", || {
        process.count("sms_history WHERE status <> 'sent'") == count
    });
    let delivered = "SELECT text FROM sms_history WHERE status = 'delivered'";
    let (mut delivered, accepted) = (process.column::<String>(delivered), main.accepted());
    let mut sent = texts(&accepted);
    sent.sort_unstable();
    delivered.sort_unstable();
    assert_eq!(sent, delivered);
    assert_eq!(process.count("sms_history WHERE status = 'unknown'"), 0);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_answer_and_its_report_on_two_nodes_at_once_find_each_other() {
    let faults = Faults {
        cross_reports: true,
        early_reports: 0.5,
        ..Faults::default()
    };
    let (scratch, main) = (Scratch::postgres(), simulator(Family::Smpp, faults));
    let nodes = three_nodes(&scratch, &gateway("main", &main, "window = 4"));
    eventually("the logins", || main.stats().connections == 3);
    let mut messages = drafts(300, Priority::Normal, None);
    (messages.iter_mut().step_by(3)).for_each(|it| it.text = three_parts());
    nodes[0].send_all(messages);

    nodes[0].wait_for_count(300, Status::Delivered);
    assert_each_once(&main.accepted(), 500);
    assert_eq!(nodes[0].count("sms_stray_report"), 0);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_cancel_that_races_a_claim_is_true_to_its_word() {
    let (scratch, main) = (Scratch::postgres(), cmpp());
    let nodes = three_nodes(&scratch, &gateway("main", &main, "window = 2"));
    eventually("the logins", || main.stats().connections == 3);
    let ids = nodes[0].send_all(drafts(300, Priority::Normal, None));
    let next = "SELECT id FROM sms_message WHERE status = 'queued' ORDER BY id LIMIT 1";
    let mut canceled = BTreeSet::new();
    while let Some(id) = nodes[1].column(next).pop() {
        let change = nodes[1].service.cancel(MessageId(id)).unwrap();
        canceled.extend((change == Change::Done).then_some(id));
    }

    assert_only_the_delivered_went_out(&nodes[0], &main, ids.len());
    let stored = nodes[0].column("SELECT id FROM sms_history WHERE status = 'canceled'");
    assert_eq!(BTreeSet::from_iter(stored), canceled);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_expiry_that_races_a_claim_ends_a_message_once() {
    let (scratch, main) = (Scratch::postgres(), cmpp());
    let nodes = three_nodes(&scratch, &gateway("main", &main, "rate = 100"));
    eventually("the logins", || main.stats().connections == 3);
    // They expire twice as fast as they can be sent.
    let mut messages = drafts(400, Priority::Normal, None);
    let start = Timestamp::now() + Duration::from_secs(2);
    for (message, n) in messages.iter_mut().zip(0..) {
        message.expires_at = Some(start + Duration::from_millis(2 * n));
    }
    nodes[0].send_all(messages);

    assert_only_the_delivered_went_out(&nodes[0], &main, 400);
    assert!(nodes[0].count("sms_history WHERE status = 'expired'") > 0);
    let late = "sms_write JOIN sms_message ON id = message WHERE written_at >= expires_at";
    assert_eq!(nodes[0].count(late), 0);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_opt_out_stops_every_claim_that_begins_after_it() {
    let (scratch, main) = (Scratch::postgres(), cmpp());
    let nodes = three_nodes(&scratch, &gateway("main", &main, "window = 2\nrate = 100"));
    let mut messages = drafts(1000, Priority::Bulk, None);
    messages.iter_mut().for_each(|it| it.to = TO.into());
    nodes[0].send_all(messages);
    eventually("sending to start", || main.accepted().len() > 5);
    let (store, numbering) = (
        nodes[1].service.store(),
        nodes[1].service.settings().numbering,
    );
    opt_out::add(
        store,
        numbering,
        &[numbering.parse(TO).unwrap()],
        "test",
        None,
    )
    .unwrap();
    let listed_by = store.read(|tx| Ok(tx.now())).unwrap();

    assert_only_the_delivered_went_out(&nodes[0], &main, 1000);
    assert!(nodes[0].count("sms_history WHERE error_code = 'opted_out'") > 0);
    assert_eq!(
        nodes[0].count(&format!("sms_write WHERE written_at > {listed_by}")),
        0
    );
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_key_or_limit_on_three_nodes_admits_one_message() {
    let (scratch, main) = (Scratch::postgres(), cmpp());
    let limit = "[[recipient_limit]]\nmax = 1\nper = \"1h\"\npriorities = [\"urgent\"]";
    let settings = gateway("main", &main, limit);
    let nodes = [(); 3].map(|()| Process::open(scratch.location(), &settings));
    let together = Barrier::new(3);
    let send = |node: &Process| {
        let rounds = (0..20).map(|round| {
            let mut keyed = drafts(5, Priority::Normal, Some(&format!("round {round}")));
            (keyed.iter_mut()).for_each(|it| it.key = Some(it.text.clone()));
            fastrand::shuffle(&mut keyed);
            let code = drafts(20, Priority::Urgent, None).swap_remove(round);
            together.wait();
            let ids = BTreeSet::from_iter(node.send_all(keyed).iter().map(|id| id.0));
            together.wait();
            let _ = node
                .service
                .intake()
                .submit(vec![node.check(code)])
                .join()
                .unwrap();
            ids
        });
        rounds.collect::<Vec<_>>()
    };
    let ids = thread::scope(|scope| {
        let threads = nodes.each_ref().map(|node| scope.spawn(|| send(node)));
        threads.map(|thread| thread.join().unwrap())
    });

    assert!(ids[0] == ids[1] && ids[1] == ids[2]);
    assert_eq!(nodes[0].count("sms_message WHERE key IS NOT NULL"), 100);
    assert_eq!(nodes[0].count("sms_message WHERE priority = 'urgent'"), 20);
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_frozen_node_holds_up_only_its_own_rows_and_is_cut_off() {
    let (scratch, main) = (Scratch::postgres(), cmpp());
    let settings = gateway("main", &main, "rate = 200");
    let frozen = Process::open(scratch.location(), &settings);
    let own = frozen.send(draft(TO, "locked"));
    let (locked, freeze, thaw) = (
        Queue::unbounded(),
        Queue::<()>::unbounded(),
        Queue::<()>::unbounded(),
    );
    let (tell, freezes, thaws) = (locked.clone(), freeze.clone(), thaw.clone());
    let commit = frozen.service.store().write(move |tx| {
        tx.lock([format!("handset {TO}")])?;
        seam::lock(tx, &[own.0])?;
        // It keeps its transaction alive, so that the others' work cannot pass for waiting it out.
        while !freezes.is_closed() {
            let _ = tell.put(tx.query("SELECT 1", params![])?.len());
            let _ = freezes.take_timeout(Duration::from_millis(500));
        }
        Ok(thaws.take_timeout(Duration::from_secs(90)).is_ok())
    });
    locked.take().unwrap();

    let other = Process::serve(scratch.location(), &settings);
    other.send_all(drafts(50, Priority::Normal, None));
    other.wait_for_count(50, Status::Delivered);
    assert_eq!(other.status(own), Status::Queued);
    freeze.close();
    other.wait_for(own, Status::Delivered);
    thaw.close();
    assert!(commit.wait().unwrap_err().is_unavailable());
}

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_commit_takes_four_round_trips_whatever_it_carries() {
    let faults = Faults {
        throttle: 0.02,
        error: 0.02,
        refuse: 0.02,
        disconnect: 0.01,
        undelivered: 0.1,
        reply: 0.2,
        early_reports: 0.3,
        repeated_reports: 0.2,
        ..Faults::default()
    };
    let (scratch, main) = (Scratch::postgres(), simulator(Family::Smpp, faults));
    let more = "window = 64\nrate = 2000\n\
        [retry]\nunknown_after = \"100ms\"\nbackoff = \"5ms\"\nmax_attempts = 50\n\
        [webhook]\nurl = \"http://127.0.0.1:9/\"\nsecret = \"whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA\"";
    let settings = format!(
        "opt_out_keywords = [\"STOP\"]\n{}\
         [account.a]\nrate = 500\ndaily_parts = 9999\n[account.b]\nextension = '2'\n[account.c]",
        gateway("main", &main, more)
    );
    let process = Process::serve(scratch.location(), &settings);
    for (campaign, priority) in ["a", "b", "c", "d", "e", "f"]
        .iter()
        .zip(Priority::ALL.repeat(2))
    {
        let mut messages = drafts(50, priority, Some(campaign));
        (messages.iter_mut().step_by(4)).for_each(|it| it.text = three_parts());
        (messages.iter_mut()).for_each(|it| it.owner = Some(campaign.to_string()));
        process.send_all(messages);
        main.send_inbound("13900000001", "10690001", "STOP");
        main.send_inbound(TO, "10690001", &three_parts());
    }

    eventually("the end", || process.count("sms_history") == 300);
    assert!(process.count("outbox_items WHERE topic = 'sms.webhook'") > 300);
    assert_eq!(process.service.store().stats().most_round_trips, 4);
}
