//! The rules under seeded random interleavings of writes, answers, reports, crashes and cancels,
//! with several long messages to one number, held against what the gateway really got.

use fastrand::Rng;

use super::tests::{id, queued, report, settings};
use super::*;

const SEEDS: u64 = 3000;
const STEPS: usize = 150;

/// A part that the gateway accepted.
struct Received {
    message: usize,
    part: u32,
    verdict: Verdict,
}

/// An answer on its way back.
struct Reply {
    message: usize,
    number: u32,
    answer: Answer,
}

struct World<'a> {
    rng: Rng,
    at: Moment<'a>,
    messages: Vec<Progress>,
    /// The gateway gives an id in one form in the answer and in another in the report.
    ids_differ: bool,
    got: Vec<Received>,
    replies: Vec<Reply>,
    reports: Vec<Report>,
    strays: Vec<Report>,
    /// How often one write was settled by a stray, and how often several together.
    settled: [usize; 2],
}

impl<'a> World<'a> {
    fn new(seed: u64, settings: &'a Settings) -> Self {
        let mut rng = Rng::with_seed(seed);
        let count = rng.usize(1..=4);
        let message = |_| queued(rng.u32(1..=3), rng.i64(100_000..2_000_000));
        Self {
            messages: (0..count).map(message).collect(),
            ids_differ: rng.u8(..10) == 0,
            rng,
            at: Moment {
                settings,
                now: 0,
                evidence_clock: 0,
            },
            got: Vec::new(),
            replies: Vec::new(),
            reports: Vec::new(),
            strays: Vec::new(),
            settled: [0; 2],
        }
    }

    fn step(&mut self) {
        let (index, at) = (self.rng.usize(..self.messages.len()), self.at);
        let message = &mut self.messages[index];
        match self.rng.u8(..100) {
            0..25 => self.write(index),
            25..40 => self.answer(),
            40..65 => self.report(),
            // A timeout, after which the answer may still come.
            65..77 => message.recover(at),
            77..82 => self.crash(),
            82..94 => self.pass_time(),
            94..96 => drop(message.cancel(at)),
            96..98 => drop(message.withdraw(at)),
            _ => drop(message.retry(at)),
        }
        self.examine_strays();
    }

    fn write(&mut self, message: usize) {
        let is_withdrawn = self.messages[message].withdrawn;
        let Some(&Write { number, part, .. }) = self.messages[message].begin("main", self.at)
        else {
            return;
        };
        assert!(
            !is_withdrawn || self.copies(message, part).count() == 0,
            "a canceled campaign repeated a part"
        );
        let fault = Fault::new("code", "words");
        let answer = match self.rng.u8(..20) {
            // It is lost on its way.
            0..3 => return,
            3 => Answer::NotTaken,
            4..6 => Answer::Transient(fault),
            6 => Answer::Refused(fault),
            _ => self.accept(message, part),
        };
        self.replies.push(Reply {
            message,
            number,
            answer,
        });
    }

    fn accept(&mut self, message: usize, part: u32) -> Answer {
        let verdict = match self.rng.u8(..4) {
            0 => Verdict::Undelivered,
            _ => Verdict::Delivered,
        };
        self.got.push(Received {
            message,
            part,
            verdict,
        });
        let name = self.got.len().to_string();
        // Reports may be lost, repeated, or preceded by one that is not final.
        for (verdict, chance) in [(Some(verdict), 0.9), (Some(verdict), 0.2), (None, 0.1)] {
            if self.rng.f32() < chance {
                self.reports.push(report(&name, verdict, 0));
            }
        }
        Answer::Accepted(id(&if self.ids_differ {
            format!("x{name}")
        } else {
            name
        }))
    }

    fn answer(&mut self) {
        if let Some(index) = self.rng.choice(0..self.replies.len()) {
            let reply = self.replies.swap_remove(index);
            self.messages[reply.message].answer(reply.number, &reply.answer, self.at);
        }
    }

    fn report(&mut self) {
        if let Some(index) = self.rng.choice(0..self.reports.len()) {
            let mut report = self.reports.swap_remove(index);
            report.received_at = self.at.now;
            match self.strays.iter_mut().find(|it| it.id == report.id) {
                Some(known) => known.verdict = known.verdict.max(report.verdict),
                None => self.strays.push(report),
            }
        }
    }

    fn crash(&mut self) {
        self.replies.clear();
        for message in &mut self.messages {
            message.recover(self.at);
        }
    }

