//! What an account's table changes about sending and replies.

use super::*;

on_both_stores!(
    an_account_has_its_own_signature_extension_and_gateways,
    an_extension_follows_the_sender_of_whichever_gateway_is_used,
    a_backlog_in_many_campaigns_leaves_another_account_its_share,
    a_rate_holds_over_gateways_and_nodes_and_holds_up_nobody_else,
    a_quota_is_exact_across_nodes,
    retries_and_requests_on_several_nodes_share_a_quota_exactly,
    a_file_that_loses_its_quota_meanwhile_stores_nothing,
    an_account_that_leaves_the_settings_still_has_its_messages_sent,
);

const ACCOUNTS: &str = "
[account.fresh]
signature = '【生鲜】'
extension = '02'
gateways = ['own']
[account.shop]
senders = ['10658888']
";

fn of(account: &str, draft: Draft) -> Draft {
    Draft {
        owner: Some(account.into()),
        ..draft
    }
}

fn an_account_has_its_own_signature_extension_and_gateways(database: &str) {
    let (own, other) = (cmpp(), cmpp());
    let gateways = gateway("own", &own, "") + &gateway("other", &other, "prefixes = ['138']");
    let process = Process::serve(
        database,
        &format!("signature = '【总部】'\n{gateways}{ACCOUNTS}"),
    );
    process.send(of("fresh", draft(TO, "a")));
    process.send(of("shop", draft(TO, "b")));
    process.wait_for_count(2, Status::Delivered);
    let seen =
        |it: &Simulator| Vec::from_iter(it.accepted().into_iter().map(|it| it.from + &it.text));
    assert_eq!(seen(&own), ["1069000102【生鲜】a"]);
    assert_eq!(seen(&other), ["10690001【总部】b"]);
}

fn an_extension_follows_the_sender_of_whichever_gateway_is_used(database: &str) {
    let (one, two) = (cmpp(), smpp());
    let settings = gateway("one", &one, "prefixes = ['138']")
        + &gateway("two", &two, "").replace("10690001", "95500")
        + "[account.a]\nextension = '02'";
    let process = Process::serve(database, &settings);
    process.send_all(all_of("a", vec![draft(TO, "a"), draft("13900139000", "b")]));
    process.wait_for_count(2, Status::Delivered);
    let senders = [&one, &two].map(|it| it.accepted().remove(0).from);
    assert_eq!(senders, ["1069000102", "9550002"]);
}

/// In a zone where it is about noon, so that the month does not end during a test.
fn with_quota(main: &Simulator, parts: u32) -> String {
    let hours_west = Timestamp::now().as_second() / 3600 % 24 - 12;
    format!(
        "timezone = 'Etc/GMT{hours_west:+}'\n{}[account.a]\nmonthly_parts = {parts}",
        gateway("main", main, "")
    )
}

fn a_quota_is_exact_across_nodes(database: &str) {
    let main = cmpp();
    let nodes = [(); 3].map(|()| Process::open(database, &with_quota(&main, 50)));
    let ask = |node: &Process| {
        let requests = drafts(20, Priority::Normal, None).into_iter();
        let requests = requests.map(|it| vec![node.check(of("a", it))]);
        let answers = requests.map(|it| node.service.intake().submit(it).join().unwrap());
        answers.filter(Result::is_ok).count()
    };
    let admitted: usize = std::thread::scope(|scope| {
        let threads = nodes.iter().chain(&nodes);
        let threads = Vec::from_iter(threads.map(|node| scope.spawn(|| ask(node))));
        threads.into_iter().map(|it| it.join().unwrap()).sum()
    });
    assert_eq!((admitted, nodes[0].count("sms_message")), (50, 50));
}

