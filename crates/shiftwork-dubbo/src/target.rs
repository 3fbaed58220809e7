//! The service that a call is for, and the parts of a request's body that say so.

use std::time::Duration;

use crate::hessian::Encoder;

/// Providers attach values to their replies only for consumers of this version or later.
const PROTOCOL_VERSION: &str = "2.0.2";
const NO_VERSION: &str = "0.0.0";

#[derive(Clone, Debug)]
pub(crate) struct Target {
    name: String,
    pub(crate) version: Option<String>,
    pub(crate) group: Option<String>,
    pub(crate) timeout: Duration,
    pub(crate) generic: bool,
    pub(crate) attachments: Vec<(String, String)>,
}

/// What comes before the method and after its arguments. Neither part refers to the rest of the
/// body or takes a number that it could refer to, so they suit every call.
#[derive(Clone, Debug)]
pub(crate) struct Envelope {
    pub(crate) head: Vec<u8>,
    pub(crate) tail: Vec<u8>,
}

impl Target {
    pub(crate) fn new(name: String, timeout: Duration) -> Self {
        Self {
            name,
            version: None,
            group: None,
            timeout,
            generic: false,
            attachments: Vec::new(),
        }
    }

    pub(crate) fn envelope(&self) -> Envelope {
        let version = self.version.as_deref().unwrap_or(NO_VERSION);
        let mut head = Encoder::after(Vec::new());
        for text in [PROTOCOL_VERSION, &self.name, version] {
            head.string(text);
        }

        // The provider parses the timeout as an int. Of two entries with one key it keeps the later,
        // so an attachment cannot send the call to another service.
        let millis = self
            .timeout
            .as_millis()
            .clamp(1, i32::MAX as u128)
            .to_string();
        let ours = [
            ("path", &*self.name),
            ("interface", &self.name),
            ("version", version),
            ("timeout", &millis),
        ];
        let theirs = self.attachments.iter();
        let mut tail = Encoder::after(Vec::new());
        tail.strings(
            (theirs.map(|(key, value)| (key.as_str(), value.as_str())))
                .chain(ours)
                .chain(self.group.as_deref().map(|group| ("group", group)))
                .chain(self.generic.then_some(("generic", "true"))),
        );
        Envelope {
            head: head.finish(),
            tail: tail.finish(),
        }
    }
}
