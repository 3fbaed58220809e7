//! The settings that only CMPP has.

use serde::Deserialize;

use super::error::{SettingError, fits, require};

/// The settings that only CMPP has.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CmppSettings {
    /// Service_Id.
    pub service_id: String,
    /// Msg_src, where it is not the account.
    pub sp_id: Option<String>,
    /// Who pays: 0 the recipient, 1 the sender, 2 the service provider.
    pub fee_user_type: u8,
    /// FeeType: `01` free, `02` by the message, `03` monthly.
    pub fee_type: String,
    /// FeeCode: the price in fen.
    pub fee_code: String,
    /// Msg_level.
    pub level: u8,
    /// Whether an account of under 6 characters is padded inside the login's MD5. Gateways differ.
    pub pad_account: bool,
    /// Whether to check that the gateway knows the password. Many get this wrong.
    pub verify_gateway: bool,
    /// Whether an ASCII message may have the standard's 159 bytes. Some gateways take only 140.
    pub long_ascii: bool,
    /// The login's version byte, where it is not 0x20 or 0x30.
    pub version: Option<u8>,
}

impl Default for CmppSettings {
    fn default() -> Self {
        Self {
            service_id: String::new(),
            sp_id: None,
            fee_user_type: 2,
            fee_type: "01".into(),
            fee_code: "000000".into(),
            level: 0,
            pad_account: true,
            verify_gateway: false,
            long_ascii: false,
            version: None,
        }
    }
}

impl CmppSettings {
    pub(super) fn check(&self, is_version_3: bool) -> Result<(), SettingError> {
        let digits = |value: &str| value.bytes().all(|byte| byte.is_ascii_digit());
        fits("cmpp.service_id", &self.service_id, 10)?;
        fits("cmpp.sp_id", self.sp_id.as_deref().unwrap_or(""), 6)?;
        require(
            "cmpp.fee_user_type",
            self.fee_user_type <= 2,
            "must be 0, 1 or 2",
        )?;
        let is_fee_type = self.fee_type.len() == 2 && digits(&self.fee_type);
        require(
            "cmpp.fee_type",
            is_fee_type,
            "must be two digits, such as \"01\"",
        )?;
        let is_fee_code = self.fee_code.len() <= 6 && digits(&self.fee_code);
        require("cmpp.fee_code", is_fee_code, "must be at most six digits")?;
        let major = if is_version_3 { 3 } else { 2 };
        let same_major = self.version.is_none_or(|version| version >> 4 == major);
        require(
            "cmpp.version",
            same_major,
            format!("must be from 0x{major}0 to 0x{major}F for this protocol"),
        )
    }
}
