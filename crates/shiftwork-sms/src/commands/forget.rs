//! `forget`.

use std::fmt::Write;

use anyhow::{Context as _, Result};
use clap::Args;
use indicatif::HumanCount;
use serde::Serialize;

use super::context::{Context, Exit};
use super::output::counted;
use crate::erasure::{Erased, Left};
use crate::opt_out::{self, OptOut};

#[derive(Args)]
pub(super) struct Forget {
    /// The person's phone number
    number: String,
    /// Also take the number off the opt-out list, so that it may get bulk messages again
    #[arg(long)]
    remove_opt_out: bool,
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    erased: Erased,
    opt_out_kept: bool,
}

impl Forget {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let service = context.service()?;
        let (store, numbering) = (service.store(), service.settings().numbering);
        let number = numbering.parse_any(&self.number);
        let number = number.with_context(|| format!("{:?}", self.number))?;
        let erased = service.forget(&number)?;

        let mut listed = opt_out::find(
            store,
            numbering,
            &numbering.opt_out_spellings(number.handset()),
        )?;
        for OptOut { entry, account, .. } in listed.extract_if(.., |_| self.remove_opt_out) {
            opt_out::remove(store, vec![entry], account.as_deref())?;
        }
        let report = Summary {
            erased,
            opt_out_kept: !listed.is_empty(),
        };
        context.result(&report, report.in_words()?)?;
        Ok(Exit::done_if(report.erased.left.is_empty()))
    }
}

impl Summary {
    fn in_words(&self) -> Result<String> {
        let Erased {
            messages,
            canceled,
            replies,
            left,
            ..
        } = &self.erased;
        let mut words = format!(
            "Erased {} to this number, {} of them canceled first, and {} from it.\n",
            counted(*messages, "message"),
            HumanCount(*canceled),
            counted(*replies, "message"),
        );
        if self.opt_out_kept {
            words += "It stays on the opt-out list. To erase that too, add --remove-opt-out.\n";
        }
        for Left { id, status, reason } in left {
            writeln!(words, "Left message {id}, which is {status}: {reason}.")?;
        }
        if !left.is_empty() {
            words += "Run this again when they have ended.";
        }
        Ok(words)
    }
}
