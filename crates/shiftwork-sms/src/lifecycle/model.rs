//! The rules under seeded random interleavings of writes, answers, reports, crashes, cancels
//! and moves, with several long messages to one number, held against what two gateways really got.

use fastrand::Rng;

use super::tests::{id, queued, report, settings};
use super::*;

const SEEDS: u64 = 3000;
const STEPS: usize = 150;
const GATEWAYS: [&str; 2] = ["main", "spare"];

/// A part that the gateway accepted.
struct Received {
    message: usize,
    gateway: usize,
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
    /// Into how many parts each gateway cuts each message.
    cuts: Vec<[u32; 2]>,
    /// The share of writes that are tried on the second gateway.
    spare_share: f32,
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
        let cuts = Vec::from_iter((0..count).map(|_| GATEWAYS.map(|_| rng.u32(1..=3))));
        let message = |cuts: &[u32; 2]| queued(cuts[0], rng.i64(100_000..2_000_000));
        Self {
            messages: cuts.iter().map(message).collect(),
            cuts,
            spare_share: if rng.bool() { 0.5 } else { 0.0 },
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
        match self.rng.u8(..108) {
            0..25 => self.write(index),
            // Only news that is slow can come after a move.
            25..65 if self.rng.f32() < 1.6 * self.spare_share => self.pass_time(),
            25..40 => self.answer(),
            40..65 => self.report(),
            // A timeout, after which the answer may still come.
            65..77 => message.recover(at),
            77..82 => self.crash(),
            82..94 => self.pass_time(),
            94..96 => drop(message.cancel(at)),
            96..98 => drop(message.withdraw(at)),
            98..100 => drop(message.retry(at)),
            100..102 => message.confirm_refusal(at),
            102..104 => message.dismiss_refusal(),
            104..106 => message.unbind(),
            _ => message.redirect(GATEWAYS[self.rng.usize(..2)], at),
        }
        self.examine_strays();
    }

    fn write(&mut self, message: usize) {
        let gateway = usize::from(self.rng.f32() < self.spare_share);
        let (progress, name) = (&mut self.messages[message], GATEWAYS[gateway]);
        let is_withdrawn = progress.withdrawn;
        progress.expire(self.at);
        if !progress.awaits_attempt() {
            return;
        }
        let is_pinned_elsewhere = progress.is_pinned() && progress.gateway.as_deref() != Some(name);
        let may_go = progress.cut_for(name, self.cuts[message][gateway]);
        assert_eq!(may_go, !is_pinned_elsewhere);
        if !may_go {
            return;
        }
        let &Write { number, part, .. } = progress.begin(name, self.at).unwrap();
        assert!(
            part == 1 || self.copies(message, gateway, part - 1).count() > 0,
            "a part went to a gateway that lacks the one before"
        );
        let is_repeat = self.copies(message, gateway, part).count() > 0
            || (part == 1 && self.got.iter().any(|it| it.message == message));
        assert!(
            !is_withdrawn || !is_repeat,
            "a canceled campaign repeated a part"
        );
        let fault = Fault::new("code", "words");
        let answer = match self.rng.u8(..20) {
            // It is lost on its way.
            0..3 => return,
            3 => Answer::NotTaken,
            4..6 => Answer::Transient(fault),
            6 => Answer::Refused(fault),
            7 => {
                let (id, length, blame) = (1, 1, Blame::Unknown);
                Answer::Held(fault, RefusalRun { id, length, blame })
            }
            _ => self.accept(message, gateway, part),
        };
        self.replies.push(Reply {
            message,
            number,
            answer,
        });
    }

    fn accept(&mut self, message: usize, gateway: usize, part: u32) -> Answer {
        let verdict = match self.rng.u8(..4) {
            0 => Verdict::Undelivered,
            _ => Verdict::Delivered,
        };
        self.got.push(Received {
            message,
            gateway,
            part,
            verdict,
        });
        let name = format!("{}{}", GATEWAYS[gateway], self.got.len());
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
        for gateway in GATEWAYS {
            let own = self
                .strays
                .iter()
                .filter(|it| it.id.text.starts_with(gateway));
            let strays = Vec::from_iter(own.cloned());
            let used = settle(
                &mut Vec::from_iter(&mut self.messages),
                gateway,
                &strays,
                at,
            );
            if !used.is_empty() {
                self.settled[usize::from(used.len() > 1)] += 1;
            }
            self.strays
                .retain(|stray| used.iter().all(|it| it.id != stray.id));
        }
    }

