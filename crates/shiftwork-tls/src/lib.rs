//! Checks a TLS server's certificate.
//!
//! rustls follows the rules of the web. Private servers often have a self-signed certificate, or
//! one of X.509 version 1, which clients built on OpenSSL accept. [`Verifier`] accepts them too,
//! where the user has listed that very certificate or has asked for no check.
//!
//! This crate is internal to Shiftwork, and its interface may change in any release.

#![forbid(unsafe_code)]

mod certificate;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    WantsClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{
    CryptoProvider, verify_tls12_signature, verify_tls13_signature,
    verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, Error, RootCertStore,
    SignatureScheme, SupportedProtocolVersion,
};

use self::certificate::Certificate;

/// Whom a client trusts. Whoever it is, the server must prove that it has its certificate's key.
#[derive(Clone, Debug)]
pub struct Verifier {
    /// Without them the link is encrypted, but the server is taken at its word.
    roots: Option<Arc<RootCertStore>>,
    /// Trusted as they are, whoever signed them.
    listed: Vec<CertificateDer<'static>>,
    checks_name: bool,
    provider: Arc<CryptoProvider>,
}

impl Verifier {
    /// Trusts any server.
    pub fn anyone() -> Self {
        Self::new(None, Vec::new())
    }

    /// Trusts the operating system's authorities, if it has any.
    pub fn system() -> Option<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        (!roots.is_empty()).then(|| Self::new(Some(roots), Vec::new()))
    }

    /// Trusts these certificates: as authorities, and as a server's own. It fails if none is usable.
    pub fn listed(certificates: Vec<CertificateDer<'static>>) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        let mut fault = Error::NoCertificatesPresented;
        for certificate in &certificates {
            if let Err(error) = roots.add(certificate.clone()) {
                fault = error;
            }
        }
        match roots.is_empty() {
            true => Err(fault),
            false => Ok(Self::new(Some(roots), certificates)),
        }
    }

    /// Accepts a trusted certificate whatever name it bears.
    #[must_use]
    pub fn for_any_name(mut self) -> Self {
        self.checks_name = false;
        self
    }

    /// Begins the settings of a client that checks so, and speaks these versions of TLS.
    pub fn client(
        self,
        versions: &[&'static SupportedProtocolVersion],
    ) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
        Ok(ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(versions)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(self)))
    }

    fn new(roots: Option<RootCertStore>, listed: Vec<CertificateDer<'static>>) -> Self {
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum keys, but is the project's one provider"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        Self {
            roots: roots.map(Arc::new),
            listed,
            checks_name: true,
            provider,
        }
    }

    fn check_listed(
        &self,
        der: &CertificateDer<'_>,
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let certificate = Certificate::read(der)?;
        certificate.check_dates(now)?;
        if !self.checks_name {
            Ok(())
        } else if certificate.has_alternative_names() {
            verify_server_name(&ParsedCertificate::try_from(der)?, name)
        } else {
            certificate.check_common_name(name)
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(roots) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let by_authority = ParsedCertificate::try_from(certificate).and_then(|parsed| {
            let algorithms = self.provider.signature_verification_algorithms.all;
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                algorithms,
            )?;
            match self.checks_name {
                true => verify_server_name(&parsed, name),
                false => Ok(()),
            }
        });
        match by_authority {
            Err(_) if self.listed.contains(certificate) => {
                self.check_listed(certificate, name, now)
            }
            other => other,
        }
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        if ParsedCertificate::try_from(certificate).is_ok() {
            return verify_tls12_signature(message, certificate, signed, algorithms);
        }
        // rustls checks by a bare key only for TLS 1.3. In 1.2 a scheme may mean several algorithms.
        let key = Certificate::read(certificate)?.public_key()?;
        let key = webpki::RawPublicKeyEntity::try_from(&key);
        let key = key.map_err(|_| CertificateError::BadEncoding)?;
        (algorithms.mapping.iter())
            .filter(|(scheme, _)| *scheme == signed.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .find(|&&it| {
                key.verify_signature(it, message, signed.signature())
                    .is_ok()
            })
            .map(|_| HandshakeSignatureValid::assertion())
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        if ParsedCertificate::try_from(certificate).is_ok() {
            return verify_tls13_signature(message, certificate, signed, algorithms);
        }
        let key = Certificate::read(certificate)?.public_key()?;
        verify_tls13_signature_with_raw_key(message, &key, signed, algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        let algorithms = &self.provider.signature_verification_algorithms;
        algorithms.supported_schemes()
    }
}
