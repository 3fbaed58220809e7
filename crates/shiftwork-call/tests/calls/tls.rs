//! Calls over TLS.

use std::sync::Arc;
use std::thread;

use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig, ServerConnection, StreamOwned};
use shiftwork_call::{State, Tls};

use crate::support::*;

type Identity = CertifiedKey<KeyPair>;

fn identity(name: &str) -> Identity {
    rcgen::generate_simple_self_signed([name.to_owned()]).unwrap()
}

fn trusting(identity: &Identity) -> Tls {
    Tls::with_roots(identity.cert.pem().as_bytes()).unwrap()
}

fn accept(
    server: &Server,
    own: &Identity,
    client: Option<&Identity>,
) -> Peer<StreamOwned<ServerConnection, std::net::TcpStream>> {
    #[allow(deprecated, reason = "the client's own provider")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = client.map_or_else(WebPkiClientVerifier::no_client_auth, |client| {
        let mut roots = RootCertStore::empty();
        roots.add(client.cert.der().clone()).unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .unwrap()
    });
    let key = PrivateKeyDer::try_from(own.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![own.cert.der().clone()], key);
    Peer(StreamOwned::new(
        ServerConnection::new(config.unwrap().into()).unwrap(),
        server.accept().0,
    ))
}

#[test]
fn small_and_large_calls_share_a_mutually_verified_connection() {
    let (server, theirs, ours) = (Server::new(), identity("rpc.test"), identity("client.test"));
    let tls = trusting(&theirs).server_name("rpc.test");
    let tls = tls
        .identity(
            ours.cert.pem().as_bytes(),
            ours.signing_key.serialize_pem().as_bytes(),
        )
        .unwrap();
    let client = server
        .client(Toy {
            password: Some("welcome"),
            says_goodbye: true,
        })
        .tls(tls)
        .build()
        .unwrap();
    let peer = accept(&server, &theirs, Some(&ours));
    let serving = thread::spawn(move || peer.echo());

    let texts = [0, 1, 20_000, 6_000_000, 5, 70_000].map(|len| "x".repeat(len));
    let callers = texts.each_ref().map(|text| call_aside(&client, text));
    for (caller, text) in callers.into_iter().zip(&texts) {
        assert!(caller.join().unwrap().unwrap().text == *text);
    }
    assert!(client.close(PATIENCE));
    serving.join().unwrap();
}

#[test]
fn a_server_that_cannot_prove_its_name_is_sent_nothing() {
    let theirs = identity("127.0.0.1");
    let stranger = trusting(&identity("127.0.0.1"));
    for tls in [stranger, trusting(&theirs).server_name("other.test")] {
        let server = Server::new();
        let client = server.client(<Toy>::default()).tls(tls).build().unwrap();
        let secret = client.prepare("secret").unwrap().start();
        assert!(std::io::Read::read(&mut accept(&server, &theirs, None).0, &mut [0]).is_err());
        assert!(!block_on(secret).unwrap_err().may_have_reached_peer());
        let state = client.wait_state(PATIENCE, |state| matches!(state, State::Down(_)));
        assert!(
            state.to_string().contains("invalid peer certificate"),
            "{state}"
        );
    }
}

#[test]
fn unusable_certificates_and_names_are_refused_at_once() {
    assert_eq!(
        Tls::with_roots(b"hello").unwrap_err().to_string(),
        "no PEM certificate was found"
    );
    let own = identity("rpc.test");
    let error = trusting(&own)
        .identity(own.cert.pem().as_bytes(), b"")
        .unwrap_err();
    assert!(error.to_string().starts_with("unusable private key"));
    let builder = Server::new()
        .client(<Toy>::default())
        .tls(trusting(&own).server_name("no spaces"));
    assert!(
        builder
            .build()
            .unwrap_err()
            .to_string()
            .contains("not a valid TLS server name")
    );
}
