//! `init` and `check`.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};

use anyhow::{Context as _, Result, anyhow, bail};
use clap::Args;
use serde::Serialize;
use serde_json::json;

use super::context::{self, Context, Exit};
use super::output::printable;
use super::routes::{self, RouteFlags};
use super::webhook;
use crate::intake::mysql;
use crate::recipient::Region;
use crate::settings::{Gateway, Secrets, Settings};

const TEMPLATE: &str = include_str!("shiftwork.toml");

const NO_REGION: &str = "no `region` is set, so digits go out as typed, unchecked. A number with \
    and without its country code is two numbers, and a STOP from one does not stop the other, \
    unless it is a Chinese mobile; those are confused with +1 numbers. Set `region`, such as \
    region = \"CN\"";

#[derive(Args)]
pub(super) struct Init {
    /// The country of numbers that have no +, such as CN or GB. Numbers are then shown with their +
    #[arg(long, value_name = "COUNTRY")]
    region: Option<Region>,
}

impl Init {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let Some(region) = self.region else {
            return write_settings(context, TEMPLATE);
        };
        let text = TEMPLATE
            .replace("# region = \"CN\"", &format!("region = \"{region}\"  "))
            .replace("# numbers = \"e164\"", "numbers = \"e164\"  ");
        write_settings(context, &text)
    }
}

fn write_settings(context: &Context, text: &str) -> Result<Exit> {
    let path = context.config();
    let mut options = OpenOptions::new();
    // It will hold passwords.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let created = options.write(true).create_new(true).open(path);
    match created.and_then(|mut file| file.write_all(text.as_bytes())) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!("{} exists already, and was left as it is", path.display())
        }
        written => written.with_context(|| format!("cannot write {}", path.display()))?,
    }
    let words = format!(
        "Wrote {}. Put your carrier's account in its [[gateway]], then run:\n  {}\n\
         To try it without a carrier, leave it as it is and first start, in another terminal:\n  \
         shiftwork-sms simulate cmpp --listen 127.0.0.1:7890",
        path.display(),
        context.suggest(&["check"])
    );
    context.result(&json!({"config": path.to_string_lossy()}), words)?;
    Ok(Exit::Done)
}

#[derive(Serialize)]
struct Finding {
    subject: String,
    ok: bool,
    /// It works, though perhaps not as is meant.
    warning: bool,
    detail: String,
}

impl Finding {
    fn new(subject: impl Into<String>, result: Result<String>) -> Self {
        let ok = result.is_ok();
        Self {
            subject: subject.into(),
            ok,
            warning: false,
            detail: result.unwrap_or_else(|e| format!("{e:#}")),
        }
    }

    fn warning(subject: impl Into<String>, detail: String) -> Self {
        Self {
            warning: true,
            ..Self::new(subject, Ok(detail))
        }
    }

    fn line(&self) -> String {
        let verdict = match (self.ok, self.warning) {
            (false, _) => "FAILED",
            (true, true) => "warning",
            (true, false) => "ok",
        };
        format!(
            "{verdict:<7} {}: {}\n",
            self.subject,
            printable(&self.detail)
        )
    }
}

pub(super) fn check(context: &Context, flags: &RouteFlags) -> Result<Exit> {
    let settings = context.settings(Secrets::Needed)?;
    let routes = flags.describe(&settings)?;
    let mut backlogs = Vec::new();
    let database = context::open(settings.clone()).and_then(|service| {
        backlogs = webhook::failing(&service)?;
        Ok(service.store().check()?)
    });
    let mut findings = vec![
        Finding::new("settings", Ok(context.config().display().to_string())),
        Finding::new("database", database.map(|()| settings.database.to_string())),
    ];
    if settings.gateways.is_empty() {
        findings.push(Finding::new(
            "gateways",
            settings
                .require_gateway()
                .map(|()| String::new())
                .map_err(Into::into),
        ));
    }
    for gateway in &settings.gateways {
        findings.push(Finding::new(
            format!("gateway {}", gateway.name),
            log_in(gateway),
        ));
    }
    findings.extend(routes.into_iter().map(|it| Finding::new(it.0, it.1)));
    for standby in routes::unused_standbys(&settings) {
        let detail = "it is no gateway's `fallback`, so it takes nothing".into();
        findings.push(Finding::warning(
            format!("standby {}", standby.name),
            detail,
        ));
    }
    for table in &settings.send_tables {
        let usable = mysql::check(table).map(|()| format!("can read and update {}", table.table));
        findings.push(Finding::new(format!("intake {}", table.name), usable));
    }
    // The fault is another program's, and `serve` can run meanwhile.
    findings.extend(backlogs.iter().map(|backlog| {
        let trouble = webhook::describe_backlog(context, backlog, &settings.timezone);
        Finding::warning(backlog.receiver.to_string(), trouble)
    }));
    match settings.numbering.region {
        None => findings.push(Finding::warning("region", NO_REGION.into())),
        Some(region) => findings.extend(check_prefixes(&settings, region)),
    }

    let failed = findings.iter().find(|finding| !finding.ok);
    let value = json!({"ok": failed.is_none(), "checks": findings});
    context.result(
        &value,
        findings.iter().map(Finding::line).collect::<String>(),
    )?;
    if let Some(Finding {
        subject, detail, ..
    }) = failed
    {
        bail!("{subject}: {}", printable(detail));
    }
    Ok(Exit::Done)
}

/// A prefix that looks national may be meant as a foreign one, so it fails the check only if no
/// gateway takes any of the region's numbers.
fn check_prefixes(settings: &Settings, region: Region) -> impl Iterator<Item = Finding> {
    let code = region.country_code();
    let is_home = |prefix: &String| prefix.starts_with(&code) || code.starts_with(prefix);
    let takes_home = |it: &Gateway| it.prefixes.is_empty() || it.prefixes.iter().any(is_home);
    let is_served = settings.gateways.iter().any(takes_home);
    settings.gateways.iter().filter_map(move |gateway| {
        let mut prefixes = gateway.bare_prefixes.iter();
        let prefix = prefixes.find(|prefix| region.lacks_country_code(prefix))?;
        let national = prefix.trim_start_matches('0');
        let mended = match prefix.starts_with("00") {
            true => format!("Write \"+{national}\""),
            false if prefix != national => format!("Write \"+{code}{national}\""),
            false => {
                format!("Write \"+{code}{prefix}\", or \"+{prefix}\" if it is meant to be foreign")
            }
        };
        let detail = format!(
            "prefixes need the country code, and {prefix:?} matches no number of {region}. {mended}"
        );
        let subject = format!("prefixes of {}", gateway.name);
        Some(match is_served {
            true => Finding::warning(subject, detail),
            false => Finding::new(subject, Err(anyhow!(detail))),
        })
    })
}

fn log_in(gateway: &Gateway) -> Result<String> {
    let link = &gateway.link;
    shiftwork_carrier::check_login(link)?;
    Ok(format!(
        "logged in to {} as {} over {}",
        link.address, link.account, link.protocol
    ))
}