fn retries_and_requests_on_several_nodes_share_a_quota_exactly(database: &str) {
    let main = cmpp();
    let nodes = [(); 3].map(|()| Process::open(database, &with_quota(&main, 30)));
    let canceled = [(); 30].map(|()| nodes[0].send(of("a", draft(TO, "old"))));
    for id in canceled {
        nodes[0].service.cancel(id).unwrap();
    }
    std::thread::scope(|scope| {
        for (node, ids) in nodes.iter().zip(canceled.chunks(10)) {
            scope.spawn(move || {
                ids.iter()
                    .for_each(|&id| drop(node.service.retry(id).unwrap()))
            });
            scope.spawn(move || {
                for new in drafts(10, Priority::Normal, None) {
                    let request = vec![node.check(of("a", new))];
                    drop(node.service.intake().submit(request).join().unwrap());
                }
            });
        }
    });
    assert_eq!(nodes[0].count("sms_message WHERE status = 'queued'"), 30);
}

fn a_file_that_loses_its_quota_meanwhile_stores_nothing(database: &str) {
    let process = Process::open(database, &with_quota(&cmpp(), 3));
    let campaign = crate::message::CampaignId::new(Some("a"), "file");
    let mut import = process.service.intake().begin_import(&campaign).unwrap();
    let rows = drafts(3, Priority::Bulk, Some("file")).into_iter();
    import
        .add(rows.map(|it| (process.check(of("a", it)), 0)).collect())
        .unwrap();
    process.send(of("a", draft(TO, "first")));
    let error = format!("{:#}", import.commit().unwrap_err());
    assert!(error.contains("has 2 left"), "{error}");
    assert_eq!(process.count("sms_message"), 1);
}

fn an_account_that_leaves_the_settings_still_has_its_messages_sent(database: &str) {
    let main = cmpp();
    let id = Process::open(database, &with_quota(&main, 3)).send(of("a", draft(TO, "left")));
    let process = Process::serve(database, &gateway("main", &main, ""));
    process.wait_for(id, Status::Delivered);
    assert_eq!(process.field::<String>(id, "account"), "a");
}

fn all_of(account: &str, drafts: Vec<Draft>) -> Vec<Draft> {
    drafts.into_iter().map(|it| of(account, it)).collect()
}

fn a_backlog_in_many_campaigns_leaves_another_account_its_share(database: &str) {
    let main = cmpp();
    let settings = gateway("main", &main, "window = 4\n[account.big]\n[account.small]");
    let mut process = Process::open(database, &settings);
    for campaign in 0..30 {
        let name = format!("big {campaign}");
        process.send_all(all_of("big", drafts(10, Priority::Bulk, Some(&name))));
    }
    process.send_all(all_of("small", drafts(40, Priority::Bulk, Some("small"))));
    process.dispatch(Scope::Everything);
    let sent = "sms_history WHERE account = 'small'";
    eventually("the small one", || process.count(sent) == 40);
    let accepted = main.accepted();
    let last = accepted.iter().rposition(|it| it.text.starts_with("small"));
    // It gets every other slot, and by chance at worst: this fails once in a billion runs.
    assert!(last < Some(155), "{last:?}");
}

fn a_rate_holds_over_gateways_and_nodes_and_holds_up_nobody_else(database: &str) {
    let (one, two) = (cmpp(), smpp());
    let settings = gateway("one", &one, "rate = 500")
        + &gateway(
            "two",
            &two,
            "[account.slow]\nrate = 20\n[account.slower]\nrate = 1",
        );
    let nodes = [(); 2].map(|()| Process::serve(database, &settings));
    let started = Instant::now();
    nodes[0].send_all(all_of("slower", drafts(500, Priority::Urgent, None)));
    let mut slow = drafts(35, Priority::Normal, Some("slow"));
    (slow[..5].iter_mut()).for_each(|it| it.text = "长".repeat(100));
    nodes[0].send_all(all_of("slow", slow));
    nodes[1].send_all(drafts(50, Priority::Bulk, None));
    let ended = |whose| nodes[0].count(&format!("sms_history WHERE account {whose}"));
    eventually("all but the backlog", || {
        (ended("= 'slow'"), ended("IS NULL")) == (35, 50) && ended("= 'slower'") > 0
    });
    // These bounds hold however slow the machine is. The slow account has sent 40 parts.
    assert!(ended("= 'slower'") as u64 <= started.elapsed().as_secs() + 1);
    assert!(started.elapsed() > Duration::from_millis(1900));
}
