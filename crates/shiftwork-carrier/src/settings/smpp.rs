//! The settings that only SMPP has.

use std::path::PathBuf;

use serde::Deserialize;

use super::error::{SettingError, fits, require};

/// The settings that only SMPP has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SmppSettings {
    /// The bind's system_type.
    pub system_type: String,
    /// Each submission's service_type.
    pub service_type: String,
    /// How to bind.
    pub bind: Bind,
    /// The sender's type of number. By default it follows from the sender: a name is 5, a short
    /// code 3, and a longer number as for a recipient.
    pub source_ton: Option<u8>,
    /// The sender's numbering plan. By default 1 for a longer number, otherwise 0.
    pub source_npi: Option<u8>,
    /// The recipient's type of number. By default 1 if it is international, 2 if it is national,
    /// and 0 if it begins with `00`.
    pub dest_ton: Option<u8>,
    /// The recipient's numbering plan. By default 1, E.164.
    pub dest_npi: Option<u8>,
    /// The data_coding of the link's alphabet. By default 0 for GSM, 1 for ASCII and 3 for Latin-1.
    pub data_coding: Option<u8>,
    /// How the parts of a long message are marked.
    pub concatenation: Concatenation,
    /// How the ids in receipts relate to those in responses.
    pub receipt_ids: ReceiptIds,
    /// Whether to connect through TLS.
    pub tls: bool,
    /// A PEM file of the authorities to trust in place of the system's, or of the gateway's own
    /// certificate.
    pub ca_file: Option<PathBuf>,
    /// The name on the gateway's certificate, where it is not the address's host.
    pub server_name: Option<String>,
}

/// How to bind to an SMPP gateway.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bind {
    /// One connection for both directions.
    #[default]
    Transceiver,
    /// One connection that sends and one that receives.
    Separate,
    /// Only send: no reports or inbound messages arrive.
    Transmitter,
}

/// How the parts of a long message are marked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Concatenation {
    /// A header in the text, with an 8-bit reference.
    #[default]
    Udh,
    /// A header in the text, with a 16-bit reference.
    Udh16,
    /// The three `sar_` parameters.
    Sar,
}

/// How the ids in receipts relate to those in responses. An id alone does not show it: `10` is
/// valid in both bases.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReceiptIds {
    /// The same, but for leading zeros and the case of hex digits.
    #[default]
    Same,
    /// Hex in responses, decimal in receipts.
    HexDecimal,
    /// Decimal in responses, hex in receipts.
    DecimalHex,
}

impl SmppSettings {
    pub(super) fn check(&self) -> Result<(), SettingError> {
        fits("smpp.system_type", &self.system_type, 12)?;
        fits("smpp.service_type", &self.service_type, 5)?;
        for (key, ton) in [
            ("smpp.source_ton", self.source_ton),
            ("smpp.dest_ton", self.dest_ton),
        ] {
            require(key, ton.is_none_or(|ton| ton <= 6), "must be from 0 to 6")?;
        }
        let is_ucs2 = self.data_coding == Some(8);
        require(
            "smpp.data_coding",
            !is_ucs2,
            "cannot be 8: set `alphabet = \"ucs2\"` instead",
        )?;
        let needs_tls = "has no effect without `smpp.tls = true`";
        require(
            "smpp.ca_file",
            self.tls || self.ca_file.is_none(),
            needs_tls,
        )?;
        require(
            "smpp.server_name",
            self.tls || self.server_name.is_none(),
            needs_tls,
        )
    }
}
