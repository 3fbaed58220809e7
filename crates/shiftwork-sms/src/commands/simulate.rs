//! `simulate`: the gateway simulator in a process of its own.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::{Args, ValueEnum};
use serde_json::json;
use shiftwork_carrier::simulator::{Family, Faults, Options, Simulator};

use super::context::{Context, Exit};
use super::output::{counted, notice};
use crate::signal::StopSignal;
use crate::time::parse_duration;

#[derive(Args)]
pub(super) struct Simulate {
    #[arg(value_enum)]
    protocol: Protocol,
    /// Where to listen [default: 127.0.0.1:7890 for cmpp, 127.0.0.1:2775 for smpp]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// Accept only this account [default: any login]
    #[arg(long, requires = "password")]
    account: Option<String>,
    /// That account's password
    #[arg(long, requires = "account")]
    password: Option<String>,
    /// Append a JSON line to this file for each part accepted
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Decides which submissions the faults strike
    #[arg(long, default_value_t = 0)]
    seed: u64,
    #[command(flatten)]
    faults: FaultFlags,
}

#[derive(Clone, Copy, ValueEnum)]
enum Protocol {
    /// CMPP 2.0 and 3.0
    Cmpp,
    /// SMPP 3.4
    Smpp,
}

#[derive(Args)]
#[command(next_help_heading = "Faults (a SHARE is of all submissions, from 0 to 1)")]
struct FaultFlags {
    /// Wait this long before each answer, as 20ms
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    delay: Option<Duration>,
    /// Throttle beyond this many parts a second
    #[arg(long, value_name = "N")]
    rate: Option<u32>,
    /// Answer "slow down"
    #[arg(long, value_name = "SHARE", value_parser = share)]
    throttle: Option<f64>,
    /// Answer with a passing error
    #[arg(long, value_name = "SHARE", value_parser = share)]
    error: Option<f64>,
    /// Refuse for good, as a bad number
    #[arg(long, value_name = "SHARE", value_parser = share)]
    refuse: Option<f64>,
    /// Accept this many parts, and then refuse all, as for an empty balance
    #[arg(long, value_name = "PARTS")]
    balance: Option<u64>,
    /// Cut the link, half of the time after accepting
    #[arg(long, value_name = "SHARE", value_parser = share)]
    disconnect: Option<f64>,
    /// Accept, and never answer
    #[arg(long, value_name = "SHARE", value_parser = share)]
    silence: Option<f64>,
    /// Report as undelivered
    #[arg(long, value_name = "SHARE", value_parser = share)]
    undelivered: Option<f64>,
    /// Have the handset reply
    #[arg(long, value_name = "SHARE", value_parser = share)]
    reply: Option<f64>,
    /// Wait this long before each report
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    report_delay: Option<Duration>,
    /// Never report
    #[arg(long, value_name = "SHARE", value_parser = share)]
    lost_reports: Option<f64>,
    /// Refuse every login
    #[arg(long)]
    refuse_logins: bool,
}

impl Simulate {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let (family, name, usual_address) = match self.protocol {
            Protocol::Cmpp => (Family::Cmpp, "CMPP", "127.0.0.1:7890"),
            Protocol::Smpp => (Family::Smpp, "SMPP", "127.0.0.1:2775"),
        };
        let options = Options {
            family,
            login: self.account.zip(self.password),
            faults: self.faults.into(),
            seed: self.seed,
            remember: false,
            log: self.log.map(open_log).transpose()?,
        };
        let address = self.listen.as_deref().unwrap_or(usual_address);
        let stop = StopSignal::listen()?;
        let simulator = Simulator::start(address, options)
            .with_context(|| format!("cannot listen on {address}"))?;
        notice!("{name} simulator listening on {}", simulator.address());
        stop.wait();

        let stats = simulator.stats();
        let words = format!(
            "Accepted {} of {}.",
            counted(stats.accepted, "part"),
            stats.submitted
        );
        let value = json!({"logins": stats.logins, "submitted": stats.submitted, "accepted": stats.accepted});
        context.result(&value, words).map(|()| Exit::Done)
    }
}

impl From<FaultFlags> for Faults {
    fn from(flags: FaultFlags) -> Self {
        Self {
            delay: flags.delay.unwrap_or_default(),
            rate: flags.rate,
            balance: flags.balance,
            throttle: flags.throttle.unwrap_or_default(),
            error: flags.error.unwrap_or_default(),
            refuse: flags.refuse.unwrap_or_default(),
            disconnect: flags.disconnect.unwrap_or_default(),
            silence: flags.silence.unwrap_or_default(),
            undelivered: flags.undelivered.unwrap_or_default(),
            reply: flags.reply.unwrap_or_default(),
            report_delay: flags.report_delay.unwrap_or_default(),
            lost_reports: flags.lost_reports.unwrap_or_default(),
            refuse_logins: flags.refuse_logins,
            ..Self::default()
        }
    }
}

fn open_log(path: PathBuf) -> Result<Box<dyn Write + Send>> {
    let file = File::options().create(true).append(true).open(&path);
    Ok(Box::new(file.with_context(|| {
        format!("cannot write {}", path.display())
    })?))
}

fn share(text: &str) -> Result<f64, &'static str> {
    let share = text
        .parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("a share is from 0 to 1, such as 0.05")
}
