//! Numbers as typed. `gateways` has those on the wire, and `every_region` what holds everywhere.

mod every_region;
mod gateways;

use super::RecipientError::*;
use super::*;

fn numbering(region: &str) -> Numbering {
    Numbering {
        region: region.parse().ok(),
        style: Style::Digits,
    }
}

fn handset(typed: &str, region: &str) -> String {
    numbering(region).parse(typed).unwrap().handset
}

fn read(typed: &str, region: &str) -> Result<String, RecipientError> {
    Recipient::parse(typed, region.parse().ok()).map(|number| number.digits)
}

#[test]
fn decoration_does_not_change_a_number() {
    for typed in [
        "13800138000",
        " 138 0013 8000 ",
        "138-0013-8000",
        "138\u{2011}0013\u{2013}8000",
        "(138) 0013.80.00",
        "１３８　００１３－８０００",
        "\u{202A}138\u{A0}0013\u{A0}8000\u{202C}",
        "'13800138000",
        "=\"13800138000\"",
        "13800138000.0",
        "13800138000,00",
        "13,800,138,000.00",
        "13.800.138.000",
        "1.3800138000E+10",
        "138/00138000",
        "١٣٨٠٠١٣٨٠٠٠",
        "۱۳۸۰۰۱۳۸۰۰۰",
        "१३८००१३८०००",
        "๑๓๘๐๐๑๓๘๐๐๐",
        "𝟙𝟛𝟠𝟘𝟘𝟣𝟥𝟪𝟢𝟢𝟢",
    ] {
        assert_eq!(read(typed, "").as_deref(), Ok("13800138000"), "{typed}");
        assert_eq!(read(typed, "CN").as_deref(), Ok("8613800138000"), "{typed}");
    }
}

#[test]
fn without_a_region_the_digits_stay_as_typed() {
    assert_eq!(read("+86 13800138000", "").unwrap(), "8613800138000");
    assert_eq!(read("008613800138000", "").unwrap(), "008613800138000");
    assert_eq!(read("06.12.34.56.00", "").unwrap(), "0612345600");
}

#[test]
fn with_a_region_every_form_is_one_number() {
    for (region, stored, forms) in [
        (
            "CN",
            "8613800138000",
            &["+8613800138000", "008613800138000", "(+86)13800138000"][..],
        ),
        (
            "CN",
            "8613800138000",
            &["8613800138000", "013800138000", "＋86 138 0013 8000"],
        ),
        (
            "CN",
            "447700900123",
            &["+44 7700 900123", "0044 7700 900123"],
        ),
        (
            "GB",
            "447700900123",
            &["07700 900123", "7700900123", "+44 (0)7700 900123"],
        ),
        ("GB", "447700900123", &["+44 07700 900123", "447700900123"]),
        (
            "US",
            "12025550123",
            &["(202) 555-0123", "1-202-555-0123", "+1 202 555 0123"],
        ),
        (
            "US",
            "8613800138000",
            &["011 86 13800138000", "008613800138000"],
        ),
        ("AU", "447700900123", &["0011 44 7700 900123"]),
        ("IT", "393931234567", &["393 123 4567", "39 393 123 4567"]),
        ("ID", "628123456789", &["0812 345 6789", "628123456789"]),
        (
            "AR",
            "5491123456789",
            &[
                "011 15 2345 6789",
                "11 15 2345 6789",
                "+54 011 15 2345 6789",
            ],
        ),
        (
            "DE",
            "4915123456789",
            &[
                "0151/23456789",
                "+49 (0)151 / 23456789",
                "0049 151/23456789",
            ],
        ),
        (
            "BR",
            "5511961234567",
            &["0 21 11 96123 4567", "90 11 96123 4567", "(11) 96123-4567"],
        ),
        ("CO", "573211234567", &["03 321 1234567"]),
        ("CN", "8613800138000", &["17951 13800138000"]),
        ("BY", "375294911911", &["8 029 491-19-11", "8 29 491-19-11"]),
        ("LT", "37061234567", &["8 612 34567", "0 612 34567"]),
        (
            "MX",
            "525512345678",
            &["55 1234 5678", "+52 1 55 1234 5678", "5215512345678"],
        ),
    ] {
        for typed in forms {
            assert_eq!(
                read(typed, region).as_deref(),
                Ok(stored),
                "{typed} in {region}"
            );
        }
    }
}

