//! Bad files, and the dry run. The forms of file have their tests beside the readers.

use serde_json::json;

use super::*;

const FAULTY: &str = "to,text\n13800138000,Hi\n1.38E+10,Hi\n13800138002,\n138 0013 8000,Again\n";

#[test]
fn one_bad_row_stops_the_whole_file_unless_it_is_skipped() {
    let (site, gateway) = site_with_gateway(&[], "", "");
    site.write("list.csv", FAULTY);
    site.run(&["send", "--file", "list.csv"]).refused(&[
        "line 3: to: a spreadsheet has rounded",
        "line 4: text: the value is missing",
        "line 5: 13800138000 is repeated from line 2",
        "--skip-invalid",
    ]);
    site.run(&[
        "send",
        "--file",
        "list.csv",
        "--skip-invalid",
        "--expires-at",
        "2001-01-01",
    ])
    .refused(&["error: list.csv: expires_at"]);
    assert!(!site.path("shiftwork.db").exists());

    let result = site
        .run(&["send", "--file", "list.csv", "--skip-invalid", "--json"])
        .success()
        .json();
    assert_eq!(
        [&result["stored"], &result["invalid"], &result["repeated"]],
        [2, 2, 1]
    );
    assert_eq!(gateway.accepted().len(), 2);
}

#[test]
fn a_gbk_file_fills_a_template_once_its_encoding_is_named() {
    let (site, gateway) = site_with_gateway(&[], "", "");
    site.write(
        "名单.csv",
        encoding_rs::GBK
            .encode("会员名单\r\n姓名,手机号\r\n张三,13800138000\r\n")
            .0,
    );
    let send = ["send", "--file", "名单.csv", "--text", "{姓名}，您好"];
    site.run(&[&send[..], &["--skip-invalid"]].concat())
        .refused(&["名单.csv: line 1", "--encoding"]);
    site.run(&[&send[..], &["--encoding", "gbk"]].concat())
        .success();
    assert_eq!(received(&gateway)["13800138000"].text(), "张三，您好");
    let message = &history(&site, &[])[0];
    assert_eq!(
        [&message["campaign"], &message["priority"]],
        ["名单", "bulk"]
    );
}

#[test]
fn the_dry_run_shows_what_then_goes_out() {
    let top = "signature = '[Shop] '\npriority.bulk.footer = 'Reply STOP'";
    let (site, gateway) = site_with_gateway(&[], top, "");
    let long = format!("It’s {}", "a".repeat(60));
    site.write(
        "list.csv",
        format!("to,text\n13800138000,Hi\n13800138001,{long}\n13800138002,No\n13800138000,Ho\n"),
    );
    site.run(&["optout", "add", "13800138002"]).success();

    let dry_run = ["send", "--file", "list.csv", "--dry-run"];
    let preview = site
        .run(&[&dry_run[..], &["--json"]].concat())
        .success()
        .json();
    let column = |name: &str| -> Value {
        preview["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| item[name].clone())
            .collect()
    };
    assert_eq!(column("text")[0], "[Shop] Hi\nReply STOP");
    assert_eq!(column("parts"), json!([1, 2, 1, 1]));
    assert_eq!(column("forced_by"), json!([null, "’", null, null]));
    assert_eq!(column("opted_out"), json!([false, false, true, false]));
    assert_eq!(column("repeated"), json!([false, false, false, true]));
    let table = site.run(&dry_run).success().stdout;
    assert!(
        table.contains("3 messages would go out, in 4 parts") && table.contains("U+2019"),
        "{table}"
    );
    assert_eq!(
        (
            status(&site, &[])["total"].clone(),
            gateway.accepted().len()
        ),
        (0.into(), 0)
    );

    let chinese = [
        "send",
        "--to",
        "13800138000",
        "--text",
        "您的订单已发货，请您耐心等候，注意查收",
        "--dry-run",
    ];
    let table = site.run(&chinese).success().stdout;
    assert!(
        table.contains("1 in UCS-2\n") && !table.contains("U+"),
        "{table}"
    );

    site.run(&dry_run[..3]).exits(1);
    assert_eq!(preview["parts"], gateway.accepted().len());
    assert_eq!(column("text")[1], received(&gateway)["13800138001"].text());
}

#[test]
fn a_dry_run_needs_no_settings_and_prints_no_control_character() {
    let site = Site::new();
    site.write("list.txt", "13800138000\n");
    let outcome = site.run(&[
        "send",
        "--file",
        "list.txt",
        "--text",
        "\x1b[2JHi",
        "--dry-run",
    ]);
    assert!(outcome.success().stdout.contains(r"\u{1b}[2JHi"));
    assert!(!site.path("shiftwork.db").exists());
    site.write("list.csv", FAULTY);
    site.run(&["send", "--file", "list.csv", "--dry-run"])
        .refused(&["line 3"]);
}

#[test]
fn a_large_file_goes_by_number_and_keeps_each_numbers_own_order() {
    const ROWS: usize = 50_002;
    let site = Site::new();
    let row = |row: usize| format!("{},{row}\n", number((ROWS - 1 - row) / 2));
    site.write(
        "list.csv",
        format!("to,text\n{}", (0..ROWS).map(row).collect::<String>()),
    );
    let preview = site
        .run(&["send", "--file", "list.csv", "--dry-run", "--json"])
        .success()
        .json();
    assert_eq!(preview["messages"], ROWS);
    for (n, pair) in preview["items"].as_array().unwrap().chunks(2).enumerate() {
        let first = ROWS - 2 - 2 * n;
        for (item, row) in pair.iter().zip(first..) {
            assert_eq!(
                (string(&item["to"]), string(&item["text"])),
                (number(n), row.to_string())
            );
        }
    }
}
