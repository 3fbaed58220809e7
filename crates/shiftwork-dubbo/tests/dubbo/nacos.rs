//! The Nacos registry, against rnacos with real providers registering.

use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use shiftwork_dubbo::Cluster;

use crate::deployment::{Deployment, journal_of};
use crate::mock::eventually;
use crate::programs::{NEW, OLD};
use crate::support::PATIENCE;

/// The ports are free, as the script gives the test a network of its own.
const SERVER: &str = "127.0.0.1:8848";

struct Server(Child);

impl Server {
    fn start(data: &Path) -> Self {
        let process = Command::new(env::var("RNACOS").expect("run interop/dubbo/nacos"))
            .current_dir(data)
            .env("RNACOS_DATA_DIR", data)
            .env("RNACOS_SDK_HOST", "127.0.0.1")
            .env("RNACOS_HTTP_CONSOLE_PORT", "0")
            .env("RNACOS_ENABLE_OPEN_API_AUTH", "true")
            .env("RNACOS_API_LOGIN_ONE_MINUTE_LIMIT", "1000")
            .env("RNACOS_INIT_ADMIN_USERNAME", "ann")
            .env("RNACOS_INIT_ADMIN_PASSWORD", "secret")
            // By default it keeps an address's first metadata, and so a restarted provider's old token.
            .env(
                "RNACOS_NAMING_INSTANCE_METADATA_PERSISTENCE_ENABLE",
                "false",
            )
            .env("RUST_LOG", "off")
            .stdout(Stdio::null())
            .spawn();
        let server = Self(process.unwrap());
        eventually(|| TcpStream::connect(SERVER).is_ok());
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
#[ignore = "needs rnacos and Dubbo providers: run interop/dubbo/nacos"]
fn calls_outlast_restarts_of_providers_and_of_nacos() {
    let data = tempfile::tempdir().unwrap();
    let server = Server::start(data.path());
    let url = |password, namespace| {
        format!("nacos://{SERVER}?username=ann&password={password}&namespace={namespace}&group=G")
    };
    let says = |url: String, text: &str| {
        let service = journal_of(&Cluster::from_registry(url).unwrap());
        eventually(|| {
            let error = service
                .wait_connected(Duration::from_millis(200))
                .unwrap_err()
                .to_string();
            println!("{error}");
            error.contains(text)
        });
    };
    // This also waits for the server to have made its first user.
    says(url("secret", "shop"), "no interface-level registration");

    let service = journal_of(&Cluster::from_registry(url("secret", "shop")).unwrap());
    let mut deployment = Deployment::new(Some(&url("secret", "shop")));
    for version in [NEW, OLD, NEW] {
        deployment.add(version);
    }
    service.wait_connected(PATIENCE).unwrap();
    says(url("secret", "other"), "no interface-level registration");
    says(url("wrong", "shop"), "cannot read Nacos at 127.0.0.1:8848");

    let outcomes = deployment.under_load(&service, |deployment, load| {
        deployment.restart_each(load);
        drop(server);
        thread::sleep(Duration::from_secs(8));
        let _server = Server::start(data.path());
        deployment.add(NEW);
        load.reach(deployment.providers.iter().map(|(_, it)| it.port));
    });
    outcomes.check_none_failed();
}
