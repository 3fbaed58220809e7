//! A caller with no other call under way, which may read the socket in the I/O thread's place.

use std::io::Write;
use std::thread;

use shiftwork_call::{Cause, ErrorKind, State};

use crate::support::*;

#[test]
fn each_call_gets_its_reply_however_that_arrives() {
    const CALLS: u64 = 600;
    let (client, mut peer) = Server::new().connect(|client| client);
    let text = |n: u64| n.to_string().repeat(if n % 50 == 49 { 9000 } else { 1 });
    let caller = client.clone();
    let calls = thread::spawn(move || {
        (0..CALLS).for_each(|n| assert_eq!(caller.call(&text(n)).unwrap().text, text(n)));
    });

    let (mut random, mut strays) = (fastrand::Rng::with_seed(1), 0);
    for n in 0..CALLS {
        let id = peer.request(&text(n));
        let (reply, stray) = (
            frame(kind::TEXT, id, &text(n)),
            frame(kind::TEXT, 0, "stray"),
        );
        let (head, tail) = reply.split_at(random.usize(1..reply.len()));
        let writes = match random.u8(..8) {
            0 => vec![head.to_vec(), tail.to_vec()],
            1 => vec![stray.clone(), reply],
            2 => vec![reply, stray.clone()],
            3 => vec![[reply, stray.clone()].concat()],
            4 => vec![[&stray, head].concat(), tail.to_vec()],
            _ => vec![reply],
        };
        strays += (writes.concat().len() - HEADER - text(n).len()) / stray.len();
        for bytes in writes {
            peer.0.write_all(&bytes).unwrap();
            thread::yield_now();
        }
    }
    calls.join().unwrap();
    peer.sync();
    let stats = client.stats();
    assert_eq!((stats.replied, stats.late_replies), (CALLS, strays as u64));
    assert_no_calls(&client);
}

#[test]
fn it_holds_up_neither_other_calls_nor_the_peer() {
    let (client, mut peer) = Server::new().connect(|client| client);
    for _ in 0..20 {
        let slow = call_aside(&client, "slow");
        let slow_id = peer.request("slow");
        let quick = call_aside(&client, "quick");
        let id = peer.request("quick");
        peer.reply(id, "first");
        assert_eq!(quick.join().unwrap().unwrap().text, "first");
        peer.reply(slow_id, "second");
        assert_eq!(slow.join().unwrap().unwrap().text, "second");

        let slow = call_aside(&client, "slow");
        let id = peer.request("slow");
        peer.sync();
        peer.reply(id, "third");
        assert_eq!(slow.join().unwrap().unwrap().text, "third");
    }
}

#[test]
fn it_hears_of_every_end_of_the_connection() {
    let server = Server::new();
    let (client, mut peer) = server.connect(|client| client);
    for end in ["hang-up", "panic", "reconnect", "close"] {
        peer.sync();
        let call = call_aside(&client, end);
        peer.request(end);
        match end {
            "hang-up" => peer.0.shutdown(std::net::Shutdown::Both).unwrap(),
            "panic" => peer.send(kind::PANIC, 0, ""),
            "reconnect" => client.reconnect(),
            _ => assert!(!client.close(MOMENT)),
        }
        assert_eq!(
            failure(call.join().unwrap()),
            (ErrorKind::Disconnected, true),
            "{end}"
        );
        if end != "close" {
            peer = server.accept();
            client.wait_connected(PATIENCE).unwrap();
        }
    }
}

#[test]
fn a_peer_that_goes_silent_under_it_is_given_up() {
    let (client, mut peer) = Server::new().connect(|client| client.heartbeat(MOMENT, 30 * MOMENT));
    let call = call_aside(&client, "unanswered");
    while peer.next().is_some() {}
    let error = call.join().unwrap().unwrap_err();
    assert!(matches!(error.cause(), Some(Cause::Silent)), "{error}");
}

#[test]
fn its_replies_show_that_a_connection_was_sound() {
    let server = Server::new();
    let (client, useless) = server.connect(|client| client.reconnect(10 * MOMENT..=PATIENCE));
    drop(useless);
    let mut peer = server.accept();
    peer.sync();
    let call = call_aside(&client, "hi");
    let id = peer.request("hi");
    peer.reply(id, "hi");
    call.join().unwrap().unwrap();
    client.reconnect();
    assert!(!matches!(client.state(), State::Down(_)));
}

#[test]
fn a_request_too_large_for_the_socket_is_finished_by_the_io_thread() {
    let (client, peer) = Server::new().connect(|client| client);
    thread::spawn(move || peer.echo());
    let large = "x".repeat(12 << 20);
    for text in ["small", "small", &large, "small", &large] {
        assert!(client.call(text).unwrap().text == text);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn on_linux_it_does_read_for_itself() {
    let (client, peer) = Server::new().connect(|client| client);
    thread::spawn(move || peer.echo());
    eventually(|| client.call("who").is_ok() && FRAMES_CLASSIFIED_HERE.get() > 0);
}