    fn pass_time(&mut self) {
        self.at.now += self.rng.i64(0..60_000);
        self.at.evidence_clock = self.at.now;
        for message in &mut self.messages {
            message.end_evidence_wait(self.at);
            message.expire(self.at);
        }
    }

    fn examine_strays(&mut self) {
        let at = self.at;
        self.strays.retain(|stray| {
            let has_id = |write: &&Write| write.id.as_ref() == Some(&stray.id);
            !self.messages.iter_mut().any(|message| {
                let number = message.writes.iter().find(has_id).map(|it| it.number);
                number.map(|it| message.report(it, stray, at)).is_some()
            })
        });
        let strays = self.strays.clone();
        let used = settle(&mut Vec::from_iter(&mut self.messages), "main", &strays, at);
        if !used.is_empty() {
            self.settled[usize::from(used.len() > 1)] += 1;
        }
        self.strays
            .retain(|stray| used.iter().all(|it| it.id != stray.id));
    }

    fn copies(&self, message: usize, part: u32) -> impl Iterator<Item = &Received> {
        let is_copy = move |it: &&Received| it.message == message && it.part == part;
        self.got.iter().filter(is_copy)
    }

    fn check(&self, index: usize, before: &Progress) -> Result<(), &'static str> {
        use Status::{Canceled, Delivered, Expired, Failed, Sending, Sent, Undelivered};
        let message = &self.messages[index];
        let copies = |part| self.copies(index, part).count();
        let has = |part, verdict| self.copies(index, part).any(|it| it.verdict == verdict);
        let parts = || 1..=message.parts;
        let is_whole = parts().all(|part| copies(part) > 0);
        let order = |status| {
            [Sent, Undelivered, Delivered]
                .iter()
                .position(|&it| it == status)
        };
        let claims_too_much = |write: &Write| {
            let accepted = |it: &&Write| it.outcome == Outcome::Accepted;
            message.copies(write.part).filter(accepted).count() > copies(write.part)
        };

        Err(match message.status {
            Sent | Undelivered | Delivered if !is_whole => {
                "called sent, but the gateway lacks a part"
            }
            Delivered if !parts().all(|it| has(it, Verdict::Delivered)) => {
                "called delivered wrongly"
            }
            Undelivered if !parts().any(|it| has(it, Verdict::Undelivered)) => {
                "called lost wrongly"
            }
            Failed | Expired if is_whole => "called unsent, but the gateway has it",
            Canceled if parts().any(|part| copies(part) > 0) => "canceled, but some of it went out",
            status if order(status) < order(before.status) => "its status went back",
            status if (status == Sending) != message.awaited().is_some() => {
                "its status hides a write"
            }
            _ if message.writes.iter().any(claims_too_much) => "billed for a part never accepted",
            _ if message.possible_duplicate => return Ok(()),
            _ if before.possible_duplicate => "it lost its mark",
            _ if parts().any(|part| copies(part) > 1) => "repeated without a mark",
            _ => return Ok(()),
        })
    }
}

#[test]
fn nothing_is_called_sent_that_the_gateway_never_got_and_no_repeat_is_unmarked() {
    let policies = ["resend", "hold"]
        .map(|it| settings(&format!("[retry]\nmax_attempts = 3\nunknown = \"{it}\"")));
    let (mut settled, mut ends) = ([0; 2], std::collections::BTreeSet::new());
    for seed in 0..SEEDS {
        let mut world = World::new(seed, &policies[usize::from(seed % 4 == 0)]);
        for step in 0..STEPS {
            let before = world.messages.clone();
            world.step();
            for (index, before) in before.iter().enumerate() {
                if let Err(fault) = world.check(index, before) {
                    let now = &world.messages[index];
                    panic!("seed {seed}, step {step}: {fault}\n{before:#?}\n{now:#?}");
                }
            }
        }

        world.crash();
        world.at.now += 1000 * 3600 * 1000;
        world.pass_time();
        assert!(!world.messages.iter().any(Progress::is_live), "seed {seed}");
        ends.extend(world.messages.iter().map(|it| it.status));
        settled = [0, 1].map(|it| settled[it] + world.settled[it]);
    }
    // The runs must have reached the cases that they are for.
    assert!(settled.iter().all(|&times| times > 100), "{settled:?}");
    assert_eq!(ends.len(), 7, "{ends:?}");
}
