//! Many connections, many calls, and every ending at once.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, fs, process, thread};

use shiftwork_call::{Connector, Dispatch, ErrorKind};

use crate::support::*;

/// Threads are counted for a whole process, so the test runs itself again in one of its own, which
/// also gets room for the sockets.
#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "counts threads in /proc")]
fn a_thousand_connections_and_ten_thousand_late_replies_start_no_thread() {
    if env::var_os("ALONE").is_none() {
        let mut alone = process::Command::new("sh");
        alone
            .args(["-c", r#"ulimit -Sn 2100 && exec "$@""#, "sh"])
            .arg(env::current_exe().unwrap());
        let output = alone
            .arg("a_thousand_connections")
            .env("ALONE", "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(
            report.contains("1 passed"),
            "{report}{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
    let threads = || fs::read_dir("/proc/self/task").unwrap().count();
    let without_connector = threads();
    let (server, connector) = (Server::new(), Connector::new().unwrap());
    assert_eq!(threads(), without_connector + 1);

    let connect = |_| {
        let client = connector
            .client(server.address(), <Toy>::default())
            .heartbeat(PATIENCE * 9, PATIENCE * 10);
        let (client, mut peer) = (client.build().unwrap(), server.accept());
        peer.sync();
        (client, peer)
    };
    let mut links: Vec<_> = (0..1000).map(connect).collect();

    let mut replies = Vec::new();
    let mut futures = Vec::new();
    for (client, peer) in &mut links {
        futures.extend((0..10).map(|_| {
            client
                .prepare("slow")
                .unwrap()
                .timeout(Duration::from_secs(3))
                .start()
        }));
        replies.push(Vec::from_iter(
            (0..10).flat_map(|_| frame(kind::TEXT, peer.request("slow"), "late")),
        ));
    }
    futures
        .into_iter()
        .for_each(|future| assert_eq!(failure(block_on(future)), (ErrorKind::Timeout, true)));
    links
        .iter_mut()
        .zip(replies)
        .for_each(|((_, peer), replies)| peer.0.write_all(&replies).unwrap());

    for (client, peer) in &mut links {
        peer.sync();
        assert_eq!(
            (client.stats().timed_out, client.stats().late_replies),
            (10, 10)
        );
        assert_no_calls(client);
    }
    assert_eq!(threads(), without_connector + 1);
    drop((links, connector));
    eventually(|| threads() == without_connector);
}

/// Replies, deadlines, cancels and hang-ups race. Whatever wins, the books must balance.
#[test]
fn racing_endings_end_each_call_once_and_tell_the_truth() {
    const CALLERS: u64 = 6;
    const CALLS: u64 = 1000;
    for dispatch in [Dispatch::Caller, Dispatch::Pool] {
        let server = Server::new();
        let client = server
            .client(<Toy>::default())
            .window(4)
            .dispatch(dispatch)
            .build()
            .unwrap();
        let (arrived, unsent) = (Mutex::new(HashSet::new()), Mutex::new(HashSet::new()));
        let serve = || loop {
            let mut peer = server.accept();
            for message in std::iter::from_fn(|| peer_echoing(&mut peer)).take(300) {
                if message.text == "stop" {
                    return;
                }
                assert!(
                    arrived.lock().unwrap().insert(message.text),
                    "a request came twice"
                );
            }
        };
        let call = |caller: u64| {
            let mut random = fastrand::Rng::with_seed(caller);
            for n in 0..CALLS {
                let text = format!("{caller}/{n}");
                let call = client
                    .prepare(&text)
                    .unwrap()
                    .timeout(Duration::from_micros(random.u64(..1500)));
                let (on_end, ends) = callback();
                let outcome = match random.u8(..4) {
                    0 => call.wait(),
                    1 => block_on(call.start()),
                    way => call.then(on_end).and_then(|canceller| {
                        let cancelled = way == 2 && canceller.cancel();
                        let outcome = ends.next();
                        assert_eq!(
                            cancelled,
                            outcome
                                .as_ref()
                                .is_err_and(|error| error.kind() == ErrorKind::Cancelled)
                        );
                        outcome
                    }),
                };
                match outcome {
                    Ok(reply) => assert_eq!(reply.text, text),
                    Err(error) if error.may_have_reached_peer() => {}
                    Err(_) => assert!(unsent.lock().unwrap().insert(text)),
                }
            }
        };
        thread::scope(|scope| {
            scope.spawn(serve);
            thread::scope(|scope| {
                (0..CALLERS).for_each(|caller| _ = scope.spawn(move || call(caller)))
            });
            let stats = client.stats();
            eventually(|| client.call("stop").is_ok());
            let ended = stats.replied
                + stats.timed_out
                + stats.disconnected
                + stats.cancelled
                + stats.rejected;
            assert_eq!(
                (ended, stats.in_flight, stats.waiting),
                (CALLERS * CALLS, 0, 0)
            );
            assert!(
                stats.replied > 0 && stats.timed_out > 0 && stats.cancelled > 0,
                "{stats:?}"
            );
        });
        assert!(
            arrived
                .into_inner()
                .unwrap()
                .is_disjoint(&unsent.into_inner().unwrap())
        );
    }
}

fn peer_echoing(peer: &mut Peer) -> Option<Message> {
    peer.next()
        .inspect(|message| peer.reply(message.id, &message.text))
}
