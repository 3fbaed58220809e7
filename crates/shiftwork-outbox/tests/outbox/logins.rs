//! Logging in to PostgreSQL with a client certificate.

use shiftwork_outbox::{ErrorKind, Outbox, State};
use shiftwork_store::testing::Cluster;

use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL: run scripts/interop postgres"]
fn postgres_lets_in_only_a_client_with_its_certificate() {
    let cluster = Cluster::start(&["--cert"]);
    let (folder, (_, server)) = (cluster.folder(), cluster.url().split_once('@').unwrap());
    let anonymous = format!("postgres://postgres@{server}?sslmode=require");
    let with = |certificate, key| {
        format!("{anonymous}&sslcert={folder}/{certificate}.pem&sslkey={folder}/{key}.key")
    };

    let (outbox, receiver) = (open(&with("client", "client")).0, Receiver::default());
    let _dispatcher = quick(&outbox).start(receiver.accepting()).unwrap();
    wait_for(&outbox, outbox.enqueue(item(0)).unwrap(), State::Done);

    for (url, cause) in [
        (anonymous.clone(), "requires a valid client certificate"),
        (
            with("server", "server"),
            "certificate authentication failed",
        ),
        (with("client", "other"), "other.key"),
        (with("missing", "client"), "missing.pem"),
        (
            format!("{anonymous}&sslcert={folder}/client.pem"),
            "together",
        ),
    ] {
        let error = Outbox::open(&url).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        assert!(error.to_string().contains(cause), "{error}");
    }
}
