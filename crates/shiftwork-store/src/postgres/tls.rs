//! libpq's parameters for TLS, with the meanings that libpq gives them.

use std::fmt::Display;
use std::sync::Arc;

use rustls::client::WantsClientCert;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::{TLS12, TLS13};
use rustls::{ClientConfig, ConfigBuilder, InconsistentKeys, SupportedProtocolVersion};
use shiftwork_tls::Verifier;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::Parameters;
use crate::error::{Error, Result};

const VERSIONS: [&str; 4] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

#[derive(Clone)]
pub(super) struct Tls {
    pub(super) mode: SslMode,
    pub(super) connector: MakeRustlsConnect,
}

impl Tls {
    pub(super) fn new(parameters: &mut Parameters) -> Result<Self> {
        let roots = parameters.take("sslrootcert");
        let default = match roots.as_deref() {
            Some("system") => "verify-full",
            _ => "prefer",
        };
        let mode = parameters.take("sslmode");
        let (mode, checks_chain, checks_name) = match mode.as_deref().unwrap_or(default) {
            "disable" => (SslMode::Disable, false, false),
            "allow" | "prefer" => (SslMode::Prefer, roots.is_some(), false),
            "require" => (SslMode::Require, roots.is_some(), false),
            "verify-ca" => (SslMode::Require, true, false),
            "verify-full" => (SslMode::Require, true, true),
            other => {
                let known = "disable, prefer, require, verify-ca or verify-full";
                return Err(Error::invalid(format!(
                    "sslmode is {other}, but must be {known}"
                )));
            }
        };
        let verifier = match roots.as_deref() {
            _ if !checks_chain => Verifier::anyone(),
            // Anyone can get a certificate from these, so its name is checked in every mode.
            None | Some("system") => Verifier::system().ok_or_else(|| {
                Error::invalid("the system trusts no authority: give sslrootcert")
            })?,
            Some(path) => {
                let verifier = Verifier::listed(chain(path)?).map_err(in_file(path))?;
                if checks_name {
                    verifier
                } else {
                    verifier.for_any_name()
                }
            }
        };
        let builder = verifier.client(&versions(parameters)?);
        let builder = builder.map_err(|error| Error::bug(error.to_string()))?;
        let mut config = match (parameters.take("sslcert"), parameters.take("sslkey")) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => with_identity(builder, &certificate, &key)?,
            _ => return Err(Error::invalid("sslcert and sslkey must be given together")),
        };
        config.enable_sni = parameters.take("sslsni").is_none_or(|it| it == "1");
        // PostgreSQL 17 needs this for `sslnegotiation=direct`, and earlier ones ignore it.
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Self {
            mode,
            connector: MakeRustlsConnect::new(config),
        })
    }
}

fn versions(parameters: &mut Parameters) -> Result<Vec<&'static SupportedProtocolVersion>> {
    let mut bound = |name: &str, default| match parameters.take(name) {
        None => Ok(default),
        Some(value) => (VERSIONS
            .iter()
            .position(|it| it.eq_ignore_ascii_case(&value)))
        .ok_or_else(|| Error::invalid(format!("{name} must be TLSv1.2 or TLSv1.3"))),
    };
    let allowed = bound("ssl_min_protocol_version", 0)?..=bound("ssl_max_protocol_version", 3)?;
    let spoken = [(2, &TLS12), (3, &TLS13)].into_iter();
    let versions = Vec::from_iter(spoken.filter(|it| allowed.contains(&it.0)).map(|it| it.1));
    if versions.is_empty() {
        return Err(Error::invalid(
            "ssl_max_protocol_version must be at least TLSv1.2, and no less than the minimum",
        ));
    }
    Ok(versions)
}

fn with_identity(
    builder: ConfigBuilder<ClientConfig, WantsClientCert>,
    certificate: &str,
    path: &str,
) -> Result<ClientConfig> {
    let key = PrivateKeyDer::from_pem_file(path).map_err(in_file(path))?;
    let key = builder.crypto_provider().key_provider.load_private_key(key);
    let identity = CertifiedKey::new(chain(certificate)?, key.map_err(in_file(path))?);
    // rustls cannot read a version 1 certificate to compare the keys, but the server can.
    if identity.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
        return Err(in_file(path)("it is not the key of sslcert"));
    }
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))))
}

fn chain(path: &str) -> Result<Vec<CertificateDer<'static>>> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(in_file(path))?;
    match chain.is_empty() {
        true => Err(in_file(path)("no certificate found")),
        false => Ok(chain),
    }
}

fn in_file<E: Display>(path: &str) -> impl Fn(E) -> Error {
    move |error| Error::invalid(format!("{path}: {error}"))
}
