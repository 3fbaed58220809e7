//! Greetings, heartbeats, and losing the connection.

use std::io;
use std::net::TcpListener;
use std::time::{Duration, Instant};

use shiftwork_call::{Cause, Client, ClientBuilder, Connector, ErrorKind, State};

use crate::support::*;

const WITH_LOGIN: Toy = Toy {
    password: Some("secret"),
    says_goodbye: false,
};

#[track_caller]
fn wait_down(client: &Client<Toy>) -> Cause {
    match client.wait_state(PATIENCE, |state| matches!(state, State::Down(_))) {
        State::Down(cause) => cause,
        state => panic!("{state}"),
    }
}

#[test]
fn every_connection_is_greeted_before_any_call_is_written() {
    let server = Server::new();
    let client = server.client(WITH_LOGIN).build().unwrap();
    for connects in 1..=2 {
        let mut peer = server.accept();
        let login = peer.expect(kind::LOGIN, "secret");
        let caller = call_aside(&client, "early");
        eventually(|| client.stats().waiting == 1);
        peer.sync();
        assert!(!client.state().is_connected());

        peer.reply(login, "welcome");
        let id = peer.request("early");
        peer.reply(id, "done");
        caller.join().unwrap().unwrap();
        assert_eq!(client.stats().connects, connects);
        client.reconnect();
        assert!(!client.state().is_connected());
        assert_eq!(peer.next(), None);
    }
}

#[test]
fn a_refused_greeting_shows_its_cause_and_is_retried_slowly() {
    let server = Server::new();
    let slowly = 10 * MOMENT;
    let client = server
        .client(WITH_LOGIN)
        .retry_refused_after(slowly)
        .build()
        .unwrap();
    let waiting = client.prepare("early").unwrap().start();
    let mut peer = server.accept();
    let login = peer.expect(kind::LOGIN, "secret");
    let refused_at = Instant::now();
    peer.reply(login, "go away");

    let Cause::Refused(error) = wait_down(&client) else {
        panic!("{}", client.state())
    };
    assert_eq!(
        error.downcast_ref::<io::Error>().unwrap().kind(),
        io::ErrorKind::PermissionDenied
    );
    assert_eq!(failure(block_on(waiting)), (ErrorKind::Disconnected, false));
    assert!(matches!(
        client.call("later").unwrap_err().cause(),
        Some(Cause::Refused(_))
    ));

    let mut peer = server.accept();
    assert!(refused_at.elapsed() >= slowly - MOMENT);
    let login = peer.expect(kind::LOGIN, "secret");
    peer.reply(login, "welcome");
    client.wait_connected(PATIENCE).unwrap();
}

#[test]
fn a_greeting_that_is_never_answered_times_out() {
    let server = Server::new();
    let client = server
        .client(WITH_LOGIN)
        .connect_timeout(MOMENT)
        .build()
        .unwrap();
    assert!(matches!(wait_down(&client), Cause::ConnectTimeout));
}

#[test]
fn a_client_can_be_made_while_the_peer_is_down() {
    // An address of its own, so that no other test is given this port while it is free.
    let host = if cfg!(target_os = "linux") {
        "127.0.0.77:0"
    } else {
        "127.0.0.1:0"
    };
    let server = Server(TcpListener::bind(host).unwrap());
    let (address, builder) = (server.address(), server.client(Toy::default()));
    drop(server);
    let client = builder.build().unwrap();
    assert!(
        matches!(wait_down(&client), Cause::Io(error) if error.kind() == io::ErrorKind::ConnectionRefused)
    );
    assert_eq!(
        failure(client.call("anyone?")),
        (ErrorKind::Disconnected, false)
    );
    assert!(matches!(client.wait_connected(MOMENT), Err(State::Down(_))));

    let _listener = TcpListener::bind(address).unwrap();
    client.wait_connected(PATIENCE).unwrap();
}

#[test]
fn a_name_is_looked_up() {
    let server = Server::new();
    let address = format!("localhost:{}", server.address().port());
    let client = Connector::new()
        .unwrap()
        .client(address, <Toy>::default())
        .build()
        .unwrap();
    client.wait_connected(PATIENCE).unwrap();
    let _future = client.prepare("found").unwrap().start();
    server.accept().request("found");
}

#[test]
fn attempts_back_off() {
    let server = Server::new();
    let start = Instant::now();
    let _client = server
        .client(WITH_LOGIN)
        .reconnect(MOMENT..=PATIENCE)
        .build()
        .unwrap();
    (0..5).for_each(|_| drop(server.accept()));
    assert!(start.elapsed() >= (1 + 2 + 4 + 8) * MOMENT / 2);
}

