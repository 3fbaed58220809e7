//! `region`, `numbers` and `prefixes` on the command line.

use super::*;

#[test]
fn init_with_a_region_writes_both_settings() {
    let site = Site::new();
    site.run(&["init", "--region", "China"])
        .refused(&["two letters"]);
    site.run(&["init", "--region", "gb"]).success();
    let send = ["send", "--to", "07700 900123", "--text", "Hi", "--json"];
    let run = |flag| site.run(&[&send[..], &[flag]].concat()).success().json();
    assert_eq!(run("--dry-run")["items"][0]["to"], "+447700900123");
    assert_eq!(run("--simulate")["to"], "+447700900123");
}

#[test]
fn e164_needs_a_region() {
    let site = Site::new();
    site.write("shiftwork.toml", "numbers = 'e164'");
    site.run(&["check"]).refused(&["line 1", "`region`"]);
}

#[test]
fn check_says_what_is_lost_without_a_region() {
    let (site, _gateway) = site_with_gateway(&[], "", "");
    let said = site.run(&["check"]).success().stdout;
    assert!(
        said.contains("warning region:") && said.contains("STOP"),
        "{said}"
    );
}

#[test]
fn check_says_that_prefixes_need_the_country_code() {
    let (site, gateway) = site_with_gateway(&[], "region = 'CN'", "prefixes = ['138']");
    site.run(&["check"])
        .refused(&["country code", "\"+86138\""]);

    let check = |prefixes: &str| {
        site.configure("region = 'CN'", &[gateway.section("main", prefixes)]);
        site.run(&["check"]).success().stdout
    };
    assert!(check("prefixes = ['86139', '138']").contains("warning prefixes of main"));
    assert!(!check("prefixes = ['86138', '+138', '44']").contains("warning"));
}

#[test]
fn a_national_gateway_gets_national_numbers_and_its_reports_match() {
    let site = Site::new();
    let gateway = site.simulate("smpp", &[]);
    site.configure(
        "region = 'CN'",
        &[gateway.section("main", "national_numbers = true")],
    );
    let _server = site.serve(&[]);
    for to in ["13865550123", "+13865550123"] {
        site.run(&["send", "--to", to, "--text", "Hi"]).success();
    }
    crate::support::eventually("both reports", || {
        let counts = site.run(&["status", "--json"]).success().json();
        (counts["counts"]["delivered"] == 2).then_some(())
    });
    let accepted = gateway.accepted();
    assert_eq!(
        [&accepted[0]["to"], &accepted[1]["to"]],
        ["13865550123", "0013865550123"]
    );
}
