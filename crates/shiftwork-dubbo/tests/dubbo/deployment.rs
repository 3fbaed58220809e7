//! Real providers behind a real registry, and 64 callers that keep calling whatever happens to those.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::process::{Child, Command};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::thread;

use shiftwork_dubbo::{Balance, Cluster, Error, Service};
use tempfile::TempDir;

use crate::mock::eventually;
use crate::programs::{NEW, OLD, Program};
use crate::support::PATIENCE;

const CALLERS: usize = 64;
/// With this many failures there is no use in going on.
const HOPELESS: usize = 1000;

static NEXT_ID: AtomicI64 = AtomicI64::new(0);

pub(crate) struct Deployment {
    /// `None` if the callers have the providers' addresses instead.
    registry: Option<String>,
    journals: TempDir,
    pub(crate) providers: Vec<(&'static str, Program)>,
}

/// What the callers have seen so far.
#[derive(Default)]
pub(crate) struct Outcomes {
    /// By the provider's port.
    answers: HashMap<u16, usize>,
    answered: HashSet<i64>,
    pub(crate) failures: Vec<(i64, Error)>,
}

pub(crate) struct Load(Mutex<Outcomes>);

pub(crate) fn journal_of(cluster: &Cluster) -> Service {
    let service = cluster
        .service("interop.Journal")
        .group("blue")
        .version("2.0");
    service.balance(Balance::LeastActive)
}

pub(crate) fn signal(process: &Child, name: &str) {
    let id = process.id().to_string();
    assert!(
        Command::new("sh")
            .args(["-c", r#"kill -s "$0" "$1""#, name, &id])
            .status()
            .unwrap()
            .success()
    );
}

impl Deployment {
    pub(crate) fn new(registry: Option<&str>) -> Self {
        Self {
            registry: registry.map(|url| format!("registry={url}")),
            journals: tempfile::tempdir().unwrap(),
            providers: Vec::new(),
        }
    }

    pub(crate) fn add(&mut self, version: &'static str) -> u16 {
        let provider = self.start(version, self.providers.len(), None);
        self.providers.push_mut((version, provider)).1.port
    }

    fn start(&self, version: &str, index: usize, port: Option<u16>) -> Program {
        let journal = format!("journal={}/{index}", self.journals.path().display());
        let port = port.map(|port| format!("port={port}"));
        let settings = [Some(&journal), port.as_ref(), self.registry.as_ref()]
            .into_iter()
            .flatten();
        let arguments: Vec<_> = ["Member"]
            .into_iter()
            .chain(settings.map(String::as_str))
            .collect();
        Program::start(version, &arguments)
    }

    /// Runs `events` while the callers call, and checks that no call ran twice and every answered one ran.
    pub(crate) fn under_load(
        &mut self,
        service: &Service,
        events: impl FnOnce(&mut Self, &Load),
    ) -> Outcomes {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }

        let (load, stop) = (Load(Mutex::default()), AtomicBool::new(false));
        thread::scope(|scope| {
            let _stop = Stop(&stop);
            for _ in 0..CALLERS {
                scope.spawn(|| {
                    while !stop.load(Relaxed)
                        && load.0.lock().is_ok_and(|it| it.failures.len() < HOPELESS)
                    {
                        load.call(service, NEXT_ID.fetch_add(1, Relaxed));
                    }
                });
            }
            load.reach(self.providers.iter().map(|(_, it)| it.port));
            events(self, &load);
        });

        let outcomes = load.0.into_inner().unwrap();
        let ran: Vec<_> = (0..self.providers.len())
            .flat_map(|it| self.journal(it))
            .collect();
        let distinct = HashSet::from_iter(ran.iter().copied());
        assert_eq!(distinct.len(), ran.len(), "some calls ran twice");
        assert!(outcomes.answered.is_subset(&distinct));
        println!(
            "{} calls were answered, and {} failed",
            outcomes.answered.len(),
            outcomes.failures.len()
        );
        outcomes
    }

    /// Sends each provider SIGTERM in turn, and starts it again on its port.
    pub(crate) fn restart_each(&mut self, load: &Load) {
        for index in 0..self.providers.len() {
            let (version, provider) = &mut self.providers[index];
            signal(&provider.process, "TERM");
            provider.process.wait().unwrap();
            let (version, port) = (*version, provider.port);
            self.providers[index].1 = self.start(version, index, Some(port));
            load.reach([port]);
        }
    }

    fn journal(&self, index: usize) -> Vec<i64> {
        let lines = fs::read_to_string(self.journals.path().join(index.to_string())).unwrap();
        lines.lines().map(|line| line.parse().unwrap()).collect()
    }
}

impl Load {
    /// Waits until each of these providers has answered some more calls.
    pub(crate) fn reach(&self, ports: impl IntoIterator<Item = u16>) {
        for port in ports {
            let answers = || {
                let outcomes = self.0.lock().unwrap();
                assert!(
                    outcomes.failures.len() < HOPELESS,
                    "{:?}",
                    outcomes.failures[0]
                );
                outcomes.answers.get(&port).copied().unwrap_or(0)
            };
            let before = answers();
            eventually(|| answers() > before + CALLERS);
        }
    }

    fn call(&self, service: &Service, id: i64) {
        let result = service.invoke("record", &["long", "int"], (id, 100));
        let mut outcomes = self.0.lock().unwrap_or_else(|it| it.into_inner());
        match result {
            Ok(port) => {
                *outcomes.answers.entry(port).or_default() += 1;
                outcomes.answered.insert(id);
            }
            Err(error) => outcomes.failures.push((id, error)),
        }
    }
}

impl Outcomes {
    #[track_caller]
    pub(crate) fn check_none_failed(&self) {
        let count = self.failures.len();
        assert_eq!(count, 0, "{:.2000}", format!("{:?}", self.failures));
    }
}

#[test]
#[ignore = "needs ZooKeeper and Dubbo providers: run scripts/interop dubbo"]
#[cfg(feature = "zookeeper")]
fn calls_outlast_restarts_a_crash_and_outages_of_zookeeper() {
    use std::time::Duration;

    use shiftwork_dubbo::call::ErrorKind;

    const SESSION_MILLIS: u64 = 6000;
    let data = tempfile::tempdir().unwrap();
    let start = |port: u16| {
        let (port, session) = (port.to_string(), SESSION_MILLIS.to_string());
        Program::start(
            NEW,
            &["Registry", &port, data.path().to_str().unwrap(), &session],
        )
    };
    let mut zookeeper = start(0);
    let url = format!("zookeeper://ann:secret@{}?group=shop", zookeeper.address());
    let cluster = Cluster::from_registry(&url).unwrap();
    // It has no timeout or token of its own: both come from the providers' URLs.
    let service = journal_of(&cluster);
    let mut deployment = Deployment::new(Some(&url));

    let only_instance = Program::start(
        NEW,
        &["Member", &format!("registry={url}"), "mode=instance"],
    );
    eventually(|| {
        let error = service.wait_connected(Duration::ZERO).unwrap_err();
        error
            .to_string()
            .contains("no interface-level registration")
    });
    drop(only_instance);

    for version in [NEW, OLD, NEW] {
        deployment.add(version);
    }
    service.wait_connected(PATIENCE).unwrap();
    service
        .invoke::<u16>("record", &["long", "int"], (-1, 1200))
        .unwrap();

    (deployment.under_load(&service, Deployment::restart_each)).check_none_failed();

    // Suspended, ZooKeeper ends every session when it resumes. Killed, it has them still when it starts.
    let outages = deployment.under_load(&service, |deployment, load| {
        let outlast_sessions = || thread::sleep(Duration::from_millis(SESSION_MILLIS + 2000));
        signal(&zookeeper.process, "STOP");
        outlast_sessions();
        signal(&zookeeper.process, "CONT");
        load.reach([deployment.add(OLD)]);

        zookeeper.process.kill().unwrap();
        outlast_sessions();
        zookeeper = start(zookeeper.port);
        deployment.add(NEW);
        load.reach(deployment.providers.iter().map(|(_, it)| it.port));
    });
    outages.check_none_failed();

    let crash = deployment.under_load(&service, |deployment, load| {
        deployment.providers[0].1.process.kill().unwrap();
        load.reach(deployment.providers[1..].iter().map(|(_, it)| it.port));
    });
    assert!((1..=CALLERS).contains(&crash.failures.len()));
    let elsewhere: HashSet<_> = (1..5).flat_map(|it| deployment.journal(it)).collect();
    for (id, error) in crash.failures {
        assert!(
            matches!(&error, Error::Call(it) if it.kind() == ErrorKind::Disconnected),
            "{error}"
        );
        assert!(error.may_have_reached_peer() && !elsewhere.contains(&id));
    }
}

#[test]
#[ignore = "needs Dubbo providers: run scripts/interop dubbo"]
fn with_no_registry_a_provider_announces_its_own_restart() {
    let mut deployment = Deployment::new(None);
    let addresses = [NEW, OLD].map(|version| format!("127.0.0.1:{}", deployment.add(version)));
    let service = journal_of(&Cluster::direct(addresses).unwrap()).timeout(PATIENCE);
    (deployment.under_load(&service, Deployment::restart_each)).check_none_failed();
}