#[test]
fn a_lost_connection_wakes_every_call_and_none_is_sent_again() {
    let server = Server::new();
    let (client, mut peer) = server.connect(|client| client.window(2));
    let caller = call_aside(&client, "blocking");
    peer.request("blocking");
    let (on_end, ends) = callback();
    client.prepare("callback").unwrap().then(on_end).unwrap();
    peer.request("callback");
    let behind_the_window = client.prepare("future").unwrap().start();
    drop(peer);

    assert_eq!(
        failure(caller.join().unwrap()),
        (ErrorKind::Disconnected, true)
    );
    assert_eq!(failure(ends.next()), (ErrorKind::Disconnected, true));
    assert_eq!(
        failure(block_on(behind_the_window)),
        (ErrorKind::Disconnected, false)
    );
    assert_no_calls(&client);
    assert_eq!(client.stats().disconnected, 3);
    server.accept().sync();
}

#[test]
fn a_reply_just_before_the_hang_up_still_counts() {
    let server = Server::new();
    let (client, mut peer) = server.connect(|client| client);
    for _ in 0..20 {
        let future = client.prepare("last words").unwrap().start();
        let id = peer.request("last words");
        peer.reply(id, "bye");
        drop(peer);
        assert_eq!(block_on(future).unwrap().text, "bye");
        peer = server.accept();
        peer.sync();
    }
}

#[test]
fn heartbeats_keep_a_quiet_peer_and_find_a_dead_one() {
    let server = Server::new();
    let (client, mut peer) = server.connect(|client| client.heartbeat(MOMENT, 30 * MOMENT));
    let start = Instant::now();
    while start.elapsed() < 35 * MOMENT {
        let id = peer.expect(kind::PING, "");
        peer.send(kind::PONG, id, "");
    }
    assert_eq!(
        (client.stats().connects, client.stats().late_replies),
        (1, 0)
    );

    let error = client.call("anyone?").unwrap_err();
    assert!(matches!(error.cause(), Some(Cause::Silent)), "{error}");
    server.accept();
}

#[test]
fn a_draining_peer_finishes_its_calls_and_gets_no_more() {
    let (client, mut peer) = Server::new().connect(|client| client.window(1));
    let [written, waiting] =
        ["written", "waiting"].map(|text| client.prepare(text).unwrap().start());
    let id = peer.request("written");
    peer.send(kind::DRAIN, 0, "");
    assert_eq!(failure(block_on(waiting)), (ErrorKind::Disconnected, false));
    assert!(matches!(
        client.call("new").unwrap_err().cause(),
        Some(Cause::Draining)
    ));
    peer.reply(id, "done");
    block_on(written).unwrap();

    peer.send(kind::RESUME, 0, "");
    client.wait_connected(PATIENCE).unwrap();
    let _again = client.prepare("again").unwrap().start();
    peer.request("again");
}

#[test]
fn the_state_handler_hears_each_state_and_why() {
    let server = Server::new();
    let (on_state, states) = callback();
    let client = server
        .client(WITH_LOGIN)
        .on_state(move |state| on_state(state.to_string()))
        .build()
        .unwrap();
    let mut peer = server.accept();
    let login = peer.expect(kind::LOGIN, "secret");
    peer.reply(login, "welcome");
    assert_eq!(states.next(), "connected");

    peer.send(kind::BYE, 9, "");
    assert_eq!(peer.request("farewell"), 9);
    assert_eq!(
        states.next(),
        "reconnecting: the peer closed the connection"
    );
    assert!(client.close(PATIENCE));
    assert_eq!(states.0.iter().last().unwrap(), "closed");
}

#[test]
fn settings_that_cannot_work_are_named() {
    let (server, connector) = (Server::new(), Connector::new().unwrap());
    let refusal = |builder: ClientBuilder<Toy>| builder.build().unwrap_err().to_string();
    for address in [
        "nowhere",
        "host:",
        "host:99999",
        "tcp://host:1",
        "::1:80",
        "",
    ] {
        let expected = format!("the address {address:?} is not of the form host:port");
        assert_eq!(refusal(connector.client(address, Toy::default())), expected);
    }
    let builder = || server.client(Toy::default());
    assert!(refusal(builder().window(0)).contains("window"));
    assert!(refusal(builder().heartbeat(MOMENT, MOMENT)).contains("silence"));
    assert!(refusal(builder().reconnect(Duration::ZERO..=MOMENT)).contains("reconnect"));
    assert!(refusal(builder().reconnect(PATIENCE..=MOMENT)).contains("reconnect"));
}
