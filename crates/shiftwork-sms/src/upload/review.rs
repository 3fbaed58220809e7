//! What a checked file would send, and what it would cost.

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::intake::Intake;
use crate::intake::campaign::{self, Plan};
use crate::message::Draft;

const SAMPLES: usize = 5;

#[derive(Clone, Default, Serialize)]
pub(super) struct Review {
    /// The good rows, of which some may have opted out.
    rows: u64,
    messages: u64,
    parts: u64,
    invalid: u64,
    repeated: u64,
    opted_out: u64,
    quota_left: Option<u64>,
    is_over_quota: bool,
    samples: Vec<Sample>,
    /// The first good row, before its signature is added.
    #[serde(skip)]
    pub(super) first: Option<Draft>,
    /// The parts of all good rows. A quota counts those that have opted out too, until they fail.
    #[serde(skip)]
    planned_parts: u64,
}

#[derive(Clone, Serialize)]
struct Sample {
    line: u32,
    to: String,
    text: String,
    parts: u32,
}

impl Review {
    pub(super) fn of(intake: &Intake, plan: &Plan) -> Result<Self> {
        let settings = intake.settings();
        let account = settings.account(plan.campaign().account.as_deref());
        let quotas = account.map(|it| intake.records().quotas(it, &settings.timezone));
        let quotas = quotas.transpose()?.into_iter().flatten();
        let left = quotas.filter_map(|it| Some(u64::from(it.limit?).saturating_sub(it.used)));
        let quota_left = left.min();
        let mut review = Self {
            rows: plan.valid,
            invalid: plan.invalid,
            repeated: plan.repeated,
            quota_left,
            is_over_quota: quota_left.is_some_and(|left| plan.parts > left),
            first: plan.first.clone(),
            planned_parts: plan.parts,
            ..Self::default()
        };
        for batch in plan.batches(settings, Timestamp::now())? {
            let batch = batch?;
            let opted_out = campaign::opted_out(intake, &batch)?;
            for row in batch {
                if opted_out.stops(row.message.to.handset(), row.message.account.as_deref()) {
                    review.opted_out += 1;
                    continue;
                }
                review.messages += 1;
                review.parts += u64::from(row.message.parts);
                if review.samples.len() < SAMPLES {
                    review.samples.push(Sample {
                        line: row.line,
                        to: row.message.to.to_string(),
                        text: row.message.text,
                        parts: row.message.parts,
                    });
                }
            }
        }
        Ok(review)
    }

    /// Whether a second reading of the file has the same size.
    pub(super) fn is_of(&self, plan: &Plan) -> bool {
        (self.rows, self.planned_parts) == (plan.valid, plan.parts)
    }
}
