//! `history` and `usage`.

use super::*;

#[test]
fn exported_csv_has_the_fields_of_the_api_and_no_formula() {
    let (site, _gateway) = site_with_gateway(&[], "", "");
    site.write(
        "a.csv",
        "to,text\n13800138000,=1+1\n13800138001,\"@x,\"\"y\"\"\"\n13800138002,1-1",
    );
    site.run(&["send", "--file", "a.csv", "--campaign=-a"])
        .success();

    let csv = site.run(&["history", "--format", "csv"]).success().stdout;
    let lines: Vec<&str> = csv.lines().collect();
    let mut header: Vec<&str> = lines[0].split(',').collect();
    header.sort_unstable();
    let messages = history(&site, &[]);
    assert!(messages[0].as_object().unwrap().keys().eq(header), "{csv}");
    for (line, text) in lines[1..]
        .iter()
        .zip([",'=1+1,", ",\"'@x,\"\"y\"\"\",", ",1-1,"])
    {
        assert!(line.contains(text) && line.contains(",'-a,"), "{line}");
    }
    assert_eq!(messages[0]["text"], "=1+1");
    let newest = site
        .run(&["history", "--limit", "1", "--json"])
        .success()
        .json();
    assert_eq!(newest["items"], Value::from(&messages[2..]));
}

/// Sends through a faulty gateway. Gives the parts accepted, unknown, and counted by the gateway.
fn bill(faults: &[&str]) -> [u64; 3] {
    let (site, gateway) = site_with_gateway(faults, QUICK_RETRIES, "reconnect = '10ms'");
    site.write("a.csv", mixed_csv(0..300));
    let sent = site.run(&["send", "--file", "a.csv"]);
    assert!(
        sent.code < 2 && history(&site, &[]).iter().any(|m| m["attempts"] != 1),
        "{sent:?}"
    );

    let usage = site.run(&["usage", "--json"]).success().json();
    assert_eq!(
        [
            &usage["items"][0]["gateway"],
            &usage["items"][0]["campaign"]
        ],
        ["main", "a"]
    );
    let [accepted, unknown] = ["accepted", "unknown"].map(|name| usage[name].as_u64().unwrap());
    [accepted, unknown, gateway.accepted().len() as u64]
}

#[test]
fn usage_equals_the_gateways_count_when_every_answer_arrives() {
    let [accepted, unknown, counted] =
        bill(&["--throttle", "0.01", "--error", "0.1", "--refuse", "0.05"]);
    assert_eq!((accepted, unknown), (counted, 0));
}

#[test]
fn usage_shows_apart_the_parts_that_a_cut_link_leaves_in_doubt() {
    let [accepted, unknown, counted] = bill(&[
        "--disconnect",
        "0.02",
        "--error",
        "0.05",
        "--lost-reports",
        "0.5",
    ]);
    assert!(unknown > 0 && (accepted..=accepted + unknown).contains(&counted));
}
