//! When a call goes to another provider, and when it must not.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use shiftwork::{Platform, task};
use shiftwork_dubbo::call::{Connector, ErrorKind};
use shiftwork_dubbo::{Client, Cluster, Error, Response, Service, Status, Subscription, Value};

use crate::cluster::{call, listed, mocks, no_provider, reach, service};
use crate::mock::{Answer, Mock, Welcome, eventually};
use crate::support::PATIENCE;

type Way = fn(&Service) -> Result<Value, Error>;

/// Blocking, with a callback, and as a future.
const WAYS: [Way; 3] = [
    call,
    |service| {
        let (sender, results) = mpsc::channel();
        service
            .prepare("m", &[], &[])?
            .then(move |it| sender.send(it).unwrap())?;
        Ok(results.recv_timeout(PATIENCE).unwrap()?.value)
    },
    |service| Ok(task::block_on(service.prepare("m", &[], &[])?.start())?.value),
];

/// The first has all the weight, so the second gets only what fails over.
fn in_order([first, second]: &[Mock; 2]) -> Service {
    service([first.url(""), second.url("weight=0")])
}

fn total(mocks: &[Mock]) -> usize {
    mocks.iter().map(Mock::calls).sum()
}

/// The port of a connected socket stays ours, and nothing listens on it.
fn closed_port() -> (SocketAddr, impl Sized) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let socket = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    (socket.local_addr().unwrap(), (socket, listener))
}