#[test]
fn what_is_not_surely_one_number_is_refused() {
    for (typed, region, error) in [
        ("  ", "", Empty),
        ("1.38E+10", "", Rounded),
        ("1,38001e10", "CN", Rounded),
        ("1.3800138E+10", "", Rounded),
        ("8.613800138000120E+15", "", Rounded),
        ("-13800137914", "", Arithmetic),
        ("13800138000.5", "", Arithmetic),
        ("2026-12-25", "", Arithmetic),
        ("138OO138000", "", Character('O')),
        ("138****8000", "", Character('*')),
        ("13800138000/13900139000", "", Character('/')),
        ("81234567/91234567", "", Character('/')),
        ("0151 2345678/9", "DE", Character('/')),
        ("25/12/2026", "", Character('/')),
        ("1380013800²", "", Character('²')),
        ("1 202 555 0123", "MX", NotOfRegion("MX")),
        ("1380013,8000", "", Character(',')),
        ("138+00138000", "", Character('+')),
        ("13800138000 13900139000", "", Length(22)),
        ("123", "", Length(3)),
        ("1380013800", "CN", NotOfRegion("CN")),
        ("447700900123", "CN", NotOfRegion("CN")),
        ("020 1234 5678", "CN", NotOfRegion("CN")),
        ("+86 1380013800", "CN", NotOfCountry(86)),
        ("+999 12345678", "CN", NoCountry),
        ("+0086 13800138000", "CN", NoCountry),
    ] {
        assert_eq!(read(typed, region), Err(error), "{typed}");
    }
}

#[test]
fn a_number_is_shown_with_its_plus_outside_the_region() {
    for (region, typed, shown) in [
        ("US", "+6591234567", "+6591234567"),
        ("US", "(202) 555-0123", "12025550123"),
        ("CN", "+13865550123", "+13865550123"),
        ("CN", "13865550123", "8613865550123"),
        ("", "+6591234567", "6591234567"),
    ] {
        assert_eq!(numbering(region).parse(typed).unwrap().to_string(), shown);
    }
}

#[test]
fn what_is_no_number_is_shown_as_it_is() {
    let numbering = Numbering {
        style: Style::E164,
        ..numbering("CN")
    };
    for stored in [
        "10086",
        "10690001",
        "106900012345",
        "Bank",
        "银行",
        "",
        "008613800138000",
    ] {
        assert_eq!(numbering.show(stored.into()), stored);
        assert_eq!(
            numbering.show_own(stored.into()) == stored,
            !stored.starts_with("00")
        );
    }
}

#[test]
fn with_a_region_north_america_and_china_never_meet() {
    for region in ["CN", "US", "GB"] {
        let numbering = numbering(region);
        let [american, chinese] =
            ["+13865550123", "+8613865550123"].map(|it| numbering.parse(it).unwrap());
        for (one, other) in [(&american, &chinese), (&chinese, &american)] {
            assert_ne!(one.handset, other.handset);
            assert!(!numbering.spellings(&one.handset).contains(&other.digits));
            let stopped_by = numbering.opt_out_spellings(&one.handset);
            assert!(stopped_by.iter().any(|it| it == one.opt_out_entry()));
            assert!(stopped_by.iter().all(|it| it != other.opt_out_entry()));
        }
    }
}

#[test]
fn a_mobile_marker_changes_the_digits_and_not_the_handset() {
    for (with, without) in [
        ("+5491123456789", "+541123456789"),
        ("+5511961234567", "+551161234567"),
        ("+5215512345678", "+525512345678"),
    ] {
        for region in ["", "AR", "US"] {
            let key = handset(with, region);
            assert_eq!(key, handset(without, region));
            let spellings = numbering(region).spellings(&key);
            for stored in [&with[1..], &without[1..]] {
                assert!(spellings.iter().any(|it| it == stored), "{stored}");
            }
        }
    }
    assert_eq!(read("11 2345 6789", "AR").unwrap(), "541123456789");
    // A fixed line in Brazil is not the mobile that has a 9 before its digits.
    assert_ne!(
        handset("+551121234567", "BR"),
        handset("+5511921234567", "BR")
    );
}

#[test]
fn keys_that_are_stored_stay_as_they_are() {
    for (region, stored, key) in [
        ("", "008613800138000", "13800138000"),
        ("", "00447700900123", "447700900123"),
        ("CN", "8613800138000", "13800138000"),
        ("CN", "447700900123", "447700900123"),
        ("US", "12025550123", "12025550123"),
    ] {
        assert_eq!(numbering(region).handset(stored), key);
    }
}

#[test]
fn an_opt_out_holds_when_a_region_is_set_later() {
    for (region, typed) in [
        ("CN", "13865550123"),
        ("CN", "0086 138 0013 8000"),
        ("GB", "07700 900123"),
        ("US", "202 555 0123"),
        ("US", "+65 8123 4567"),
    ] {
        let listed = numbering("").parse(typed).unwrap();
        let stopped_by = numbering(region).opt_out_spellings(&handset(typed, region));
        assert!(
            stopped_by.iter().any(|it| it == listed.opt_out_entry()),
            "{typed}"
        );
    }
}

#[test]
fn a_prefix_without_its_country_code_is_recognised() {
    for (region, prefix, lacks) in [
        ("CN", "138", true),
        ("CN", "13", true),
        ("CN", "0086", true),
        ("GB", "07", true),
        ("GB", "74", true),
        ("US", "202", true),
        ("CN", "86138", false),
        ("CN", "1", false),
        ("CN", "8", false),
        ("CN", "447", false),
        ("CN", "", false),
        ("US", "44", false),
    ] {
        let found = region.parse::<Region>().unwrap().lacks_country_code(prefix);
        assert_eq!(found, lacks, "{prefix} in {region}");
    }
}
