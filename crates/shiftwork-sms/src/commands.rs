//! The command line: parse, run, and turn the result into an exit status.
//!
//! Results go to standard output; progress, notices and logs go to standard error.

mod context;
mod control;
mod demo;
mod dry_run;
mod filter;
mod forget;
mod history;
mod input;
mod listing;
mod lookup;
mod opt_out;
mod output;
mod pauses;
mod rehearsal;
mod reload;
mod routes;
mod schedule;
mod send;
mod send_table;
mod serve;
mod setup;
mod simulate;
mod status;
mod usage;
mod watch;
mod webhook;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tracing::Level;

use context::{Context, Exit};
use output::notice;

use crate::{logging, watchdog};

/// An SMS service for CMPP and SMPP gateways: one program, no broker, nothing lost.
#[derive(Parser)]
#[command(name = "shiftwork-sms", version, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The settings [default: shiftwork.toml]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        help_heading = "Common options"
    )]
    config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Common options")]
    json: bool,
}

const AFTER_HELP: &str = "Begin with `shiftwork-sms demo`, which needs nothing.\n\n\
    Exit status: 0 done; 1 some messages did not go out; 2 bad usage, settings or input; \
    70 a fault in the program.";

#[derive(Subcommand)]
enum Command {
    /// Send sample traffic through the built-in gateway, and show what became of it
    Demo(demo::Demo),
    /// Write commented settings to start from
    Init(setup::Init),
    /// Check the settings, the database and each gateway's login, and show the routes
    Check(routes::RouteFlags),
    /// Send one message, or a file as a campaign
    Send(send::Send),
    /// Run the HTTP API, the dispatcher and the console
    Serve(serve::Serve),
    /// Have each running `serve` read its settings again, and show what changed
    Reload(reload::Reload),
    /// Count messages by status, or show one message
    Status(status::ShowStatus),
    /// List finished messages
    History(history::History),
    /// Hold a message, a campaign or a gateway; with none named, all sending
    Pause(control::Hold),
    /// Lift a pause
    Resume(control::Hold),
    /// Withdraw messages that have not gone out
    Cancel(control::Choice),
    /// Send failed, expired and exhausted messages again
    Retry(control::Choice),
    /// Move a campaign's waiting messages to another time
    Reschedule(schedule::Reschedule),
    /// Count the parts submitted, by day, gateway, account and campaign
    Usage(usage::Usage),
    /// Keep the list of numbers that get no bulk messages
    Optout(opt_out::OptOut),
    /// Erase a person's number, and the texts to and from it
    Forget(forget::Forget),
    /// Print the SQL that makes an application's send table on MySQL
    SendTable(send_table::SendTable),
    /// List webhooks' events, send them again, or send a test
    #[command(subcommand)]
    Webhook(webhook::Webhook),
    /// Run the gateway simulator alone
    Simulate(simulate::Simulate),
}

/// Runs the program with the arguments of this process.
pub fn main() -> ExitCode {
    let Arguments {
        command,
        config,
        json,
    } = Arguments::parse();
    let is_service = matches!(command, Command::Serve(_));
    // The other commands say for themselves what is in their way.
    let level = if is_service {
        Level::INFO
    } else {
        Level::ERROR
    };
    let _log = match logging::start(level) {
        Ok(log) => log,
        Err(error) => {
            notice!("error: cannot start a thread: {error}");
            return ExitCode::from(2);
        }
    };
    watchdog::watch_panics();

    let status = match command.run(&Context { config, json }) {
        Ok(Exit::Done) => 0,
        Ok(Exit::Incomplete) => 1,
        Err(error) => {
            // Somebody reads what a command says, however slowly. Nobody may read a service's log.
            match is_service {
                true => logging::line(Level::ERROR, format_args!("error: {error:#}")),
                false => notice!("error: {error:#}"),
            }
            2
        }
    };
    ExitCode::from(watchdog::failure().map_or(status, |_| watchdog::EXIT_STATUS))
}

impl Command {
    fn run(self, context: &Context) -> Result<Exit> {
        match self {
            Self::Demo(demo) => demo.run(context),
            Self::Init(init) => init.run(context),
            Self::Check(flags) => setup::check(context, &flags),
            Self::Send(send) => send.run(context),
            Self::Serve(serve) => serve.run(context),
            Self::Reload(reload) => reload.run(context),
            Self::Status(status) => status.run(context),
            Self::History(history) => history.run(context),
            Self::Pause(hold) => hold.pause(context),
            Self::Resume(hold) => hold.resume(context),
            Self::Cancel(choice) => choice.cancel(context),
            Self::Retry(choice) => choice.retry(context),
            Self::Reschedule(reschedule) => reschedule.run(context),
            Self::Usage(usage) => usage.run(context),
            Self::Optout(opt_out) => opt_out.run(context),
            Self::Forget(forget) => forget.run(context),
            Self::SendTable(table) => table.run(context),
            Self::Webhook(webhook) => webhook.run(context),
            Self::Simulate(simulate) => simulate.run(context),
        }
    }
}