#[track_caller]
fn failure<T: std::fmt::Debug>(result: Result<T, Error>) -> (ErrorKind, bool) {
    match result {
        Err(Error::Call(error)) => (error.kind(), error.may_have_reached_peer()),
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_provider_that_accepts_connections_while_it_shuts_down_gets_no_call() {
    for welcome in [Welcome::HangUp, Welcome::AnnounceShutdown] {
        let mocks = mocks();
        mocks[0].state().welcome = welcome;
        let service = in_order(&mocks);
        eventually(|| {
            assert_eq!(call(&service).unwrap(), mocks[1].port());
            mocks[0].state().closed >= 2
        });
        assert_eq!(mocks[0].calls(), 0);

        mocks[0].state().welcome = Welcome::Serve;
        eventually(|| call(&service).unwrap() == mocks[0].port());
    }
}

#[test]
fn providers_that_are_down_cost_no_call() {
    let (dead, alive) = ([(); 20].map(|()| closed_port()), Mock::new());
    let dead = || dead.iter().map(|(address, _)| *address);
    for way in WAYS {
        let service = service(dead().chain([alive.address]));
        (0..20).for_each(|_| assert_eq!(way(&service).unwrap(), alive.port()));
    }
    let first = dead().next().unwrap();
    assert!(no_provider(&service([first])).contains(&format!("{first} is down: ")));
}

#[test]
#[cfg(feature = "tls")]
fn a_provider_that_never_finishes_connecting_holds_up_no_call() {
    let identity = rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap();
    let tls = shiftwork_dubbo::call::Tls::with_roots(identity.cert.pem().as_bytes()).unwrap();
    let (silent, alive) = (TcpListener::bind("127.0.0.1:0").unwrap(), Mock::new());
    let port = silent.local_addr().unwrap().port().to_string();
    // A handshake that is never answered stands in for a host that has vanished.
    let builder = Cluster::builder().connections(move |it| {
        match format!("{it:?}").contains(&format!(":{port}\"")) {
            true => it.tls(tls.clone()).connect_timeout(100 * PATIENCE),
            false => it,
        }
    });
    let heavy = format!("{}?weight=1000000", silent.local_addr().unwrap());
    let service = builder
        .direct([heavy, alive.url("weight=1")])
        .unwrap()
        .service("a.S")
        .timeout(PATIENCE);
    (0..20).for_each(|_| assert_eq!(call(&service).unwrap(), alive.port()));
}

#[test]
fn a_call_that_the_provider_did_not_run_goes_to_another() {
    let unexported = "org.apache.dubbo.remoting.RemotingException: Not found exported service: a.S";
    let token = "org.apache.dubbo.rpc.RpcException: Invalid token! Forbid invoke remote service";
    for (status, text) in [
        (70, token),
        (100, "exhausted"),
        (40, "not found"),
        (70, unexported),
    ] {
        for way in WAYS {
            let all = mocks();
            all[0].state().answer = Answer::Status(status, text);
            assert_eq!(way(&in_order(&all)).unwrap(), all[1].port());
            assert_eq!(all.each_ref().map(Mock::calls), [1, 1]);
        }
    }
}

#[test]
fn a_full_window_sends_a_call_elsewhere() {
    let [full, other] = &mocks();
    full.state().answer = Answer::Hold;
    let builder = Cluster::builder().connections(|it| it.window(1).max_waiting(0));
    let cluster = builder
        .direct([full.url(""), other.url("weight=0")])
        .unwrap();
    let service = cluster.service("a.S").timeout(PATIENCE);
    let _held = service.prepare("m", &[], &[]).unwrap().start();
    eventually(|| full.calls() == 1);
    for way in WAYS {
        assert_eq!(way(&service).unwrap(), other.port());
    }
    service.send("m", &[], &[]).unwrap();
    eventually(|| other.calls() == 4);
    assert_eq!(full.calls(), 1);
}

#[test]
fn a_request_that_all_refuse_is_shown_to_three() {
    let all: [_; 6] = mocks();
    (all.iter()).for_each(|it| it.state().answer = Answer::Status(40, "bad"));
    let error = call(&service(all.iter().map(|it| it.address))).unwrap_err();
    assert!(matches!(
        error,
        Error::Status {
            status: Status::BAD_REQUEST,
            ..
        }
    ));
    assert_eq!(total(&all), 3);
    assert!(all.iter().all(|it| it.calls() <= 1));
}

#[test]
fn a_call_that_may_have_run_is_repeated_only_if_the_service_says_so() {
    let nested = "java.lang.IllegalStateException: Not found exported service";
    for answer in [
        Answer::HangUp,
        Answer::Status(80, "broken"),
        Answer::Status(70, nested),
    ] {
        for way in WAYS {
            let all = mocks();
            all[0].state().answer = answer;
            assert!(way(&in_order(&all)).unwrap_err().may_have_reached_peer());
            assert_eq!(all.each_ref().map(Mock::calls), [1, 0]);
            assert_eq!(way(&in_order(&all).retries(2)).unwrap(), all[1].port());
            assert_eq!(all.each_ref().map(Mock::calls), [2, 1]);
        }
    }
}

#[test]
fn repeats_are_counted_and_leave_exceptions_alone() {
    let mock = Mock::new();
    let client = Client::connect(mock.address)
        .unwrap()
        .service("a.S")
        .timeout(PATIENCE);
    for service in [client, service([mock.address])] {
        for (answer, runs) in [(Answer::Status(80, "broken"), 3), (Answer::Exception, 1)] {
            for way in WAYS {
                mock.state().answer = answer;
                let before = mock.calls();
                way(&service.clone().retries(2)).unwrap_err();
                assert_eq!(mock.calls() - before, runs);
            }
        }
    }
}

#[test]
fn a_timeout_is_repeated_with_a_new_deadline() {
    let mock = Mock::new();
    mock.state().answer = Answer::Hold;
    let service = service([mock.address]).timeout(Duration::from_millis(300));
    service.wait_connected(PATIENCE).unwrap();
    assert_eq!(failure(call(&service)), (ErrorKind::Timeout, true));
    assert_eq!(
        failure(call(&service.retries(2))),
        (ErrorKind::Timeout, true)
    );
    eventually(|| mock.calls() == 4);
}

#[test]
fn a_later_refusal_does_not_hide_that_the_call_may_have_run() {
    let all = mocks();
    all[0].state().answer = Answer::HangUp;
    all[1].state().answer = Answer::Status(100, "exhausted");
    assert_eq!(
        failure(call(&in_order(&all).retries(1))),
        (ErrorKind::Disconnected, true)
    );
    assert_eq!(all.each_ref().map(Mock::calls), [1, 1]);
}

#[test]
fn a_provider_that_announces_its_shutdown_finishes_its_calls_and_gets_no_more() {
    let all @ [leaving, staying] = &mocks();
    let service = in_order(all);
    reach(&service, [leaving]);
    leaving.state().answer = Answer::Hold;
    thread::scope(|scope| {
        let under_way = scope.spawn(|| call(&service));
        eventually(|| leaving.calls() == 2);
        leaving.announce_shutdown();
        // The reply follows the announcement, so by its end that has been heard.
        leaving.release();
        assert_eq!(under_way.join().unwrap().unwrap(), leaving.port());
    });
    (0..20).for_each(|_| assert_eq!(call(&service).unwrap(), staying.port()));
    staying.announce_shutdown();
    eventually(|| call(&service).is_err());
    assert!(no_provider(&service).contains(&format!("{} is shutting down", leaving.address)));
}

fn in_background(
    service: &Service,
) -> (
    shiftwork_dubbo::call::Canceller,
    mpsc::Receiver<Result<Response, Error>>,
) {
    let (sender, results) = mpsc::channel();
    let invocation = service.prepare("m", &[], &[]).unwrap();
    (
        invocation.then(move |it| sender.send(it).unwrap()).unwrap(),
        results,
    )
}

#[test]
fn a_cancel_follows_the_call_to_its_present_provider() {
    let all = mocks();
    all[0].state().answer = Answer::Status(100, "exhausted");
    all[1].state().answer = Answer::Hold;
    let (canceller, results) = in_background(&in_order(&all).retries(5));
    eventually(|| all[1].calls() == 1);
    assert!(canceller.cancel() && !canceller.cancel());
    assert_eq!(
        failure(results.recv().unwrap()),
        (ErrorKind::Cancelled, true)
    );
    assert_eq!(total(&all), 2);
}

#[test]
fn a_call_that_waits_for_a_list_ends_once_however_it_is_stopped() {
    let (service, list) = listed(|it| it);
    let (canceller, results) = in_background(&service);
    assert!(canceller.cancel());
    assert_eq!(
        failure(results.recv().unwrap()),
        (ErrorKind::Cancelled, false)
    );
    for way in WAYS {
        let error = way(&service.clone().timeout(Duration::from_millis(20))).unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("the directory has not answered")
        );
    }

    drop(service.prepare("dropped", &[], &[]).unwrap().start());
    let mock = Mock::new();
    list.update([mock.url("")]);
    // The dropped future's pause keeps the subscription open until it has ended.
    drop(service);
    eventually(|| list.is_closed());
    assert_eq!(mock.state().sockets.len(), 0);

    let platform = Platform::new();
    let builder = Cluster::builder().connector(&Connector::on(&platform).unwrap());
    let service = builder
        .from_directory(|_: Subscription| {})
        .unwrap()
        .service("a.S");
    let (_, results) = in_background(&service.timeout(PATIENCE));
    platform.terminate();
    assert_eq!(
        failure(results.recv().unwrap()),
        (ErrorKind::Cancelled, false)
    );
}

#[test]
fn closing_a_cluster_ends_a_call_that_waits_for_the_first_list() {
    let cluster = Cluster::builder()
        .from_directory(|_: Subscription| {})
        .unwrap();
    let (_, results) = in_background(&cluster.service("a.S").timeout(Duration::MAX));
    assert!(cluster.close(PATIENCE));
    let error = results.recv_timeout(PATIENCE).unwrap().unwrap_err();
    assert!(
        error.to_string().ends_with("the cluster is closed"),
        "{error}"
    );
}
