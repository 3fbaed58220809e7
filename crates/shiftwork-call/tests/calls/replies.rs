//! Each reply finds its call, on the right thread.

use std::thread;

use shiftwork::Pool;
use shiftwork_call::{Dispatch, ErrorKind};

use crate::support::*;

#[test]
fn replies_in_any_order_find_their_callers() {
    let (client, mut peer) = Server::new().connect(|client| client);
    let callers: Vec<_> = (0..20)
        .map(|n| call_aside(&client, &n.to_string()))
        .collect();
    let requests: Vec<_> = callers.iter().map(|_| peer.next().unwrap()).collect();
    for request in requests.iter().rev() {
        peer.reply(request.id, &format!("re {}", request.text));
    }
    for (n, caller) in callers.into_iter().enumerate() {
        assert_eq!(caller.join().unwrap().unwrap().text, format!("re {n}"));
    }
    assert_no_calls(&client);
    assert_eq!(client.stats().replied, 20);
}

#[test]
fn a_blocked_caller_decodes_its_own_reply_and_needs_no_executor() {
    let full = FullPool::new();
    let (client, peer) = Server::new().connect(|client| client.executor(full.pool.handle()));
    thread::spawn(move || peer.echo());
    assert_eq!(
        client.call("hi").unwrap().decoded_on.id(),
        thread::current().id()
    );
}

#[test]
fn pool_mode_callbacks_and_futures_decode_on_the_executor() {
    let pool = Pool::builder().name("mine").threads(1..=1).build().unwrap();
    let (client, peer) =
        Server::new().connect(|client| client.executor(pool.handle()).dispatch(Dispatch::Pool));
    thread::spawn(move || peer.echo());
    let (on_reply, replies) = callback();
    client.prepare("callback").unwrap().then(on_reply).unwrap();
    let future = client.prepare("future").unwrap().start();

    for (outcome, text) in [
        (client.call("blocking"), "blocking"),
        (replies.next(), "callback"),
        (block_on(future), "future"),
    ] {
        let reply = outcome.unwrap();
        assert_eq!(
            (&*reply.text, reply.decoded_on.name()),
            (text, Some("mine-1"))
        );
    }
    assert_no_calls(&client);
}

#[test]
fn a_request_that_cannot_be_encoded_is_not_sent() {
    let (client, mut peer) = Server::new().connect(|client| client.max_frame(100));
    assert_eq!(
        failure(client.call("unencodable")),
        (ErrorKind::Encode, false)
    );
    let error = client.call(&"x".repeat(92)).unwrap_err();
    assert_eq!(
        error.to_string(),
        "cannot encode the message: a frame of 101 bytes is over the limit of 100"
    );
    peer.sync();
}

#[test]
fn a_reply_that_cannot_be_decoded_fails_only_its_own_call() {
    let (client, peer) = Server::new().connect(|client| client);
    thread::spawn(move || peer.echo());
    for text in ["undecodable", "panic"] {
        assert_eq!(failure(client.call(text)), (ErrorKind::Decode, true));
        let (on_reply, replies) = callback();
        client.prepare(text).unwrap().then(on_reply).unwrap();
        assert_eq!(failure(replies.next()), (ErrorKind::Decode, true));
    }
    assert_eq!(client.call("fine").unwrap().text, "fine");
    assert_eq!(client.stats().connects, 1);
}

#[test]
fn a_second_reply_to_one_call_is_late() {
    let (client, mut peer) = Server::new().connect(|client| client);
    let future = client.prepare("once").unwrap().start();
    let id = peer.request("once");
    peer.reply(id, "first");
    peer.reply(id, "second");
    peer.sync();
    assert_eq!(block_on(future).unwrap().text, "first");
    assert_eq!(
        (client.stats().replied, client.stats().late_replies),
        (1, 1)
    );
}

#[test]
fn a_one_way_message_ends_when_it_is_written() {
    let (client, mut peer) = Server::new().connect(|client| client.window(1));
    for text in ["one", "two"] {
        client.prepare(text).unwrap().send().unwrap();
    }
    assert_no_calls(&client);
    assert_eq!(client.stats().sent_one_way, 2);
    peer.request("one");
    peer.request("two");
}

#[test]
fn wire_ids_wrap_around_those_in_use() {
    let server = Server::new();
    let (on_late, late) = callback();
    let builder = server.client(Toy::<4>::default());
    let client = builder
        .on_late_reply(move |id, _| on_late(id))
        .build()
        .unwrap();
    let mut peer = server.accept();
    let held = client.prepare("held").unwrap().start();
    let held_id = peer.request("held");

    for _ in 0..10 {
        let call = client.prepare("next").unwrap();
        let (id, future) = (call.id(), call.start());
        let wire_id = peer.request("next");
        assert!((1..=4).contains(&wire_id) && wire_id != held_id);
        drop(future);
        peer.reply(wire_id, "late");
        assert_eq!(late.next(), id);
    }
    let others: Vec<_> = (0..3)
        .map(|_| client.prepare("more").unwrap().start())
        .collect();
    assert_eq!(failure(client.call("no id left")), (ErrorKind::Busy, false));
    assert_eq!(client.stats().rejected, 1);
    drop(others);
    peer.reply(held_id, "at last");
    assert_eq!(block_on(held).unwrap().text, "at last");
}
