//! What a carrier hands out for one account, and the checks on it.

mod cmpp;
mod error;
mod smpp;

use std::fmt;
use std::time::Duration;

use serde::Deserialize;

pub use self::cmpp::CmppSettings;
pub use self::error::SettingError;
use self::error::{fits, require};
pub use self::smpp::{Bind, Concatenation, ReceiptIds, SmppSettings};
use crate::text::{Encoding, Room, Split, TextError};

/// Leaves a few characters in the smallest part, which holds 66.
const MAX_RESERVED: usize = 60;
const MAX_WINDOW: usize = 10_000;
const MAX_WAIT: Duration = Duration::from_secs(24 * 60 * 60);

/// What a gateway speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// CMPP 2.0 and 2.1.
    Cmpp2,
    /// CMPP 3.0.
    Cmpp3,
    /// SMPP 3.4.
    Smpp,
}

/// The compact encoding that a link takes. A text with any other character goes as UCS-2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Alphabet {
    /// GSM 03.38, one septet in each byte. SMPP only.
    Gsm,
    /// GSM 03.38, eight septets in seven bytes. SMPP only.
    GsmPacked,
    /// ASCII.
    Ascii,
    /// ISO 8859-1. SMPP only.
    Latin1,
    /// None: every text goes as UCS-2.
    Ucs2,
}

/// Everything needed to log in to a gateway and to word messages for it.
///
/// ```
/// use shiftwork_carrier::{LinkSettings, Protocol};
///
/// let link = LinkSettings::new(Protocol::Cmpp3, "127.0.0.1:7890", "9000001", "888888");
/// assert_eq!(link.check().unwrap_err().key, "account");
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct LinkSettings {
    /// What the gateway speaks.
    pub protocol: Protocol,
    /// `host:port`.
    pub address: String,
    /// CMPP's Source_Addr or SMPP's system_id.
    pub account: String,
    /// The account's secret.
    pub password: String,
    /// Shown on the handset, unless a message has its own. Empty leaves it to the carrier.
    pub sender: String,
    /// The most submissions that may await their answers on one connection.
    pub window: usize,
    /// How long a request may await its answer. A login gets the same, up to 15 seconds.
    pub response_timeout: Duration,
    /// How long a link may be silent before it is tested.
    pub heartbeat: Duration,
    /// The first wait before connecting again. It doubles up to 30 times this, which is also the
    /// wait after a refused login.
    pub reconnect: Duration,
    /// Whether to ask for delivery reports.
    pub reports: bool,
    /// Whether to tell the carrier when each message expires.
    pub send_expiry: bool,
    /// By default GSM for SMPP and ASCII for CMPP.
    pub alphabet: Option<Alphabet>,
    /// Characters that the channel adds to the first part, such as a signature.
    pub reserved_first: usize,
    /// Characters that the channel adds to the last part, such as an opt-out line.
    pub reserved_last: usize,
    /// Answers to treat as passing faults.
    pub retry_codes: Vec<u32>,
    /// Answers to treat as throttling.
    pub throttle_codes: Vec<u32>,
    /// Further words of a report that mean delivered.
    pub delivered_states: Vec<String>,
    /// Further words of a report that mean not final.
    pub pending_states: Vec<String>,
    /// For CMPP only.
    pub cmpp: CmppSettings,
    /// For SMPP only.
    pub smpp: SmppSettings,
}

impl LinkSettings {
    /// Settings that suit most gateways.
    pub fn new(
        protocol: Protocol,
        address: impl Into<String>,
        account: impl Into<String>,
        password: impl Into<String>,
    ) -> Self {
        Self {
            protocol,
            address: address.into(),
            account: account.into(),
            password: password.into(),
            sender: String::new(),
            window: 16,
            response_timeout: Duration::from_secs(60),
            heartbeat: Duration::from_secs(30),
            reconnect: Duration::from_secs(1),
            reports: true,
            send_expiry: false,
            alphabet: None,
            reserved_first: 0,
            reserved_last: 0,
            retry_codes: Vec::new(),
            throttle_codes: Vec::new(),
            delivered_states: Vec::new(),
            pending_states: Vec::new(),
            cmpp: CmppSettings::default(),
            smpp: SmppSettings::default(),
        }
    }

    /// Finds the first setting that cannot work.
    pub fn check(&self) -> Result<(), SettingError> {
        self.check_login()?;
        self.check_limits()?;
        self.check_states()?;
        self.check_sender(&self.sender)
            .map_err(|problem| SettingError::new("sender", problem))?;
        if self.protocol == Protocol::Smpp {
            require(
                "cmpp",
                self.cmpp == CmppSettings::default(),
                "does not apply to an SMPP gateway",
            )?;
            return self.smpp.check();
        }
        require(
            "smpp",
            self.smpp == SmppSettings::default(),
            "does not apply to a CMPP gateway",
        )?;
        let carried = matches!(self.alphabet(), Alphabet::Ascii | Alphabet::Ucs2);
        require(
            "alphabet",
            carried,
            "must be \"ascii\" or \"ucs2\" for CMPP",
        )?;
        self.cmpp.check(self.protocol == Protocol::Cmpp3)
    }

