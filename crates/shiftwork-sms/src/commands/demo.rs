//! `demo`: a campaign and some login codes, through a gateway that misbehaves.

use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use clap::Args;
use indicatif::HumanCount;
use jiff::Timestamp;
use serde_json::json;
use shiftwork_carrier::simulator::{Faults, Simulator};

use super::context::{self, Context, Exit};
use super::output::{counted, notice};
use super::rehearsal::Rehearsal;
use super::watch::Watch;
use crate::maintenance::Chore;
use crate::message::{Checked, Draft, Status};
use crate::serve::Server;
use crate::service::{Scope, Service};
use crate::settings::{Priority, Settings};
use crate::signal::StopSignal;
use crate::storage::read::{Filter, Message, Order, UsageFilter};

const CAMPAIGN: u64 = 2000;
const CODE_EVERY: Duration = Duration::from_millis(100);
const REPORTS_WITHIN: Duration = Duration::from_secs(10);
/// Short timers, so that every retry fits into a few seconds.
const SETTINGS: &str = "retry = { backoff = '50ms', unknown_after = '500ms' }";
const TEXTS: [&str; 5] = [
    "Spring sale: 20% off everything until Sunday.",
    "您的订单已发货，预计明天送达。",
    "Your parcel is on its way 📦",
    "Your points expire on Friday. Use them in the app.",
    "尊敬的会员，春季特惠今日开始：全场八折，满三百元再减五十元，会员积分双倍。\
     活动持续到本周日，门店与网店同步进行，数量有限，售完即止。感谢您一直以来的支持！",
];

#[derive(Args)]
pub(super) struct Demo {
    /// Keep running, with the console, the HTTP API and a trickle of traffic
    #[arg(long)]
    serve: bool,
    /// Where to serve
    #[arg(
        long,
        requires = "serve",
        value_name = "ADDR",
        default_value = "127.0.0.1:8080"
    )]
    listen: String,
}

impl Demo {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let mut settings = Settings::parse(SETTINGS, Path::new(""))?;
        let rehearsal = Rehearsal::stage(&mut settings, faults())?;
        settings.listen = self.listen;
        settings.gateways[0].rate = Some(1000.0);
        let service = context::open(settings)?;
        let interrupt = StopSignal::listen()?;
        let server = self.serve.then(|| Server::start(&service)).transpose();
        let server = server.context("cannot serve (--listen names another address)")?;
        let _dispatcher = (!self.serve)
            .then(|| service.dispatch(Scope::Everything))
            .transpose()?;

        notice!(
            "Sending a campaign of {}, and a login code every {CODE_EVERY:?} meanwhile.\n\
             The built-in CMPP gateway will throttle, fail and cut the link. No phone gets anything.\n",
            counted(CAMPAIGN, "message")
        );
        send_traffic(context, &service, &interrupt)?;
        wait_for_reports(&rehearsal.simulator, &interrupt);
        report(context, &service, &rehearsal.simulator)?;

        match server {
            Some(server) if !interrupt.is_raised() => keep_serving(&service, &server, &interrupt)?,
            Some(_) => {}
            None => notice!(
                "\nNext:\n  \
                 shiftwork-sms demo --serve                     watch it live in the console\n  \
                 shiftwork-sms send --file list.xlsx --dry-run  preview a file of your own\n  \
                 shiftwork-sms init                             set up a real gateway"
            ),
        }
        Ok(Exit::Done)
    }
}

fn faults() -> Faults {
    Faults {
        delay: Duration::from_millis(2),
        report_delay: Duration::from_millis(50),
        throttle: 0.002,
        error: 0.01,
        refuse: 0.002,
        disconnect: 0.001,
        undelivered: 0.01,
        reply: 0.005,
        ..Faults::default()
    }
}

fn send_traffic(context: &Context, service: &Service, interrupt: &StopSignal) -> Result<()> {
    let name = "spring-sale";
    let common = Draft {
        priority: Priority::Bulk,
        campaign: Some(name.into()),
        ..Draft::default()
    };
    let messages = (0..CAMPAIGN).zip(TEXTS.iter().cycle()).map(|(n, text)| {
        let to = (13_800_000_000 + n).to_string();
        Draft {
            to,
            text: (*text).into(),
            ..common.clone()
        }
        .check(service.settings(), Timestamp::now())
    });
    service
        .intake()
        .submit(messages.collect::<Result<_, _>>()?)
        .join()??;

    let codes = send_codes(service)?;
    let scope = &Scope::Campaign(name.into());
    Watch {
        context,
        service,
        scope,
        common: &common,
        total: CAMPAIGN,
    }
    .wait(interrupt)?;
    drop(codes);
    if interrupt.is_raised() {
        return Ok(());
    }
    let (scope, common) = (&Scope::Everything, &Draft::default());
    let total = service.remaining(scope)?.active;
    Watch {
        context,
        service,
        scope,
        common,
        total,
    }
    .wait(interrupt)
}

/// Sends login codes until it is dropped. By then the last is stored, so none joins a count later.
fn send_codes(service: &Service) -> Result<Chore> {
    let service = service.clone();
    Chore::start(
        "the demo's traffic",
        CODE_EVERY,
        Duration::ZERO,
        move || {
            let code = login_code(service.settings());
            service.intake().submit(vec![code]).join()??;
            Ok(false)
        },
    )
}

fn login_code(settings: &Settings) -> Checked {
    let draft = Draft {
        to: fastrand::u64(13_900_000_000..14_000_000_000).to_string(),
        text: format!("Your login code is {:06}.", fastrand::u32(..1_000_000)),
        priority: Priority::Urgent,
        ..Draft::default()
    };
    draft
        .check(settings, Timestamp::now())
        .expect("the built-in gateway takes every number")
}

