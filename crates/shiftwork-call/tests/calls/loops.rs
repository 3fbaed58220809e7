//! Callers in tight loops.

use std::thread;
use std::time::Duration;

use shiftwork_call::{Client, ErrorKind, State};

use crate::support::*;

const LOOP: usize = 300;

fn call_in_a_loop(client: &Client<Toy>, caller: usize, calls: usize) {
    for left in (0..calls).rev() {
        let text = format!("{caller} {}", "x".repeat(left / 50));
        assert_eq!(client.call(&text).unwrap().text, text);
    }
}

/// Loops on this thread, while `peer` echoes on another.
fn loop_with(client: &Client<Toy>, peer: &mut Peer) {
    thread::scope(|scope| {
        scope.spawn(|| {
            for _ in 0..LOOP {
                let request = peer.next().unwrap();
                peer.reply(request.id, &request.text);
            }
        });
        call_in_a_loop(client, 0, LOOP);
    });
}

#[test]
fn callers_that_leave_one_by_one_all_get_their_own_replies() {
    for window in [1, 2, 5, 1024] {
        let (client, peer) = Server::new().connect(|client| client.window(window));
        thread::spawn(move || peer.echo());
        thread::scope(|scope| {
            for caller in 1..=8 {
                let client = &client;
                scope.spawn(move || call_in_a_loop(client, caller, caller * LOOP / 2));
            }
        });
        assert_eq!(client.stats().replied as usize, 18 * LOOP);
        assert_no_calls(&client);
    }
}

#[test]
fn a_call_that_is_never_answered_holds_up_no_loop() {
    let (client, mut peer) = Server::new().connect(|client| client);
    let unanswered = client.prepare("never").unwrap().start();
    peer.request("never");
    loop_with(&client, &mut peer);
    drop(unanswered);
    assert_no_calls(&client);
}

#[test]
fn the_peer_is_heard_after_a_loop_has_ended() {
    let never = 100 * PATIENCE;
    let server = Server::new();
    let (client, mut peer) = server.connect(|client| {
        let client = client.connect_timeout(never).timeout(2 * PATIENCE);
        client.heartbeat(never, 2 * never)
    });
    for pause in [Duration::ZERO, MOMENT].repeat(3) {
        loop_with(&client, &mut peer);
        thread::sleep(pause);
        peer.sync();

        loop_with(&client, &mut peer);
        let future = client.prepare("after").unwrap().start();
        let id = peer.request("after");
        thread::sleep(pause);
        peer.reply(id, "heard");
        assert_eq!(block_on(future).unwrap().text, "heard");

        loop_with(&client, &mut peer);
        peer.0.shutdown(std::net::Shutdown::Write).unwrap();
        peer = server.accept();
        client.wait_connected(PATIENCE).unwrap();
    }
}

#[test]
fn loops_go_on_through_lost_connections() {
    let server = Server::new();
    let (client, mut peer) = server.connect(|client| client);
    thread::scope(|scope| {
        for caller in 0..4 {
            let client = &client;
            scope.spawn(move || {
                let text = caller.to_string();
                while !matches!(client.state(), State::Closed) {
                    match client.call(&text) {
                        Ok(reply) => assert_eq!(reply.text, text),
                        Err(error) => assert_eq!(error.kind(), ErrorKind::Disconnected),
                    }
                }
            });
        }
        for extra in 0..8 {
            for _ in 0..2 * LOOP + extra {
                let request = peer.next().unwrap();
                peer.reply(request.id, &request.text);
            }
            peer.0.shutdown(std::net::Shutdown::Both).unwrap();
            peer = server.accept();
        }
        client.close(MOMENT);
    });
    assert_no_calls(&client);
}
