//! SMPP through TLS, to a front end that passes the frames on to the simulator.

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedKey, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use shiftwork_carrier::{LinkSettings, Outcome, Protocol, check_login};

use crate::support::{Probe, gateway, read_frame, without_reports};

/// Settings for a front end that serves one connection, as `smsc.test`, one answer to each request.
fn through_tls(plain: &LinkSettings, ca_file: &Path) -> LinkSettings {
    let identity = rcgen::generate_simple_self_signed(["smsc.test".to_string()]).unwrap();
    through_tls_as(&identity, plain, ca_file)
}

fn through_tls_as(
    identity: &CertifiedKey<KeyPair>,
    plain: &LinkSettings,
    ca_file: &Path,
) -> LinkSettings {
    std::fs::write(ca_file, identity.cert.pem()).unwrap();
    let key = PrivateKeyDer::try_from(identity.signing_key.serialize_der()).unwrap();
    #[allow(deprecated, reason = "it takes ring, the project's one provider")]
    let config = ServerConfig::builder()
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], key);
    let session = ServerConnection::new(Arc::new(config.unwrap())).unwrap();

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut settings = LinkSettings {
        address: listener.local_addr().unwrap().to_string(),
        ..without_reports(plain.clone())
    };
    settings.smpp.tls = true;
    settings.smpp.ca_file = Some(ca_file.into());
    settings.smpp.server_name = Some("smsc.test".into());

    let mut gateway = TcpStream::connect(&plain.address).unwrap();
    std::thread::spawn(move || -> io::Result<()> {
        let mut client = StreamOwned::new(session, listener.accept()?.0);
        loop {
            gateway.write_all(&read_frame(&mut client)?)?;
            client.write_all(&read_frame(&mut gateway)?)?;
        }
    });
    settings
}

#[test]
fn a_message_goes_through_tls() {
    let (gateway, plain) = gateway(Protocol::Smpp);
    let ca_file = tempfile::NamedTempFile::new().unwrap();
    let probe = Probe::up(&through_tls(&plain, ca_file.path()));
    assert!(matches!(probe.send("secret"), Outcome::Accepted(_)));
    assert_eq!(gateway.accepted()[0].text, "secret");
}

#[test]
fn a_certificate_for_another_name_never_gets_the_password() {
    let (gateway, plain) = gateway(Protocol::Smpp);
    let ca_file = tempfile::NamedTempFile::new().unwrap();
    let mut settings = through_tls(&plain, ca_file.path());
    settings.smpp.server_name = None;
    let error = check_login(&settings).unwrap_err();
    assert!(error.to_string().contains("certificate"), "{error}");
    assert_eq!(gateway.stats().logins, 0);

    ca_file.close().unwrap();
    assert!(
        check_login(&settings)
            .unwrap_err()
            .to_string()
            .starts_with("`smpp.ca_file`")
    );
}

#[test]
fn a_self_signed_certificate_as_openssl_makes_it_can_be_the_ca_file() {
    let mut params = CertificateParams::default();
    params
        .distinguished_name
        .push(DnType::CommonName, "smsc.test");
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let signing_key = KeyPair::generate().unwrap();
    let cert = params.self_signed(&signing_key).unwrap();

    let (gateway, plain) = gateway(Protocol::Smpp);
    let ca_file = tempfile::NamedTempFile::new().unwrap();
    let identity = CertifiedKey { cert, signing_key };
    check_login(&through_tls_as(&identity, &plain, ca_file.path())).unwrap();
    assert_eq!(gateway.stats().logins, 1);
}
