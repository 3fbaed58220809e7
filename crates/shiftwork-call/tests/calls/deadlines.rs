//! Timeouts, cancels and late replies, whatever else is stuck.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shiftwork::{Platform, Pool, Queue};
use shiftwork_call::{BoxError, Connector, Dispatch, ErrorKind, Frame, Protocol};

use crate::support::*;

#[test]
fn a_late_reply_reaches_the_handler_with_its_calls_id() {
    let (on_late, late) = callback();
    let (client, mut peer) = Server::new()
        .connect(|client| client.on_late_reply(move |id, reply| on_late((id, reply.text))));
    let call = client.prepare("slow").unwrap().timeout(MOMENT);
    let (id, start) = (call.id(), Instant::now());
    assert_eq!(failure(call.wait()), (ErrorKind::Timeout, true));
    assert!(start.elapsed() >= MOMENT);
    assert_no_calls(&client);

    let wire_id = peer.request("slow");
    peer.reply(wire_id, "sorry");
    assert_eq!(late.next(), (id, "sorry".to_owned()));
    assert_eq!(
        (client.stats().timed_out, client.stats().late_replies),
        (1, 1)
    );
}

#[test]
fn a_reply_to_nothing_that_this_connection_carried_is_only_counted() {
    let server = Server::new();
    let (on_late, late) = callback();
    let (client, mut peer) =
        server.connect(|client| client.on_late_reply(move |id, _| on_late(id)));
    let lost = call_aside(&client, "lost");
    let old_id = peer.request("lost");
    drop(peer);
    lost.join().unwrap().unwrap_err();

    let mut peer = server.accept();
    client.wait_connected(PATIENCE).unwrap();
    let _pending = client.prepare("new").unwrap().start();
    let new_id = peer.request("new");
    peer.reply(old_id, "wrong connection");
    peer.reply(new_id + 100, "never asked");
    peer.sync();
    assert_eq!(
        (client.stats().late_replies, client.stats().unhandled),
        (2, 0)
    );
    assert!(late.0.try_recv().is_err());
}

#[test]
fn a_caller_that_stops_waiting_leaves_nothing_behind() {
    let (client, mut peer) = Server::new().connect(|client| client);
    let future = client.prepare("dropped").unwrap().start();
    let id = peer.request("dropped");
    drop(future);
    assert_no_calls(&client);

    let captured = Arc::new(());
    let ((on_end, ends), held) = (callback(), captured.clone());
    let canceller = client.prepare("cancelled").unwrap().then(move |outcome| {
        drop(held);
        on_end(outcome);
    });
    let canceller = canceller.unwrap();
    peer.request("cancelled");
    assert!(canceller.cancel());
    assert!(!canceller.cancel());
    assert_eq!(failure(ends.next()), (ErrorKind::Cancelled, true));
    assert_eq!(Arc::strong_count(&captured), 1);
    assert_no_calls(&client);

    peer.reply(id, "unwanted");
    peer.sync();
    assert_eq!(
        (client.stats().cancelled, client.stats().late_replies),
        (2, 1)
    );
}

#[test]
fn a_timeout_while_the_callback_pool_is_full_still_ends_the_call() {
    let full = FullPool::new();
    let (client, _peer) =
        Server::new().connect(|client| client.executor(full.pool.handle()).timeout(MOMENT));
    let (on_end, ends) = callback();
    client.prepare("callback").unwrap().then(on_end).unwrap();
    assert_eq!(
        failure(block_on(client.prepare("future").unwrap().start())).0,
        ErrorKind::Timeout
    );
    assert_no_calls(&client);
    assert_eq!(client.stats().timed_out, 2);

    full.release();
    assert_eq!(failure(ends.next()).0, ErrorKind::Timeout);
    assert!(ends.0.recv_timeout(PATIENCE).is_err(), "it runs once");
}

