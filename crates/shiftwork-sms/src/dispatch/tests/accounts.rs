//! What an account's table changes about sending and replies.

use super::*;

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

on_both_stores!(an_account_has_its_own_signature_extension_and_gateways);
