//! Reads a certificate that rustls may refuse to.

use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::{CertificateError, Error};
use x509_cert::TbsCertificate;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::ID_CE_SUBJECT_ALT_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::time::Time;

pub(crate) struct Certificate(TbsCertificate);

impl Certificate {
    pub(crate) fn read(der: &CertificateDer<'_>) -> Result<Self, Error> {
        let certificate = x509_cert::Certificate::from_der(der);
        let certificate = certificate.map_err(|_| CertificateError::BadEncoding)?;
        Ok(Self(certificate.tbs_certificate))
    }

    pub(crate) fn public_key(&self) -> Result<SubjectPublicKeyInfoDer<'static>, Error> {
        let der = self.0.subject_public_key_info.to_der();
        Ok(der.map_err(|_| CertificateError::BadEncoding)?.into())
    }

    pub(crate) fn check_dates(&self, now: UnixTime) -> Result<(), Error> {
        let seconds = |time: Time| time.to_unix_duration().as_secs();
        if now.as_secs() < seconds(self.0.validity.not_before) {
            Err(CertificateError::NotValidYet.into())
        } else if now.as_secs() > seconds(self.0.validity.not_after) {
            Err(CertificateError::Expired.into())
        } else {
            Ok(())
        }
    }

    pub(crate) fn has_alternative_names(&self) -> bool {
        let mut extensions = self.0.extensions.iter().flatten();
        extensions.any(|extension| extension.extn_id == ID_CE_SUBJECT_ALT_NAME)
    }

    /// As in libpq, only the first common name counts, and a leading `*` stands for one label.
    pub(crate) fn check_common_name(&self, name: &ServerName<'_>) -> Result<(), Error> {
        let mut attributes = self.0.subject.0.iter().flat_map(|set| set.0.iter());
        let common = attributes.find(|attribute| attribute.oid == COMMON_NAME);
        let common = common.map(|it| String::from_utf8_lossy(it.value.value()));
        let wanted = name.to_str();
        let fits = |common: &str| match (common.strip_prefix("*."), name) {
            (Some(domain), ServerName::DnsName(_)) => {
                (wanted.split_once('.')).is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(domain))
            }
            _ => common.eq_ignore_ascii_case(&wanted),
        };
        if common.as_deref().is_some_and(fits) {
            return Ok(());
        }
        Err(Error::from(CertificateError::NotValidForNameContext {
            expected: name.to_owned(),
            presented: common.into_iter().map(Into::into).collect(),
        }))
    }
}
