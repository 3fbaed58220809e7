//! Which provider of a cluster gets a call, and what it is sent.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, SystemTime};

use shiftwork_dubbo::call::Connector;
use shiftwork_dubbo::{Balance, Client, Cluster, Error, Service, Subscription, Value};

use crate::mock::{Answer, Mock, eventually};
use crate::support::PATIENCE;

pub(crate) fn mocks<const N: usize>() -> [Mock; N] {
    [(); N].map(|()| Mock::new())
}

pub(crate) fn service(urls: impl IntoIterator<Item = impl ToString>) -> Service {
    Cluster::direct(urls)
        .unwrap()
        .service("a.S")
        .timeout(PATIENCE)
}

pub(crate) fn call(service: &Service) -> Result<Value, Error> {
    service.call("m", &[], &[])
}

/// Calls until each of these has answered, and so is connected.
pub(crate) fn reach<'a>(service: &Service, mocks: impl IntoIterator<Item = &'a Mock>) {
    for mock in mocks {
        eventually(|| call(service).unwrap() == mock.port());
    }
}

#[track_caller]
pub(crate) fn no_provider(service: &Service) -> String {
    match call(service) {
        Err(error @ Error::NoProvider { .. }) if !error.may_have_reached_peer() => {
            error.to_string()
        }
        other => panic!("{other:?}"),
    }
}

/// A service whose list of providers is the test's to set.
pub(crate) fn listed(settings: impl Fn(Service) -> Service) -> (Service, Subscription) {
    let (sender, subscriptions) = mpsc::channel();
    let cluster = Cluster::from_directory(move |it| sender.send(it).unwrap()).unwrap();
    let service = settings(cluster.service("a.S").timeout(PATIENCE));
    let error = service.wait_connected(Duration::ZERO).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("the directory has not answered")
    );
    (service, subscriptions.recv().unwrap())
}

/// How many of `count` calls each mock answers.
fn shares<const N: usize>(service: &Service, mocks: &[Mock; N], count: usize) -> [usize; N] {
    let ports: Vec<_> = (0..count).map(|_| call(service).unwrap()).collect();
    mocks
        .each_ref()
        .map(|mock| ports.iter().filter(|it| **it == mock.port()).count())
}

#[test]
fn a_client_takes_a_url_as_a_registry_holds_it() {
    let mock = Mock::new();
    let url = mock.url("group=blue&version=2.0&token=t0&timeout=60000&slow.timeout=70000");
    let encoded = [
        (":", "%3A"),
        ("/", "%2F"),
        ("?", "%3F"),
        ("=", "%3D"),
        ("&", "%26"),
    ];
    let encoded = (encoded.iter()).fold(url.clone(), |url, (plain, code)| url.replace(plain, code));
    for url in [&url, &encoded] {
        let client = Client::connect(url).unwrap();
        assert_eq!(call(&client.service("a.S")).unwrap(), mock.port());
        for texts in [
            ["a.S", "2.0"],
            ["group", "blue"],
            ["token", "t0"],
            ["timeout", "60000"],
        ] {
            assert!(mock.was_sent(&texts), "{texts:?}");
        }
        client
            .service("a.S")
            .version("3")
            .call("slow", &[], &[])
            .unwrap();
        assert!(mock.was_sent(&["a.S", "3"]) && mock.was_sent(&["timeout", "70000"]));
        call(&client.service("a.Other").timeout(PATIENCE)).unwrap();
        assert!(mock.was_sent(&["a.Other", "0.0.0"]) && !mock.was_sent(&["token"]));
        assert!(!format!("{client:?} {:?}", client.service("a.S")).contains("t0"));
    }
    let built = Client::builder(&Connector::new().unwrap(), &url)
        .build()
        .unwrap();
    built.wait_connected(PATIENCE).unwrap();
    let error = Client::connect(url.replace("dubbo:", "tri:")).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("speaks the protocol tri, not dubbo")
    );
}

#[test]
fn a_providers_own_settings_are_used_unless_the_service_has_others() {
    let mock = Mock::new();
    let parameters = "interface=a.S&token=t0&timeout=60000&slow.timeout=70000";
    let cluster =
        Cluster::direct([format!("dubbo://{}/app/a.S?{parameters}", mock.address)]).unwrap();
    let service = cluster.service("a.S");
    service.wait_connected(PATIENCE).unwrap();
    call(&service).unwrap();
    for texts in [
        ["2.0.2", "app/a.S"],
        ["interface", "a.S"],
        ["token", "t0"],
        ["timeout", "60000"],
    ] {
        assert!(mock.was_sent(&texts), "{texts:?}");
    }
    service.call("slow", &[], &[]).unwrap();
    assert!(mock.was_sent(&["timeout", "70000"]));
    service
        .timeout(Duration::from_secs(80))
        .call("slow", &[], &[])
        .unwrap();
    assert!(mock.was_sent(&["timeout", "80000"]));
}

