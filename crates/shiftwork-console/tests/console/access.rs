use shiftwork_console::{Console, StartError};

use crate::support::{ANY_PORT, get, request};

const DATA: [&str; 4] = [
    "/metrics",
    "/metrics.json",
    "/console/about",
    "/console/update",
];

#[test]
fn an_address_beyond_loopback_needs_a_key() {
    let error = Console::start("0.0.0.0:0").unwrap_err();
    assert!(matches!(error, StartError::NeedsKey(_)), "{error}");
}

#[test]
fn a_key_that_no_client_could_send_is_refused() {
    for key in ["", " \n", "密码", "two\nlines"] {
        let error = Console::builder().key(key).start(ANY_PORT).unwrap_err();
        assert!(matches!(error, StartError::BadKey), "{key:?}: {error}");
    }
}

#[test]
fn a_taken_port_is_named_and_is_free_again_after_a_drop() {
    let first = Console::start(ANY_PORT).unwrap();
    let address = first.address();
    let error = Console::start(address).unwrap_err().to_string();
    assert!(error.contains(&address.to_string()), "{error}");

    assert_eq!(get(&first, "/").status, 200);
    drop(first);
    assert_eq!(get(&Console::start(address).unwrap(), "/").status, 200);
}

#[test]
fn it_starts_and_stops_inside_an_async_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap();
    runtime
        .block_on(async { assert_eq!(get(&Console::start(ANY_PORT).unwrap(), "/").status, 200) });
}

#[test]
fn without_a_key_only_loopback_names_are_served() {
    let console = Console::start(ANY_PORT).unwrap();
    let status = |host| request(&console, "GET", "/metrics.json", &[("Host", host)], "").status;
    for host in [
        "localhost",
        "LocalHost:9000",
        "127.0.0.1:7070",
        "[::1]:7070",
    ] {
        assert_eq!(status(host), 200, "{host}");
    }
    for host in [
        "shop.example",
        "localhost.shop.example",
        "127.0.0.1.shop.example:7070",
    ] {
        assert_eq!(status(host), 403, "{host}");
    }
}

#[test]
fn without_a_key_other_sites_are_refused() {
    let console = Console::start(ANY_PORT).unwrap();
    let status =
        |origin| request(&console, "GET", "/metrics.json", &[("Origin", origin)], "").status;
    let own = console.url();
    assert_eq!(status(&own), 200);
    for origin in ["http://shop.example", "null", "http://127.0.0.1:1"] {
        assert_eq!(status(origin), 403, "{origin}");
    }
}

#[test]
fn with_a_key_every_figure_needs_it() {
    let console = Console::builder()
        .key("old")
        .key("new\n")
        .start(ANY_PORT)
        .unwrap();
    for path in DATA {
        let status = |key| request(&console, "GET", path, &[("Authorization", key)], "").status;
        let refused = get(&console, path);
        assert_eq!(refused.status, 401, "{path}");
        assert_eq!(refused.headers["www-authenticate"], "Bearer");
        assert_eq!(
            ["Bearer ne", "Basic new", "Bearer old", "bearer new"].map(status),
            [401, 401, 200, 200]
        );
    }
    assert_eq!(
        request(&console, "POST", "/console/tune", &[], "").status,
        401
    );
    // The page itself must load, to ask for the key.
    assert_eq!(
        request(&console, "GET", "/", &[("Host", "shop.example")], "").status,
        200
    );
}

#[test]
fn the_page_cannot_be_framed_or_run_other_scripts() {
    let page = get(&Console::start(ANY_PORT).unwrap(), "/");
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("frame-ancestors 'none'") && policy.contains("script-src 'self';"));
}
