use axum::Router;
use axum::routing::get as route;
use shiftwork_console::seam::{ConsoleRoutes, Keys, Pages, Server, ServerOptions};

use crate::support::{ANY_PORT, get, request};

/// A server with a route of its own, and a console that has a page more.
fn mounted(keys: Option<Keys>) -> Server {
    let options = ServerOptions {
        has_keys: keys.is_some(),
        ..ServerOptions::default()
    };
    let console = ConsoleRoutes {
        pages: Pages {
            assets: &[("more.js", "export const pages = [];")],
            routes: Router::new().route("/console/more", route(async || "more")),
        },
        ..ConsoleRoutes::default()
    };
    let routes = Router::new().route("/open", route(async || "open"));
    Server::start(
        ANY_PORT,
        routes.merge(console.start().unwrap().router(keys, Router::new())),
        options,
    )
    .unwrap()
}

fn keys(console: &[&str]) -> Option<Keys> {
    let console = console.iter().map(|&key| key.to_owned()).collect();
    Some(Keys {
        console,
        metrics: vec!["scraper".to_owned()],
        others: vec!["sender".to_owned()],
    })
}

#[test]
fn added_routes_and_pages_are_served_to_this_machine_only() {
    let console = mounted(None);
    assert_eq!(get(&console, "/console/about").json()["pages"], "more.js");
    for path in ["/open", "/console/more", "/console/more.js"] {
        assert_eq!(get(&console, path).status, 200);
        assert_eq!(
            request(&console, "GET", path, &[("Host", "shop.example")], "").status,
            403
        );
    }
}

#[test]
fn a_metrics_key_opens_only_the_metrics() {
    let console = mounted(keys(&["admin"]));
    let statuses = |key| {
        ["/open", "/metrics", "/console/more"]
            .map(|path| request(&console, "GET", path, &[("Authorization", key)], "").status)
    };
    assert_eq!(statuses("Bearer other"), [200, 401, 401]);
    assert_eq!(statuses("Bearer scraper"), [200, 200, 403]);
    assert_eq!(statuses("Bearer sender"), [200, 401, 403]);
    assert_eq!(statuses("Bearer admin"), [200, 200, 200]);
}

#[test]
fn with_no_console_key_the_pages_stay_shut() {
    let answer = get(&mounted(keys(&[])), "/console/update");
    assert_eq!(answer.status, 403);
    assert!(answer.text.contains("admin"));
}

#[test]
fn a_wrong_route_or_method_is_a_problem() {
    let console = mounted(None);
    for (method, path, status) in [("GET", "/nowhere", 404), ("POST", "/open", 405)] {
        let answer = request(&console, method, path, &[], "");
        assert_eq!(answer.headers["content-type"], "application/problem+json");
        assert_eq!(answer.json()["status"], status);
    }
}