#[test]
fn services_share_a_connection_that_is_made_when_it_is_needed() {
    let [used, unused] = mocks();
    let other = format!("dubbo://{}/a.Unused", unused.address);
    let cluster = Cluster::direct([used.address.to_string(), other]).unwrap();
    for name in ["a.S", "a.T", "a.S"] {
        call(&cluster.service(name).version(name).timeout(PATIENCE)).unwrap();
    }
    assert_eq!([&used, &unused].map(|it| it.state().sockets.len()), [1, 0]);

    let service = cluster.service("a.S");
    assert!(cluster.close(PATIENCE));
    eventually(|| used.state().closed == 1);
    assert!(no_provider(&service).ends_with("the cluster is closed"));
}

#[test]
fn a_directorys_urls_must_match_in_group_and_version() {
    let all @ [plain, blue, green] = &mocks();
    let urls = [
        plain.url(""),
        blue.url("group=blue&version=2"),
        green.url("group=green&version=2"),
    ];
    let cluster = Cluster::from_directory(move |it: Subscription| it.update(&urls)).unwrap();
    let service = |group, version| {
        let service = cluster.service("a.S").group(group).version(version);
        service.timeout(PATIENCE)
    };
    assert_eq!(shares(&service("", ""), all, 20), [20, 0, 0]);
    assert_eq!(shares(&service("blue", "2"), all, 20), [0, 20, 0]);
    reach(&service("blue,green", "2"), [blue, green]);
    reach(&service("*", "*"), [green, plain]);
    assert!(plain.was_sent(&["a.S", "0.0.0"]) && !plain.was_sent(&["group"]));
    assert!(green.was_sent(&["a.S", "2"]) && green.was_sent(&["group", "green"]));

    let error = no_provider(&service("blue", "3"));
    assert!(error.starts_with("no provider of blue/a.S:3 can be called: "));
    assert!(error.contains(&format!("{} exports blue/a.S:2", blue.address)));
}

#[test]
fn a_typed_url_or_the_service_may_leave_the_version_to_the_other() {
    let [first, second] = &mocks();
    let mixed = service([first.address.to_string(), second.url("weight=200")]);
    reach(&mixed.version("2.0"), [first, second]);
    assert!(second.was_sent(&["a.S", "2.0"]));

    call(&service([first.url("group=blue")])).unwrap();
    assert!(first.was_sent(&["group", "blue"]));
    let ambiguous = service([first.url("group=blue"), second.url("group=green")]);
    assert!(no_provider(&ambiguous).contains("exports green/a.S"));
}

#[test]
fn providers_that_cannot_be_spoken_to_are_passed_over_with_a_reason() {
    let mock = Mock::new();
    let cases = [
        (
            mock.url("").replace("dubbo:", "tri:"),
            "speaks the protocol tri, not dubbo",
        ),
        (
            mock.url("serialization=kryo"),
            "uses the serialization kryo, not hessian2",
        ),
        (mock.url("enabled=false"), "is disabled"),
        (mock.url("disabled=true"), "is disabled"),
        (mock.url("ssl-enabled=true"), "needs TLS"),
        (
            mock.url("weight=heavy"),
            "has weight=heavy, which is not a usable number",
        ),
        (mock.url("dubbo.tag=canary"), "is only for the tag canary"),
    ];
    let (service, list) = listed(|it| it);
    for (url, reason) in &cases {
        list.update([url]);
        assert!(no_provider(&service).ends_with(&format!("{} {reason}", mock.address)));
    }
    list.update(vec!["no port"; 20]);
    assert!(no_provider(&service).ends_with("is not of the form host:port; and 12 more"));
    list.update([""; 0]);
    assert!(no_provider(&service).ends_with("the directory lists none"));
    assert_eq!(mock.state().sockets.len(), 0);

    let good = Mock::new();
    let usable = good.url("serialization=fastjson2&prefer.serialization=fastjson2,hessian2");
    list.update(cases.map(|(url, _)| url).into_iter().chain([usable]));
    assert_eq!(shares(&service, &[mock, good], 20), [0, 20]);
}