    fn copies(&self, message: usize, gateway: usize, part: u32) -> impl Iterator<Item = &Received> {
        let is_copy =
            move |it: &&Received| (it.message, it.gateway, it.part) == (message, gateway, part);
        self.got.iter().filter(is_copy)
    }

    fn check(&self, index: usize, before: &Progress) -> Result<(), &'static str> {
        use Status::{Canceled, Delivered, Expired, Failed, Sending, Sent, Undelivered};
        let message = &self.messages[index];
        let got = || self.got.iter().filter(|it| it.message == index);
        // A handset joins only the parts that came through one gateway.
        let is_whole_by = |counts: &dyn Fn(&Received) -> bool| {
            (0..2).any(|gateway| {
                let mut parts = 1..=self.cuts[index][gateway];
                parts.all(|part| self.copies(index, gateway, part).any(counts))
            })
        };
        let is_whole = is_whole_by(&|_| true);
        let is_repeated = |it: &Received| got().filter(|other| other.part == it.part).count() > 1;
        let order = |status| {
            [Sent, Undelivered, Delivered]
                .iter()
                .position(|&it| it == status)
        };
        let claims_too_much = |write: &Write| {
            let is_alike = |it: &&Write| {
                it.outcome == Outcome::Accepted
                    && it.part == write.part
                    && it.gateway == write.gateway
            };
            let copies = self.copies(index, usize::from(write.gateway != GATEWAYS[0]), write.part);
            message.writes.iter().filter(is_alike).count() > copies.count()
        };

        Err(match message.status {
            Sent | Undelivered | Delivered if !is_whole => {
                "called sent, but the gateway lacks a part"
            }
            Delivered if !is_whole_by(&|it| it.verdict == Verdict::Delivered) => {
                "called delivered wrongly"
            }
            Undelivered if !got().any(|it| it.verdict == Verdict::Undelivered) => {
                "called lost wrongly"
            }
            Failed | Expired if is_whole => "called unsent, but the gateway has it",
            Canceled if got().count() > 0 => "canceled, but some of it went out",
            status if order(status) < order(before.status) => "its status went back",
            status if (status == Sending) != message.awaited().is_some() => {
                "its status hides a write"
            }
            status if message.refusal_run.is_some() && status != Status::Queued => {
                "it is held, but not queued"
            }
            _ if message.writes.iter().any(claims_too_much) => "billed for a part never accepted",
            _ if message.possible_duplicate => return Ok(()),
            _ if before.possible_duplicate => "it lost its mark",
            _ if got().any(is_repeated) => "repeated without a mark",
            _ => return Ok(()),
        })
    }
}

#[test]
fn nothing_is_called_sent_that_the_gateway_never_got_and_no_repeat_is_unmarked() {
    let policies = ["resend", "hold"]
        .map(|it| settings(&format!("[retry]\nmax_attempts = 3\nunknown = \"{it}\"")));
    let (mut settled, mut ends) = ([0; 2], std::collections::BTreeSet::new());
    // The moved writes that were accepted after all, by whether they were whole messages.
    let mut moved = [0; 2];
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
        for write in world.messages.iter().flat_map(|it| &it.writes) {
            if let (Some(parts), Outcome::Accepted) = (write.former_parts, write.outcome) {
                moved[usize::from(parts == 1)] += 1;
            }
        }
        settled = [0, 1].map(|it| settled[it] + world.settled[it]);
    }
    // The runs must have reached the cases that they are for.
    assert!(settled.iter().all(|&times| times > 100), "{settled:?}");
    assert!(moved.iter().all(|&times| times > 20), "{moved:?}");
    assert_eq!(ends.len(), 7, "{ends:?}");
}