    /// Whether this link can show `from` as the sender. The error reads on from the field's name.
    pub fn check_sender(&self, from: &str) -> Result<(), String> {
        let most = match self.protocol {
            Protocol::Smpp if is_number(from) => 20,
            // The air interface has room for no longer a name.
            Protocol::Smpp => 11,
            Protocol::Cmpp2 | Protocol::Cmpp3 => 21,
        };
        fits("sender", from, most).map_err(|error| error.problem)
    }

    /// Encodes `text` and cuts it into parts for this link.
    pub fn split(&self, text: &str) -> Result<Split, TextError> {
        self.split_as(text, false)
    }

    /// The same, for what may be a flash message. ASCII and Latin-1 have no way to mark one, so
    /// UCS-2 takes their place.
    pub fn split_as(&self, text: &str, flash: bool) -> Result<Split, TextError> {
        let room = Room {
            preferred: match self.alphabet().encoding() {
                Encoding::Ascii | Encoding::Latin1 if flash => Encoding::Ucs2,
                own => own,
            },
            packed: self.alphabet() == Alphabet::GsmPacked,
            long_ascii: self.cmpp.long_ascii,
            // With SAR the gateway writes the header, and may well choose the longer one.
            wide_reference: self.smpp.concatenation != Concatenation::Udh,
            reserved_first: self.reserved_first.min(MAX_RESERVED),
            reserved_last: self
                .reserved_last
                .min(MAX_RESERVED.saturating_sub(self.reserved_first)),
        };
        Split::new(text, &room, flash)
    }

    pub(crate) fn alphabet(&self) -> Alphabet {
        self.alphabet.unwrap_or(match self.protocol {
            Protocol::Smpp => Alphabet::Gsm,
            Protocol::Cmpp2 | Protocol::Cmpp3 => Alphabet::Ascii,
        })
    }

    fn check_login(&self) -> Result<(), SettingError> {
        let has_port = self.address.rsplit_once(':').is_some_and(|(host, port)| {
            let is_host = !host.is_empty() && !host.contains(['/', ' ']);
            is_host && port.parse::<u16>().is_ok_and(|port| port != 0)
        });
        require(
            "address",
            has_port,
            "must be a host and a port, such as \"127.0.0.1:7890\"",
        )?;
        require("account", !self.account.is_empty(), "is empty")?;
        if self.protocol == Protocol::Smpp {
            // SMPP 3.4 allows only 15 and 8, but providers hand out longer ones and take them.
            fits("account", &self.account, 64)?;
            fits("password", &self.password, 64)
        } else {
            fits("account", &self.account, 6)
        }
    }

    fn check_states(&self) -> Result<(), SettingError> {
        let (delivered, pending) = (&self.delivered_states, &self.pending_states);
        for (key, words) in [("delivered_states", delivered), ("pending_states", pending)] {
            for word in words {
                let is_word = !word.is_empty() && !word.contains(char::is_whitespace);
                require(
                    key,
                    is_word,
                    format!("holds {word:?}, which is not one word"),
                )?;
            }
        }
        for word in pending {
            require(
                "pending_states",
                !delivered.iter().any(|it| it.eq_ignore_ascii_case(word)),
                format!("holds {word:?}, and so does `delivered_states`"),
            )?;
        }
        Ok(())
    }

    fn check_limits(&self) -> Result<(), SettingError> {
        let in_range = (1..=MAX_WINDOW).contains(&self.window);
        require(
            "window",
            in_range,
            format!("must be from 1 to {MAX_WINDOW}"),
        )?;
        for (key, wait) in [
            ("response_timeout", self.response_timeout),
            ("heartbeat", self.heartbeat),
            ("reconnect", self.reconnect),
        ] {
            require(
                key,
                !wait.is_zero() && wait <= MAX_WAIT,
                "must be more than zero and at most a day",
            )?;
        }
        for (key, codes) in [
            ("retry_codes", &self.retry_codes),
            ("throttle_codes", &self.throttle_codes),
        ] {
            require(
                key,
                !codes.contains(&0),
                "cannot hold 0, which means accepted",
            )?;
        }
        let key = if self.reserved_first > self.reserved_last {
            "reserved_first"
        } else {
            "reserved_last"
        };
        let reserved = self.reserved_first.saturating_add(self.reserved_last);
        require(
            key,
            reserved <= MAX_RESERVED,
            format!(
                "leaves no room for text: at most {MAX_RESERVED} characters can be reserved in all"
            ),
        )
    }
}

impl fmt::Debug for LinkSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LinkSettings")
            .field("protocol", &self.protocol)
            .field("address", &self.address)
            .field("account", &self.account)
            .finish_non_exhaustive()
    }
}

impl Protocol {
    /// The name used in settings.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Cmpp2 => "cmpp2",
            Self::Cmpp3 => "cmpp3",
            Self::Smpp => "smpp",
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Alphabet {
    pub(crate) fn encoding(self) -> Encoding {
        match self {
            Self::Gsm | Self::GsmPacked => Encoding::Gsm,
            Self::Ascii => Encoding::Ascii,
            Self::Latin1 => Encoding::Latin1,
            Self::Ucs2 => Encoding::Ucs2,
        }
    }
}

/// Whether a sender is a number, not a name.
pub(crate) fn is_number(address: &str) -> bool {
    address
        .strip_prefix('+')
        .unwrap_or(address)
        .bytes()
        .all(|byte| byte.is_ascii_digit())
}
