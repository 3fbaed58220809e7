use super::*;

const GATEWAY: &str = r#"[[gateway]]
name = "main"
protocol = "cmpp3"
address = "127.0.0.1:7890"
account = "900001"
password = "888888"
"#;

fn parse(text: &str) -> Result<Settings, SettingsError> {
    Settings::parse(text, Path::new("etc/sms.toml"))
}

#[test]
fn an_empty_file_gives_the_defaults() {
    let settings = parse("\u{FEFF}").unwrap();
    assert!(matches!(&settings.database, Database::Sqlite(path) if path == "etc/shiftwork.db"));
    assert_eq!(settings.listen, "127.0.0.1:8080");
    assert_eq!(
        settings.priority(Priority::Urgent).expiry,
        Duration::from_mins(10)
    );
    assert_eq!(
        settings.priority(Priority::Bulk).expiry,
        Duration::from_hours(72)
    );
    assert_eq!(
        settings.priority(Priority::Bulk).unknown,
        UnknownPolicy::Resend
    );
}

#[test]
fn a_priority_falls_back_to_the_retry_policy() {
    let text = "[retry]\nunknown = 'hold'\n[priority.urgent]\nunknown = 'resend'";
    let settings = parse(text).unwrap();
    let policies = Priority::ALL.map(|priority| settings.priority(priority).unknown);
    assert_eq!(
        policies,
        [
            UnknownPolicy::Resend,
            UnknownPolicy::Hold,
            UnknownPolicy::Hold
        ]
    );
}

#[test]
fn signature_and_footer_are_added_once() {
    let settings = parse("signature = '【Shop】'\n[priority.bulk]\nfooter = 'Reply STOP'").unwrap();
    let composed = settings.compose("Sale", Priority::Bulk, None);
    assert_eq!(composed, "【Shop】Sale\nReply STOP");
    assert_eq!(settings.compose(&composed, Priority::Bulk, None), composed);
    assert_eq!(
        settings.compose("1234", Priority::Urgent, None),
        "【Shop】1234"
    );
}

#[test]
fn a_bad_setting_is_reported_with_its_line_and_cause() {
    let gateway = |more: &str| format!("{GATEWAY}{more}");
    for (text, line, cause) in [
        ("\nlisten = ".into(), 2, "string"),
        ("\n\nlisen = 'x'".into(), 3, "unknown field `lisen`"),
        ("listen = '8080'".into(), 1, "a host and a port"),
        (
            "\nretention = '180'".into(),
            2,
            "retention: \"180\" is not a duration",
        ),
        ("\ntimezone = 'Mars/Base'".into(), 2, "not a zone"),
        ("region = 'China'".into(), 1, "two letters"),
        ("database = 'mysql://db'".into(), 1, "postgres://"),
        ("[retry]\nlease = '0s'".into(), 2, "above zero"),
        ("[priority.bulk]\nhours = '8-21'".into(), 2, "08:00-21:00"),
        ("\n[priority.low]".into(), 2, "urgent"),
        (
            "[webhook]\nurl = 'ftp://x'\nsecret = 'whsec_AAAA'".into(),
            2,
            "http://",
        ),
        (
            "[webhook]\nurl = 'http://x'\nsecret = 'whsec_...'".into(),
            3,
            "base64",
        ),
        (
            "\n[[api_key]]\nname = 'shop'".into(),
            2,
            "give `key` or `key_env`",
        ),
        (
            GATEWAY.replace("\"888888\"", "888888"),
            6,
            "password: this must be text in quotes",
        ),
        (gateway("window = 0"), 7, "window: 0 is not between 1 and"),
        (gateway("rate = 0"), 7, "above zero"),
        (gateway("prefixes = ['8x']"), 7, "not digits"),
        (gateway("password_env = 'X'"), 7, "not both"),
        (gateway("smpp.tsl = true"), 7, "unknown field `tsl`"),
        (gateway(GATEWAY), 8, "another gateway has this name"),
        (GATEWAY.replace("900001", "9000012"), 5, "account"),
        (GATEWAY.replace("cmpp3", "sgip"), 3, "cmpp2"),
    ] {
        let message = parse(&text).unwrap_err().to_string();
        assert!(
            message.starts_with(&format!("etc/sms.toml, line {line}: ")),
            "{message}"
        );
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn a_url_in_the_wrong_place_is_not_quoted() {
    let error = parse("intake = 'mysql://sms:hunter2@db/shop'").unwrap_err();
    assert_eq!(
        error.to_string(),
        "etc/sms.toml, line 1: intake: expected a sequence, and not a URL"
    );
}

#[test]
fn a_secret_from_the_environment_is_needed_only_where_it_is_used() {
    let text = GATEWAY.replace("password = \"888888\"", "password_env = 'SHIFTWORK_UNSET'");
    assert!(
        parse(&text)
            .unwrap_err()
            .to_string()
            .contains("SHIFTWORK_UNSET is not set")
    );
    assert!(Settings::read(&text, Path::new("sms.toml"), Secrets::Unused).is_ok());
}

#[test]
fn debug_output_holds_no_secret() {
    let text = format!(
        "database = 'postgres://sms:hunter2@db'\n{GATEWAY}[[api_key]]\nname = 'a'\nkey = 'sesame'"
    );
    let shown = format!("{:?}", parse(&text).unwrap());
    assert!(
        !["hunter2", "888888", "sesame"]
            .iter()
            .any(|secret| shown.contains(secret))
    );
}

#[test]
fn a_fault_in_an_account_names_its_line_and_cause() {
    let key = |key| format!("[[api_key]]\nname = 'a'\nkey = '{key}'\n");
    let two_keys = key(1) + &key(2);
    for (tables, line, cause) in [
        (
            "[account.a]\nextension = '1'\n[account.b]\nextension = '12'",
            4,
            "may begin another",
        ),
        (
            "[account.a]\nextension = '12'\n[account.b]\nextension = '1'",
            4,
            "may begin another",
        ),
        ("[account.a]\nextension = 'x'", 2, "is digits"),
        (
            "[account.a]\nextension = '12345678901234'",
            2,
            "on gateway \"main\"",
        ),
        (
            "[account.a]\nsenders = ['1069000127']\n[account.b]\nextension = '2'",
            2,
            "account \"b\"",
        ),
        ("[account.a]\ngateways = ['mian']", 2, "no gateway \"mian\""),
        ("[account.a]\nrate = 0.5", 2, "at least 1"),
        ("[account.a]\npriorities = []", 2, "at least one"),
        ("[account.a]\ndaily_parts = -1", 2, "daily_parts"),
        ("[account.'a/b']", 1, "a name is"),
        (&(key(1) + "scopes = ['campaigns']"), 4, "add [account."),
        (&two_keys, 5, "another API key has this name"),
    ] {
        let text = format!("{tables}\n{GATEWAY}sender = '10690001'");
        let error = parse(&text).unwrap_err().to_string();
        assert!(
            error.contains(&format!("line {line}:")) && error.contains(cause),
            "{error}"
        );
    }
    assert_eq!(
        parse(&(two_keys + "[account.a]")).unwrap().api_keys.len(),
        2
    );
}

#[test]
fn a_sender_with_an_extension_is_not_taken_for_a_handset() {
    let settings = parse(&format!(
        "{GATEWAY}sender = '138'\n[account.a]\nextension = '00'"
    ))
    .unwrap();
    let is_ours = |written| settings.is_usual_sender(&settings.gateways[0], written);
    assert_eq!(
        ["138", "13800", "13800138000"].map(is_ours),
        [true, true, false]
    );
}
