use std::time::Duration;

use shiftwork_carrier::Protocol::{self, Cmpp2, Cmpp3, Smpp};
use shiftwork_carrier::{Alphabet, LinkSettings};

fn bad_key(protocol: Protocol, change: fn(&mut LinkSettings)) -> Option<&'static str> {
    let mut link = LinkSettings::new(protocol, "[::1]:7890", "900001", "888888");
    change(&mut link);
    link.check().err().map(|error| error.key)
}

#[test]
fn a_setting_that_cannot_work_is_named() {
    assert_eq!(
        bad_key(Cmpp3, |link| link.address = "example.com".into()),
        Some("address")
    );
    assert_eq!(
        bad_key(Smpp, |link| link.address = "smpp://example.com:2775".into()),
        Some("address")
    );
    assert_eq!(
        bad_key(Cmpp3, |link| link.account = "9000001".into()),
        Some("account")
    );
    assert_eq!(
        bad_key(Smpp, |link| link.password = "secret\n".into()),
        Some("password")
    );
    assert_eq!(
        bad_key(Smpp, |link| link.sender = "A long shop name".into()),
        Some("sender")
    );
    assert_eq!(bad_key(Smpp, |link| link.window = 0), Some("window"));
    assert_eq!(
        bad_key(Smpp, |link| link.heartbeat = Duration::ZERO),
        Some("heartbeat")
    );
    assert_eq!(
        bad_key(Smpp, |link| link.reserved_last = usize::MAX),
        Some("reserved_last")
    );
    assert_eq!(bad_key(Smpp, |link| link.cmpp.level = 1), Some("cmpp"));
    assert_eq!(
        bad_key(Smpp, |link| link.smpp.ca_file = Some("ca.pem".into())),
        Some("smpp.ca_file")
    );
    assert_eq!(bad_key(Cmpp3, |link| link.smpp.tls = true), Some("smpp"));
    assert_eq!(
        bad_key(Cmpp3, |link| link.alphabet = Some(Alphabet::Gsm)),
        Some("alphabet")
    );
    assert_eq!(
        bad_key(Cmpp3, |link| link.cmpp.fee_type = "1".into()),
        Some("cmpp.fee_type")
    );
    assert_eq!(
        bad_key(Cmpp3, |link| link.cmpp.version = Some(0x21)),
        Some("cmpp.version")
    );
    assert_eq!(bad_key(Cmpp2, |link| link.cmpp.version = Some(0x21)), None);
}

#[test]
fn the_password_is_never_shown() {
    let link = LinkSettings::new(Smpp, "127.0.0.1:1", "shop", "hunter2é");
    assert!(!format!("{link:?} {}", link.check().unwrap_err()).contains("hunter2"));
}
