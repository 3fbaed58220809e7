//! The peer's own requests.

use std::io::Write;
use std::time::Duration;

use shiftwork_call::ErrorKind;

use crate::support::*;

#[test]
fn a_request_is_answered_later_and_past_the_window() {
    let (on_request, requests) = callback();
    let (client, mut peer) = Server::new().connect(|client| {
        client
            .window(1)
            .on_request(move |request, responder| on_request((request.text, responder)))
    });
    let _filling = client.prepare("filling").unwrap().start();
    let id = peer.request("filling");

    // Each side numbers its own requests.
    peer.send(kind::REQUEST, id, "question");
    let (text, responder) = requests.next();
    assert_eq!(text, "question");
    responder.respond("answer").unwrap();
    assert_eq!(peer.request("answer"), id);
    let stats = client.stats();
    assert_eq!(
        (stats.peer_requests, stats.unhandled, stats.in_flight),
        (1, 0, 1)
    );
}

#[test]
fn an_answer_never_goes_out_on_a_later_connection() {
    let server = Server::new();
    let (on_request, requests) = callback();
    let (_client, mut peer) =
        server.connect(|client| client.on_request(move |_, responder| on_request(responder)));
    peer.send(kind::REQUEST, 1, "question");
    let responder = requests.next();
    drop(peer);
    let mut peer = server.accept();
    peer.sync();
    assert_eq!(
        responder.respond("answer").unwrap_err().kind(),
        ErrorKind::Disconnected
    );
    peer.sync();
}

#[test]
fn a_flood_of_requests_is_held_back_and_none_is_lost() {
    let full = FullPool::new();
    let (client, mut peer) = Server::new().connect(|client| {
        let client = client
            .executor(full.pool.handle())
            .max_unhandled(4)
            .heartbeat(MOMENT, 30 * MOMENT);
        client.on_request(|request, responder| responder.respond(&request.text).unwrap())
    });
    let flood: Vec<u8> = (0..200)
        .flat_map(|id| frame(kind::REQUEST, id, &id.to_string()))
        .collect();
    peer.0.write_all(&flood).unwrap();
    eventually(|| client.stats().unhandled == 4);

    // The client cannot hear these heartbeats answered, and must not blame the peer for that.
    (0..35).for_each(|_| _ = peer.expect(kind::PING, ""));
    assert_eq!(client.stats().peer_requests, 4);

    full.release();
    let answers = std::iter::from_fn(|| peer.next()).filter(|message| message.kind == kind::TEXT);
    let ids: Vec<u64> = answers.take(200).map(|answer| answer.id).collect();
    assert_eq!(ids, Vec::from_iter(0..200));
}

#[test]
fn a_peer_that_asks_without_reading_is_made_to_wait() {
    let (_client, mut peer) = Server::new().connect(|client| client);
    let ping = frame(kind::PING, 1, &" ".repeat(1 << 20));
    peer.0
        .set_write_timeout(Some(Duration::from_millis(300)))
        .unwrap();
    let whole = (0..200)
        .take_while(|_| peer.0.write(&ping).is_ok_and(|len| len == ping.len()))
        .count();
    assert!(whole < 200, "the client kept every answer in memory");
    (0..whole).for_each(|_| assert_eq!(peer.next().unwrap().kind, kind::PONG));
}

#[test]
fn requests_that_nothing_handles_take_no_room() {
    let (client, mut peer) = Server::new().connect(|client| {
        client
            .max_unhandled(1)
            .on_request(|_, _| panic!("the test asked for a panic"))
    });
    for text in ["undecodable", "panics", "undecodable"] {
        peer.send(kind::REQUEST, 1, text);
    }
    peer.sync();
    eventually(|| client.stats().unhandled == 0);
    assert_eq!(client.stats().peer_requests, 3);
}