fn wait_for_reports(simulator: &Simulator, interrupt: &StopSignal) {
    let start = Instant::now();
    while simulator.stats().unacknowledged > 0
        && start.elapsed() < REPORTS_WITHIN
        && !interrupt.is_raised()
    {
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn keep_serving(service: &Service, server: &Server, interrupt: &StopSignal) -> Result<()> {
    let _codes = send_codes(service)?;
    let url = server.url();
    notice!(
        "\nThe console is listening on {url} until Ctrl-C. To send a message of your own:\n  \
         curl {url}/v1/messages --json '{{\"to\": \"13800138000\", \"text\": \"Hello\"}}'"
    );
    interrupt.wait();
    Ok(())
}

fn report(context: &Context, service: &Service, simulator: &Simulator) -> Result<()> {
    let records = service.records();
    let everything = Filter::default();
    let messages: Vec<Message> = records
        .each_message(&everything, Order::OldestFirst)
        .collect::<Result<_, _>>()?;
    let counts = records.counts(&everything)?;
    let usage = records.usage(&UsageFilter::default(), &service.settings().timezone)?;
    let accepted: u64 = usage.iter().map(|row| row.accepted).sum();
    let unknown: u64 = usage.iter().map(|row| row.unknown).sum();
    let (gateway, stats) = (service.gateways()?.remove(0), simulator.stats());
    let count = |test: fn(&Message) -> bool| messages.iter().filter(|m| test(m)).count() as u64;
    let (retried, marked) = (count(|m| m.attempts > 1), count(|m| m.possible_duplicate));

    let mut words = format!("What became of {}\n", counted(counts.total(), "message"));
    let mut line = |count: u64, what: &str| {
        if count > 0 {
            words += &format!("{:>7}  {what}\n", HumanCount(count).to_string());
        }
    };
    for (status, count) in counts.iter() {
        line(
            count,
            &format!("{:<12} {}", status.as_str(), meaning(status)),
        );
    }
    words += "\nOn the way\n";
    let (of_parts, of_messages) = (["part", "parts"], ["message", "messages"]);
    for (count, nouns, what) in [
        (
            gateway.throttled,
            of_parts,
            "met a throttle, which slowed the link and cost no attempt",
        ),
        (
            gateway.unanswered,
            of_parts,
            "got no answer, as the link was cut",
        ),
        (retried, of_messages, "took more than one attempt"),
        (
            marked,
            ["of them"; 2],
            "may have arrived twice, which possible_duplicate shows",
        ),
        (
            gateway.inbound,
            ["reply", "replies"],
            "came in from handsets",
        ),
    ] {
        let noun = nouns[usize::from(count != 1)];
        writeln!(words, "{:>7}  {noun} {what}", HumanCount(count).to_string())?;
    }
    if let (Some(urgent), Some(bulk)) = (
        median_wait(&messages, Priority::Urgent),
        median_wait(&messages, Priority::Bulk),
    ) {
        words += "\nMedian time from request to gateway\n";
        writeln!(
            words,
            "{urgent:>7}  ms for login codes, which pass the queue"
        )?;
        writeln!(
            words,
            "{bulk:>7}  ms for the campaign, held to 1,000 parts a second"
        )?;
    }
    writeln!(
        words,
        "\nThe bill: {} accepted and {unknown} of unknown outcome. The gateway counted {}.",
        counted(accepted, "part"),
        HumanCount(stats.accepted)
    )?;
    let value = json!({
        "total": counts.total(), "counts": counts, "retried": retried, "possible_duplicates": marked,
        "parts": {"accepted": accepted, "unknown": unknown, "counted_by_gateway": stats.accepted},
    });
    context.result(&value, words)
}

fn meaning(status: Status) -> &'static str {
    match status {
        Status::Delivered => "the handset has every part",
        Status::Undelivered => "the carrier reported a part lost",
        Status::Sent => "accepted, with no report yet",
        Status::Failed => "refused for good; history has the cause",
        Status::Unknown => "a part got no answer, so it may have arrived",
        _ => "not finished",
    }
}

/// In milliseconds.
fn median_wait(messages: &[Message], priority: Priority) -> Option<i128> {
    let mut waits: Vec<i128> = (messages
        .iter()
        .filter(|message| message.priority == priority))
    .filter_map(|message| {
        Some(
            message
                .sent_at?
                .duration_since(message.created_at)
                .as_millis(),
        )
    })
    .collect();
    waits.sort_unstable();
    waits.get(waits.len() / 2).copied()
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use shiftwork_store::testing::eventually;

    use super::*;

    #[test]
    fn no_code_is_stored_after_the_codes_have_stopped() {
        let mut settings = Settings::parse(SETTINGS, Path::new("")).unwrap();
        let _rehearsal = Rehearsal::stage(&mut settings, Faults::default()).unwrap();
        let service = Service::open(settings).unwrap();
        let stored = || service.remaining(&Scope::Everything).unwrap().active;
        let codes = send_codes(&service).unwrap();
        eventually("a code is stored", || stored() > 0);

        // A slow disk, for which the next code is still waiting when the codes stop.
        let (began, has_begun) = mpsc::channel();
        let _slow = service.store().write(move |_| {
            let _ = began.send(());
            std::thread::sleep(CODE_EVERY * 4);
            Ok(())
        });
        has_begun.recv().unwrap();
        std::thread::sleep(CODE_EVERY * 2);
        drop(codes);

        let at_the_stop = stored();
        service.store().write(|_| Ok(())).wait().unwrap();
        assert_eq!(stored(), at_the_stop);
    }
}
