use std::time::Duration;

use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, KeyPair, date_time_ymd};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConnection, Connection, ServerConfig, ServerConnection};
use x509_cert::der::{Decode, Encode};

use super::*;

/// The middle of 2027.
const NOW: u64 = 1_814_400_000;
const YEAR: u64 = 365 * 24 * 60 * 60;

/// Marked as an authority, as `openssl req -x509` makes it, and valid in 2027.
fn self_signed(common: &str, alternative: &[&str]) -> (CertificateDer<'static>, KeyPair) {
    let names = Vec::from_iter(alternative.iter().map(|&name| name.to_owned()));
    let mut params = CertificateParams::new(names).unwrap();
    params.distinguished_name.push(DnType::CommonName, common);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    (params.not_before, params.not_after) = (date_time_ymd(2027, 1, 1), date_time_ymd(2028, 1, 1));
    let key = KeyPair::generate().unwrap();
    (params.self_signed(&key).unwrap().into(), key)
}

fn listing(certificate: &CertificateDer<'static>) -> Verifier {
    Verifier::listed(vec![certificate.clone()]).unwrap()
}

fn accepts(verifier: &Verifier, certificate: &CertificateDer<'_>, name: &str, now: u64) -> bool {
    let now = UnixTime::since_unix_epoch(Duration::from_secs(now));
    (verifier.verify_server_cert(certificate, &[], &name.try_into().unwrap(), &[], now)).is_ok()
}

#[test]
fn a_listed_certificate_is_trusted_for_its_names_and_dates() {
    let (own, _) = self_signed("common.test", &["db.test"]);
    let verifier = listing(&own);
    assert!(accepts(&verifier, &own, "db.test", NOW));
    assert!(!accepts(&verifier, &own, "common.test", NOW));
    assert!(!accepts(&verifier, &own, "db.test", NOW + YEAR));
    assert!(!accepts(&verifier, &own, "db.test", NOW - YEAR));
    assert!(accepts(&verifier.for_any_name(), &own, "other.test", NOW));
}

#[test]
fn its_common_name_counts_when_it_has_no_other() {
    for (common, name, fits) in [
        ("DB.test", "db.test", true),
        ("127.0.0.1", "127.0.0.1", true),
        ("*.db.test", "a.db.test", true),
        ("*.db.test", "a.b.db.test", false),
        ("*.0.0.1", "127.0.0.1", false),
        ("db.test", "other.test", false),
    ] {
        let (own, _) = self_signed(common, &[]);
        assert_eq!(accepts(&listing(&own), &own, name, NOW), fits, "{common}");
    }
}

#[test]
fn a_lookalike_of_a_listed_certificate_is_refused() {
    let [own, other] = [(); 2].map(|()| self_signed("db.test", &["db.test"]).0);
    assert!(!accepts(
        &listing(&own).for_any_name(),
        &other,
        "db.test",
        NOW
    ));
}

fn shake_hands(
    certificate: &CertificateDer<'static>,
    key: &KeyPair,
    version: &'static SupportedProtocolVersion,
) -> Result<(), Error> {
    let verifier = Verifier::anyone();
    let provider = verifier.provider.clone();
    let key = (provider.key_provider).load_private_key(key.serialize_der().try_into().unwrap())?;
    let identity = SingleCertAndKey::from(CertifiedKey::new(vec![certificate.clone()], key));
    let server = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(identity));
    let client = verifier.client(&[version])?.with_no_client_auth();
    let mut from = Connection::from(ClientConnection::new(
        client.into(),
        "db.test".try_into().unwrap(),
    )?);
    let mut to = Connection::from(ServerConnection::new(server.into())?);
    while from.wants_write() {
        let mut bytes = Vec::new();
        from.write_tls(&mut bytes).unwrap();
        to.read_tls(&mut &bytes[..]).unwrap();
        to.process_new_packets()?;
        (from, to) = (to, from);
    }
    assert!(!from.is_handshaking() && !to.is_handshaking());
    Ok(())
}

#[test]
fn a_server_with_a_version_1_certificate_must_still_have_its_key() {
    let (modern, key) = self_signed("db.test", &[]);
    let mut old = x509_cert::Certificate::from_der(&modern).unwrap();
    old.tbs_certificate.version = x509_cert::Version::V1;
    old.tbs_certificate.extensions = None;
    let old = CertificateDer::from(old.to_der().unwrap());
    assert!(ParsedCertificate::try_from(&old).is_err());
    assert!(accepts(&listing(&old), &old, "db.test", NOW));
    assert!(!accepts(&listing(&modern), &old, "db.test", NOW));

    for version in [&TLS12, &TLS13] {
        assert_eq!(shake_hands(&old, &key, version), Ok(()));
        let stolen = shake_hands(&old, &KeyPair::generate().unwrap(), version);
        assert_eq!(stolen, Err(CertificateError::BadSignature.into()));
    }
}
