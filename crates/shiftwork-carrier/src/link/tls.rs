//! Whom a link trusts.

use shiftwork_call::Tls;

use crate::settings::{SettingError, SmppSettings};

pub(super) fn tls(settings: &SmppSettings) -> Result<Tls, SettingError> {
    let tls = match &settings.ca_file {
        Some(path) => {
            let unusable = |error: &dyn std::error::Error| {
                SettingError::new(
                    "smpp.ca_file",
                    format!("({}) cannot be used: {error}", path.display()),
                )
            };
            let pem = std::fs::read(path).map_err(|error| unusable(&error))?;
            Tls::with_roots(&pem).map_err(|error| unusable(&error))?
        }
        None => Tls::system_roots().map_err(|error| {
            SettingError::new("smpp.tls", format!("needs `smpp.ca_file` here: {error}"))
        })?,
    };
    Ok(match &settings.server_name {
        Some(name) => tls.server_name(name),
        None => tls,
    })
}
