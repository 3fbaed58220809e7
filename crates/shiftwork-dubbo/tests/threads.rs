//! Counts this process's threads, so it is a program of its own.
#![cfg(target_os = "linux")]

#[expect(dead_code, reason = "the other tests use the rest")]
#[path = "dubbo/mock.rs"]
mod mock;

use std::fs;
use std::time::Duration;

use mock::{Mock, eventually};
use shiftwork_dubbo::{Balance, Cluster};

fn threads_beside_the_mocks() -> usize {
    let threads = fs::read_dir("/proc/self/task").unwrap();
    let names = threads.map(|it| fs::read_to_string(it.unwrap().path().join("comm")).unwrap());
    names.filter(|name| name.trim() != mock::THREAD).count()
}

#[test]
fn two_hundred_providers_share_the_one_io_thread() {
    let before = threads_beside_the_mocks();
    let mocks: Vec<_> = (0..200).map(|_| Mock::new()).collect();
    let cluster = Cluster::direct(mocks.iter().map(|mock| mock.address)).unwrap();
    let service = cluster
        .service("a.S")
        .timeout(Duration::from_secs(60))
        .balance(Balance::RoundRobin);
    eventually(|| {
        (0..200).for_each(|_| drop(service.call("m", &[], &[]).unwrap()));
        mocks.iter().all(|mock| mock.calls() > 0)
    });
    assert!(mocks.iter().all(|mock| mock.state().sockets.len() == 1));
    assert_eq!(threads_beside_the_mocks(), before + 1);
}
