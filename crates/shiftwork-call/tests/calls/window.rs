//! What waits, what is written, and that "not sent" is the truth.

use std::collections::HashSet;
use std::thread;

use shiftwork_call::ErrorKind;

use crate::support::*;

#[test]
fn calls_wait_in_order_behind_the_window_and_go_out_together() {
    let (client, mut peer) = Server::new().connect(|client| client.window(3));
    let futures: Vec<_> = (0..6)
        .map(|n| client.prepare(&n.to_string()).unwrap().start())
        .collect();
    let ids = ["0", "1", "2"].map(|text| peer.request(text));
    peer.sync();
    let before = client.stats();
    assert_eq!((before.in_flight, before.waiting), (3, 3));

    let replies = ids.map(|id| frame(kind::TEXT, id, "done")).concat();
    std::io::Write::write_all(&mut peer.0, &replies).unwrap();
    let ids = ["3", "4", "5"].map(|text| peer.request(text));
    assert_eq!(client.stats().writes, before.writes + 1);
    ids.into_iter().for_each(|id| peer.reply(id, "done"));
    futures
        .into_iter()
        .for_each(|future| assert_eq!(block_on(future).unwrap().text, "done"));
}

#[test]
fn a_call_that_ends_behind_the_window_is_never_written() {
    let (client, mut peer) = Server::new().connect(|client| client.window(1));
    let mut first = client.prepare("first").unwrap().start();
    peer.request("first");
    assert_eq!(
        failure(client.prepare("expired").unwrap().timeout(MOMENT).wait()),
        (ErrorKind::Timeout, false)
    );
    let mut cancelled = client.prepare("cancelled").unwrap().start();
    assert!(!cancelled.cancel().unwrap().may_have_reached_peer());
    assert_eq!(failure(block_on(cancelled)), (ErrorKind::Cancelled, false));

    let _last = client.prepare("last").unwrap().start();
    assert!(first.cancel().unwrap().may_have_reached_peer());
    peer.request("last");
}

#[test]
fn calls_beyond_the_waiting_limit_are_busy_at_once() {
    for waiting in [0, 2] {
        let (client, _peer) = Server::new().connect(|client| client.window(1).max_waiting(waiting));
        let _held: Vec<_> = (0..=waiting)
            .map(|_| client.prepare("held").unwrap().start())
            .collect();
        assert_eq!(client.stats().rejected, 0);
        assert_eq!(
            failure(client.call("one too many")),
            (ErrorKind::Busy, false)
        );
    }
}

#[test]
fn heartbeats_pass_a_full_window() {
    let (client, mut peer) =
        Server::new().connect(|client| client.window(1).heartbeat(MOMENT, PATIENCE));
    let _calls = ["written", "waiting"].map(|text| client.prepare(text).unwrap().start());
    while peer.next().unwrap().text != "written" {}
    peer.expect(kind::PING, "");
    assert_eq!(client.stats().waiting, 1);
}

#[test]
fn a_peer_that_stops_reading_blocks_nobody_and_gets_nothing_reported_unsent() {
    let (client, mut peer) = Server::new().connect(|client| client.timeout(MOMENT));
    let padding = " ".repeat(1 << 20);
    let mut written = HashSet::new();
    let mut unsent = 0;
    for n in 0..200 {
        match failure(client.call(&format!("{n}{padding}"))) {
            (ErrorKind::Timeout, true) => assert!(written.insert(n)),
            (ErrorKind::Timeout, false) => unsent += 1,
            other => panic!("{other:?}"),
        }
        if unsent == 3 {
            break;
        }
    }
    assert_eq!(unsent, 3, "the socket's buffers never filled");
    assert_no_calls(&client);

    let last = client.prepare("last").unwrap().timeout(PATIENCE);
    let last = thread::spawn(move || last.wait());
    let mut arrived = HashSet::new();
    let mut message = peer.next().unwrap();
    while message.text != "last" {
        arrived.insert(message.text.trim_end().parse().unwrap());
        message = peer.next().unwrap();
    }
    assert_eq!(arrived, written);
    peer.reply(message.id, "still in step");
    assert_eq!(last.join().unwrap().unwrap().text, "still in step");
}