#[test]
fn callbacks_cannot_pile_up_without_limit_behind_a_full_pool() {
    let full = FullPool::new();
    let (client, _peer) =
        Server::new().connect(|client| client.executor(full.pool.handle()).timeout(Duration::ZERO));
    let (on_end, ends) = callback();
    let begin = || client.prepare("").unwrap().then(on_end.clone());
    let mut taken = 1024;
    (0..taken).for_each(|_| drop(begin().unwrap()));
    eventually(|| {
        begin()
            .map(|_| taken += 1)
            .is_err_and(|error| error.kind() == ErrorKind::Busy)
    });

    assert_eq!(failure(client.call("blocking")).0, ErrorKind::Timeout);

    full.release();
    (0..taken).for_each(|_| assert_eq!(failure(ends.next()).0, ErrorKind::Timeout));
    eventually(|| begin().is_ok());
}

#[test]
fn a_reply_stuck_behind_the_executor_holds_no_caller_past_its_deadline() {
    let full = FullPool::new();
    let (on_late, late) = callback();
    let (client, mut peer) = Server::new().connect(|client| {
        let client = client
            .executor(full.pool.handle())
            .dispatch(Dispatch::Pool)
            .timeout(10 * MOMENT);
        client.on_late_reply(move |_, reply| on_late(reply.text))
    });
    let caller = call_aside(&client, "quick");
    let id = peer.request("quick");
    peer.reply(id, "in time");
    assert_eq!(failure(caller.join().unwrap()), (ErrorKind::Timeout, true));
    assert_no_calls(&client);

    full.release();
    assert_eq!(late.next(), "in time");
}

#[test]
fn a_callback_runs_even_after_its_executor_has_shut_down() {
    let pool = Pool::single();
    let (client, mut peer) = Server::new().connect(|client| client.executor(pool.handle()));
    let (on_end, ends) = callback();
    client
        .prepare("a")
        .unwrap()
        .then(|_| panic!("the test asked for a panic"))
        .unwrap();
    client.prepare("b").unwrap().then(on_end).unwrap();
    pool.terminate();
    for text in ["a", "b"] {
        let id = peer.request(text);
        peer.reply(id, text);
    }
    assert_eq!(ends.next().unwrap().text, "b");
}

/// Stops the I/O thread at the first byte it reads.
struct Stuck {
    entered: Queue<()>,
    gate: Queue<()>,
}

impl Protocol for Stuck {
    type Outgoing = str;
    type Incoming = ();

    fn frame_len(&self, _: &[u8]) -> Result<Option<usize>, BoxError> {
        self.entered.put(())?;
        Err(self.gate.take_timeout(2 * PATIENCE).unwrap_err().into())
    }
    fn classify(&self, _: &[u8]) -> Frame {
        Frame::Ignore
    }
    fn encode(&self, id: u64, text: &str) -> Result<Vec<u8>, BoxError> {
        Ok(frame(kind::TEXT, id, text))
    }
    fn decode(&self, _: &[u8]) -> Result<(), BoxError> {
        Ok(())
    }
}

#[test]
fn a_caller_returns_by_its_own_deadline_when_every_other_thread_is_stuck() {
    let (server, platform, full) = (Server::new(), Platform::new(), FullPool::new());
    let (entered, gate) = (Queue::unbounded(), Queue::unbounded());
    let protocol = Stuck {
        entered: entered.clone(),
        gate: gate.clone(),
    };
    let builder = Connector::on(&platform)
        .unwrap()
        .client(server.address(), protocol);
    let client = builder
        .executor(full.pool.handle())
        .timeout(MOMENT)
        .build()
        .unwrap();
    let mut peer = server.accept();
    peer.send(kind::PONG, 0, "");
    entered.take_timeout(PATIENCE).unwrap();
    platform.terminate();

    let start = Instant::now();
    assert_eq!(
        client.call("anyone?").unwrap_err().kind(),
        ErrorKind::Timeout
    );
    assert!(start.elapsed() < PATIENCE);
    assert_no_calls(&client);
    gate.close();
}

#[test]
fn the_longest_timeout_means_never() {
    let (client, peer) = Server::new().connect(|client| client.timeout(Duration::MAX));
    std::thread::spawn(move || peer.echo());
    client.call("blocking").unwrap();
    block_on(client.prepare("future").unwrap().start()).unwrap();
    assert!(client.close(Duration::MAX));
}