#[test]
fn mistakes_in_making_a_cluster_are_named() {
    let problem = |result: Result<Cluster, Error>| result.unwrap_err().to_string();
    assert_eq!(
        problem(Cluster::direct([""; 0])),
        "the list of providers is empty"
    );
    assert!(problem(Cluster::direct(["127.0.0.1"])).contains("host:port"));
    assert!(problem(Cluster::from_registry("127.0.0.1:2181")).contains("zookeeper://"));
    #[cfg(not(feature = "nacos"))]
    assert!(problem(Cluster::from_registry("nacos://127.0.0.1")).contains("feature `nacos`"));
    let builder = Cluster::builder().connections(|it| it.window(0));
    let cluster = builder.direct([Mock::new().address]).unwrap();
    assert!(no_provider(&cluster.service("a.S")).ends_with("at least one call"));
}

#[test]
fn turns_follow_weights_and_warm_up() {
    let all @ [heavy, light, new, spare] = &mocks();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis();
    let urls = [
        heavy.url("weight=6&loadbalance=roundrobin"),
        light.url("weight=3&loadbalance=roundrobin"),
        new.url(&format!(
            "weight=50&warmup=2000000000&timestamp={now}&loadbalance=roundrobin"
        )),
        spare.url("weight=0&loadbalance=roundrobin"),
    ];
    let service = service(urls);
    reach(&service, [heavy, light, new]);
    // Turns that were passed on while connections came up may still be owed.
    shares(&service, all, 100);
    assert_eq!(shares(&service, all, 100), [60, 30, 10, 0]);

    [heavy, light, new]
        .iter()
        .for_each(|it| it.announce_shutdown());
    reach(&service, [spare]);
}

#[test]
fn least_active_avoids_a_provider_that_is_behind() {
    let all @ [slow, _] = &mocks();
    let service = service(all.iter().map(|it| it.address)).balance(Balance::LeastActive);
    reach(&service, all);
    let before = slow.calls();
    slow.state().answer = Answer::Hold;
    let (sender, ended) = mpsc::channel();
    eventually(|| {
        let (sender, invocation) = (sender.clone(), service.prepare("m", &[], &[]).unwrap());
        invocation.then(move |it| drop(sender.send(it))).unwrap();
        eventually(|| slow.calls() > before || ended.try_recv().is_ok());
        slow.calls() > before
    });
    assert_eq!(shares(&service, all, 50), [0, 50]);
}

#[test]
fn a_tagged_call_goes_to_its_tag_or_else_to_the_untagged() {
    let all @ [usual, canary] = &mocks();
    let service = service([usual.url(""), canary.url("dubbo.tag=canary")]);
    let tagged = |tag| service.clone().attachment("dubbo.tag", tag);
    assert_eq!(shares(&service, all, 20), [20, 0]);
    assert_eq!(shares(&tagged("canary"), all, 20), [0, 20]);
    assert_eq!(shares(&tagged("unknown"), all, 20), [20, 0]);
}

#[test]
fn of_two_registrations_at_one_address_the_newer_counts() {
    let mock = Mock::new();
    let (service, list) = listed(|it| it);
    list.update([1, 3, 2].map(|n| mock.url(&format!("timestamp={n}&token=t{n}"))));
    for _ in 0..20 {
        call(&service).unwrap();
        assert!(mock.was_sent(&["token", "t3"]));
    }
}

#[test]
fn a_provider_that_leaves_the_list_finishes_its_calls_and_gets_no_more() {
    let all @ [leaving, staying] = &mocks();
    let (service, list) = listed(|it| it);
    leaving.state().answer = Answer::Hold;
    thread::scope(|scope| {
        // This call also waits for the first list.
        let under_way = scope.spawn(|| call(&service));
        list.update([leaving.url("")]);
        eventually(|| leaving.calls() == 1);
        list.update([staying.url("")]);
        assert_eq!(shares(&service, all, 20), [0, 20]);
        leaving.release();
        assert_eq!(under_way.join().unwrap().unwrap(), leaving.port());
    });
    eventually(|| leaving.state().closed == 1);
    assert!(!list.is_closed());
    drop(service);
    assert!(list.is_closed());
    eventually(|| staying.state().closed == 1);
}

#[test]
fn calls_go_on_through_an_outage_of_the_directory_and_its_empty_return() {
    let [old, new] = &mocks();
    let (service, list) = listed(|it| it);
    list.fail("it is unplugged");
    assert!(no_provider(&service).ends_with("it is unplugged"));
    list.update([old.url("")]);
    list.fail("it is unplugged");
    assert_eq!(call(&service).unwrap(), old.port());
    list.update([""; 0]);
    assert_eq!(call(&service).unwrap(), old.port());
    list.update([new.url("")]);
    reach(&service, [new]);
}
