//! `init` and `check`.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};

use anyhow::{Context as _, Result, bail};
use serde::Serialize;
use serde_json::json;

use super::context::{self, Context, Exit};
use super::output::printable;
use crate::settings::{Gateway, Secrets};

const TEMPLATE: &str = include_str!("shiftwork.toml");

pub(super) fn init(context: &Context) -> Result<Exit> {
    let path = context.config();
    let mut options = OpenOptions::new();
    // It will hold passwords.
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let created = options.write(true).create_new(true).open(path);
    match created.and_then(|mut file| file.write_all(TEMPLATE.as_bytes())) {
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
    detail: String,
}

impl Finding {
    fn new(subject: impl Into<String>, result: Result<String>) -> Self {
        let ok = result.is_ok();
        Self {
            subject: subject.into(),
            ok,
            detail: result.unwrap_or_else(|e| format!("{e:#}")),
        }
    }
}

pub(super) fn check(context: &Context) -> Result<Exit> {
    let settings = context.settings(Secrets::Needed)?;
    let database =
        context::open(settings.clone()).and_then(|service| Ok(service.store().check()?));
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

    let line = |Finding {
                    subject,
                    ok,
                    detail,
                }: &Finding| {
        format!(
            "{:<7} {subject}: {}\n",
            if *ok { "ok" } else { "FAILED" },
            printable(detail)
        )
    };
    let failed = findings.iter().find(|finding| !finding.ok);
    let value = json!({"ok": failed.is_none(), "checks": findings});
    context.result(&value, findings.iter().map(line).collect::<String>())?;
    if let Some(Finding {
        subject, detail, ..
    }) = failed
    {
        bail!("{subject}: {}", printable(detail));
    }
    Ok(Exit::Done)
}

fn log_in(gateway: &Gateway) -> Result<String> {
    let link = &gateway.link;
    shiftwork_carrier::check_login(link).with_context(|| link.address.clone())?;
    Ok(format!(
        "logged in to {} as {} over {}",
        link.address, link.account, link.protocol
    ))
}
