//! Numbers as gateways write and read them.

use shiftwork_carrier::NumberType::{International, National, Unknown};
use shiftwork_carrier::{Address, LinkSettings, Protocol};

use super::*;

/// A gateway, by its protocol and how it writes numbers.
#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    Cmpp,
    Smpp,
    NationalSmpp,
    /// With `dest_ton = 1` and `source_ton = 1`.
    MismarkedSmpp,
}

use Kind::*;

impl Kind {
    pub(super) fn with<T>(self, numbering: Numbering, then: impl FnOnce(Notation) -> T) -> T {
        let protocol = match self {
            Cmpp => Protocol::Cmpp3,
            _ => Protocol::Smpp,
        };
        let mut link = LinkSettings::new(protocol, "", "", "");
        link.smpp.dest_ton = matches!(self, MismarkedSmpp).then_some(1);
        link.smpp.source_ton = link.smpp.dest_ton;
        then(Notation {
            numbering,
            link: &link,
            is_national: !matches!(self, Smpp),
        })
    }
}

#[test]
fn a_handset_is_read_from_its_plus_its_type_the_gateway_and_the_region() {
    for (region, gateway, kind, text, stored) in [
        ("US", Smpp, International, "6581234567", "6581234567"),
        ("DE", Smpp, International, "33639980123", "33639980123"),
        ("CN", Smpp, International, "13800138000", "13800138000"),
        ("US", Smpp, National, "6581234567", "16581234567"),
        ("US", Smpp, Unknown, "6581234567", "6581234567"),
        ("US", Smpp, Unknown, "2025550123", "12025550123"),
        ("US", NationalSmpp, Unknown, "6595550123", "16595550123"),
        ("CN", Smpp, Unknown, "13865550123", "13865550123"),
        ("CN", NationalSmpp, Unknown, "13865550123", "8613865550123"),
        (
            "CN",
            NationalSmpp,
            International,
            "13865550123",
            "13865550123",
        ),
        (
            "CN",
            MismarkedSmpp,
            International,
            "13865550123",
            "8613865550123",
        ),
        ("CN", Cmpp, Unknown, "13865550123", "8613865550123"),
        ("CN", Cmpp, Unknown, "8613865550123", "8613865550123"),
        ("CN", Cmpp, Unknown, "+13865550123", "13865550123"),
        ("CN", Cmpp, Unknown, "0013865550123", "13865550123"),
        ("CN", Cmpp, Unknown, "447700900123", "447700900123"),
        // The likelier reading is in no assigned range.
        ("CN", Smpp, Unknown, "13800138000", "8613800138000"),
        (
            "CN",
            NationalSmpp,
            International,
            "13800138000",
            "8613800138000",
        ),
        ("DE", NationalSmpp, Unknown, "33612345678", "33612345678"),
        // The type cannot be true.
        ("GB", Smpp, International, "07700900123", "447700900123"),
        ("GB", Smpp, International, "00447700900123", "447700900123"),
        // Mobile markers.
        ("MX", Smpp, International, "5215512345678", "525512345678"),
        ("AR", Smpp, International, "541123456789", "5491123456789"),
        ("AR", Smpp, National, "1123456789", "5491123456789"),
        ("US", Smpp, International, "551161234567", "5511961234567"),
        // No mobiles.
        ("US", Smpp, International, "4930123456", "4930123456"),
        ("US", Smpp, Unknown, "+9991234567", "+9991234567"),
        ("CN", Smpp, International, "10086", "10086"),
        ("CN", Cmpp, Unknown, "Bank", "Bank"),
        ("CN", Cmpp, Unknown, "", ""),
        ("", Smpp, International, "+8613800138000", "8613800138000"),
    ] {
        let read = gateway.with(numbering(region), |it| it.read(&Address::new(text, kind)));
        assert_eq!(
            read, stored,
            "{text} as {kind:?} from {gateway:?} in {region}"
        );
    }
}

#[test]
fn a_reply_from_a_foreign_fixed_line_is_never_shown_as_a_national_number() {
    let numbering = numbering("US");
    assert_eq!(numbering.show("4930123456".into()), "+4930123456");
    assert_eq!(
        numbering.parse("+4930123456").unwrap_err(),
        NotOfCountry(49)
    );
    assert_eq!(
        numbering.parse_any("+4930123456").unwrap().digits,
        "4930123456"
    );
}

#[test]
fn a_foreign_number_is_never_dialed_as_a_national_one() {
    for (region, stored, text, kind) in [
        ("CN", "8613800138000", "13800138000", National),
        ("CN", "13125550123", "0013125550123", Unknown),
        ("", "8613800138000", "8613800138000", Unknown),
    ] {
        let written = NationalSmpp.with(numbering(region), |it| it.recipient(stored));
        assert_eq!(written, Address::new(text, kind));
    }
}

#[test]
fn a_senders_type_agrees_with_its_digits() {
    for (region, gateway, typed, text, kind) in [
        ("GB", Smpp, "07700900001", "447700900001", International),
        ("GB", Smpp, "447700900001", "447700900001", International),
        ("GB", Smpp, "00447700900001", "447700900001", International),
        ("GB", NationalSmpp, "07700900001", "7700900001", National),
        (
            "GB",
            NationalSmpp,
            "447700900001",
            "447700900001",
            International,
        ),
        ("DE", Smpp, "030123456", "4930123456", International),
        ("US", Smpp, "2025550123", "12025550123", International),
        ("US", Smpp, "6581234567", "6581234567", International),
        ("US", Smpp, "8005550123", "8005550123", National),
        ("SG", Smpp, "81234567", "6581234567", International),
        // Service numbers, as long as a fixed line and as a mobile.
        ("CN", Smpp, "1069000123", "1069000123", National),
        ("CN", Smpp, "10690001234", "10690001234", National),
        // The link knows these by their form, or has no use for a type.
        ("CN", Smpp, "10690001", "10690001", Unknown),
        ("GB", Smpp, "Shop", "Shop", Unknown),
        ("GB", Smpp, "+447700900001", "+447700900001", Unknown),
        ("GB", Smpp, "", "", Unknown),
        ("GB", MismarkedSmpp, "07700900001", "07700900001", Unknown),
        ("CN", Cmpp, "13800138000", "13800138000", Unknown),
    ] {
        let written = gateway.with(numbering(region), |it| it.sender(Some(typed)));
        assert_eq!(written, Address::new(text, kind), "{typed} in {region}");
    }
}
