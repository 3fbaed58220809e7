//! Finding frames in the stream.

use std::io::Write;
use std::thread;

use proptest::collection::vec;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use shiftwork_call::{Cause, Connector};

use crate::support::*;

#[test]
fn frames_cut_anywhere_are_read_the_same() {
    let (client, peer) = Server::new().connect(|client| client);
    let peer = std::cell::RefCell::new(peer);
    let config = Config {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(
        &(vec("[a-m ]{0,40}", 1..8), vec(1..30_usize, 1..8)),
        |(texts, cuts)| {
            let mut peer = peer.borrow_mut();
            let futures: Vec<_> = texts
                .iter()
                .map(|text| client.prepare(text).unwrap().start())
                .collect();
            let stream: Vec<u8> = texts
                .iter()
                .flat_map(|text| frame(kind::TEXT, peer.request(text), text))
                .collect();
            let (mut rest, mut cuts) = (&stream[..], cuts.iter().cycle());
            while !rest.is_empty() {
                let piece = rest
                    .split_off(..rest.len().min(*cuts.next().unwrap()))
                    .unwrap();
                peer.0.write_all(piece).unwrap();
                thread::sleep(MOMENT / 300);
            }
            let replies: Vec<_> = futures
                .into_iter()
                .map(|future| block_on(future).unwrap().text)
                .collect();
            assert_eq!(replies, texts);
            Ok(())
        },
    );
    result.unwrap();
}

#[test]
fn a_frame_of_the_largest_size_passes_both_ways() {
    let limit = 4 << 20;
    let (client, peer) = Server::new().connect(|client| client.max_frame(limit));
    thread::spawn(move || peer.echo());
    let text = "x".repeat(limit - HEADER);
    assert!(client.call(&text).unwrap().text == text);
}

#[test]
fn a_broken_stream_costs_its_connection_and_no_other() {
    let cases = [
        (
            u32::MAX.to_be_bytes().to_vec(),
            "a frame of 4294967295 bytes is over the limit of 16777216",
        ),
        (3_u32.to_be_bytes().to_vec(), "shorter than a header"),
        (
            0_u32.to_be_bytes().to_vec(),
            "a frame claims a length of zero",
        ),
        (frame(kind::PANIC, 0, ""), "the protocol panicked"),
    ];
    let (server, connector) = (Server::new(), Connector::new().unwrap());
    let build = || {
        connector
            .client(server.address(), <Toy>::default())
            .reconnect(MOMENT..=MOMENT)
            .build()
            .unwrap()
    };
    let (bystander, mut bystanders_peer) = (build(), server.accept());
    let client = build();
    for (bytes, expected) in cases {
        let mut peer = server.accept();
        peer.sync();
        let caller = call_aside(&client, "doomed");
        peer.request("doomed");
        peer.0.write_all(&bytes).unwrap();
        let error = caller.join().unwrap().unwrap_err();
        assert_eq!(
            error.cause().map(Cause::to_string).as_deref(),
            Some(expected)
        );
        assert_eq!(peer.next(), None);
    }
    bystanders_peer.sync();
    assert_eq!(bystander.stats().connects, 1);
}
