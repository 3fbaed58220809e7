//! Closing, gracefully or not.

use std::sync::Arc;
use std::thread;

use shiftwork::{Pool, Queue, RejectReason};
use shiftwork_call::{Cause, Client, Connector, ErrorKind, State};

use crate::support::*;

const POLITE: Toy = Toy {
    password: None,
    says_goodbye: true,
};

fn close_aside(client: &Client<Toy>) -> thread::JoinHandle<bool> {
    let closer = client.clone();
    let closing = thread::spawn(move || closer.close(PATIENCE));
    client.wait_state(PATIENCE, |state| matches!(state, State::Closing));
    closing
}

#[test]
fn a_graceful_close_finishes_calls_and_answers_before_its_goodbye() {
    let server = Server::new();
    let (on_request, requests) = callback();
    let builder = server.client(POLITE).window(1);
    let client = builder
        .on_request(move |_, responder| on_request(responder))
        .build()
        .unwrap();
    let mut peer = server.accept();
    let futures = ["one", "two"].map(|text| client.prepare(text).unwrap().start());
    peer.send(kind::REQUEST, 7, "question");
    let responder = requests.next();

    let closing = close_aside(&client);
    assert!(matches!(
        client.call("new").unwrap_err().cause(),
        Some(Cause::Closed)
    ));
    for text in ["one", "two"] {
        let id = peer.request(text);
        peer.reply(id, "done");
    }
    peer.sync();
    responder.respond("answer").unwrap();
    peer.request("answer");
    let goodbye = peer.expect(kind::BYE, "");
    peer.sync();
    peer.reply(goodbye, "");

    assert!(closing.join().unwrap());
    assert_eq!(peer.next(), None);
    futures
        .into_iter()
        .for_each(|future| assert_eq!(block_on(future).unwrap().text, "done"));
    assert!(client.close(PATIENCE), "closing again changes nothing");
    assert!(matches!(
        client.wait_connected(PATIENCE),
        Err(State::Closed)
    ));
}

#[test]
fn a_hang_up_passes_for_the_reply_to_a_goodbye() {
    let server = Server::new();
    let client = server.client(POLITE).build().unwrap();
    let mut peer = server.accept();
    peer.sync();
    let closing = close_aside(&client);
    peer.expect(kind::BYE, "");
    drop(peer);
    assert!(closing.join().unwrap());
}

#[test]
fn a_close_that_runs_out_of_time_wakes_the_callers() {
    let (client, mut peer) = Server::new().connect(|client| client);
    let caller = call_aside(&client, "never answered");
    peer.request("never answered");
    assert!(!client.close(MOMENT));
    assert_eq!(
        failure(caller.join().unwrap()),
        (ErrorKind::Disconnected, true)
    );
    assert_eq!(peer.next(), None);
}

#[test]
fn dropping_the_client_lets_its_calls_finish_and_frees_its_handlers() {
    let captured = Arc::new(());
    let held = captured.clone();
    let (client, mut peer) =
        Server::new().connect(|client| client.on_late_reply(move |_, _| drop(held.clone())));
    let call = client.prepare("under way").unwrap();
    drop(client);
    let future = call.start();
    let id = peer.request("under way");
    peer.reply(id, "done");
    assert_eq!(block_on(future).unwrap().text, "done");
    assert_eq!(peer.next(), None);
    eventually(|| Arc::strong_count(&captured) == 1);
}

#[test]
fn a_callback_may_close_and_drop_its_own_client() {
    let (client, peer) = Server::new().connect(|client| client);
    thread::spawn(move || peer.echo());
    let (on_closed, closed) = callback();
    client
        .prepare("last")
        .unwrap()
        .then(move |_| on_closed(client.close(PATIENCE)))
        .unwrap();
    assert!(closed.next());
}

#[test]
fn closing_a_client_that_owns_a_busy_pool_holds_up_no_other() {
    let (server, connector) = (Server::new(), Connector::new().unwrap());
    let builder = || connector.client(server.address(), <Toy>::default());
    let (_bystander, mut peer) = (builder().build().unwrap(), server.accept());
    let (pool, gate) = (Pool::single(), Queue::<()>::bounded(0));
    let (handle, held) = (pool.handle(), gate.clone());
    pool.execute(move || _ = held.take_timeout(2 * PATIENCE))
        .unwrap();

    assert!(builder().executor(pool).build().unwrap().close(PATIENCE));
    eventually(|| {
        handle
            .try_execute(|| ())
            .is_err_and(|refused| refused.reason() == RejectReason::ShutDown)
    });
    peer.sync();
    gate.close();
}
