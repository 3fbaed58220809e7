use std::io::{self, Read};
use std::time::{Duration, Instant};

use shiftwork::{Pool, Queue};
use shiftwork_call::Connector;
use shiftwork_carrier::simulator::{Family, Faults, Options, Simulator};
use shiftwork_carrier::{
    Ack, Event, GatewayId, Inbound, Link, LinkError, LinkSettings, Outcome, Part, Protocol, Report,
    Submission,
};

pub(crate) const PATIENCE: Duration = Duration::from_secs(30);
pub(crate) const TO: &str = "13800138000";

/// A link, and its events in order.
pub(crate) struct Probe {
    pub(crate) link: Link,
    settings: LinkSettings,
    events: Queue<Event>,
    _pool: Pool,
}

/// Runs `test` against a simulator in each protocol, with settings that reconnect quickly.
pub(crate) fn each_protocol(test: impl Fn(&Simulator, LinkSettings)) {
    for protocol in [Protocol::Cmpp2, Protocol::Cmpp3, Protocol::Smpp] {
        println!("with {protocol}");
        let (gateway, settings) = gateway(protocol);
        test(&gateway, settings);
    }
}

pub(crate) fn gateway(protocol: Protocol) -> (Simulator, LinkSettings) {
    let family = if protocol == Protocol::Smpp {
        Family::Smpp
    } else {
        Family::Cmpp
    };
    let options = Options {
        login: Some(("9001".into(), "secret".into())),
        ..Options::new(family)
    };
    let gateway = Simulator::start("127.0.0.1:0", options).unwrap();
    let settings = LinkSettings {
        protocol,
        reconnect: Duration::from_millis(5),
        ..gateway.settings()
    };
    (gateway, settings)
}

pub(crate) fn without_reports(settings: LinkSettings) -> LinkSettings {
    LinkSettings {
        reports: false,
        ..settings
    }
}

pub(crate) fn faults(change: impl FnOnce(&mut Faults)) -> Faults {
    let mut faults = Faults::default();
    change(&mut faults);
    faults
}

/// The next frame of either protocol.
pub(crate) fn read_frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut len = [0; 4];
    from.read_exact(&mut len)?;
    let mut frame = len.to_vec();
    frame.resize(u32::from_be_bytes(len) as usize, 0);
    from.read_exact(&mut frame[4..])?;
    Ok(frame)
}

#[track_caller]
pub(crate) fn eventually(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true");
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Probe {
    pub(crate) fn start(settings: &LinkSettings) -> Self {
        let (pool, events) = (Pool::single(), Queue::unbounded());
        let heard = events.clone();
        let link = Link::start(
            &Connector::new().unwrap(),
            settings,
            pool.handle(),
            move |event| drop(heard.put(event)),
        );
        Self {
            link: link.unwrap(),
            settings: settings.clone(),
            events,
            _pool: pool,
        }
    }

    pub(crate) fn up(settings: &LinkSettings) -> Self {
        let probe = Self::start(settings);
        probe.wait_up();
        probe
    }

    #[track_caller]
    pub(crate) fn next(&self) -> Event {
        self.events.take_timeout(PATIENCE).expect("an event")
    }

    #[track_caller]
    pub(crate) fn wait_up(&self) {
        loop {
            match self.next() {
                Event::Up => return,
                Event::Down(error) => println!("down: {error}"),
                other => panic!("{other:?}"),
            }
        }
    }

    pub(crate) fn submit_part(&self, tag: u64, to: &str, part: &Part) {
        self.link.submit(
            tag,
            &Submission {
                to: &to.into(),
                from: None,
                part,
                expires_at: None,
            },
        );
    }

    /// Submits every part of `text`, with tags from `tag` up.
    pub(crate) fn submit(&self, tag: u64, text: &str) {
        for (part, tag) in self.settings.split(text).unwrap().parts(42).zip(tag..) {
            self.submit_part(tag, TO, &part);
        }
    }

    /// Submits a short text and awaits its answer.
    #[track_caller]
    pub(crate) fn send(&self, text: &str) -> Outcome {
        self.submit(1, text);
        self.answer().1
    }

    /// The next answer, whatever the link's state does meanwhile.
    #[track_caller]
    pub(crate) fn answer(&self) -> (u64, Outcome) {
        loop {
            match self.next() {
                Event::Answer { tag, outcome } => return (tag, outcome),
                Event::Up | Event::Down(_) => {}
                other => panic!("{other:?}"),
            }
        }
    }

    #[track_caller]
    pub(crate) fn accepted(&self) -> GatewayId {
        match self.answer().1 {
            Outcome::Accepted(id) => id,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub(crate) fn down(&self) -> LinkError {
        match self.next() {
            Event::Down(error) => error,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    pub(crate) fn report(&self) -> (Report, Ack) {
        loop {
            match self.next() {
                Event::Report(report, ack) => return (report, ack),
                Event::Up | Event::Down(_) => {}
                other => panic!("{other:?}"),
            }
        }
    }

    #[track_caller]
    pub(crate) fn inbound(&self) -> Inbound {
        match self.next() {
            Event::Inbound(inbound, ack) => {
                ack.stored();
                inbound
            }
            other => panic!("{other:?}"),
        }
    }
}
