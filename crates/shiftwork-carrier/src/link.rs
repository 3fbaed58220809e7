//! One lasting connection to a gateway, in any of the protocols.

mod error;
mod event;
mod session;
mod silence;
mod tls;
mod traced;
mod writes;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use shiftwork::{Executor, Job};
use shiftwork_call::Connector;

pub use self::error::LinkError;
use self::event::Listener;
pub use self::event::{Ack, Event};
use self::session::{Connections, Session};
use self::traced::Traced;
use crate::cmpp::Cmpp;
use crate::message::{Outcome, Refusal, Submission};
use crate::settings::{Bind, LinkSettings, Protocol, SettingError};
use crate::smpp::Smpp;
use crate::smpp::pdu::Role;
use crate::trace::Frame;

/// The longest recipient that every protocol has room for.
const MAX_RECIPIENT: usize = 20;

/// A connection to a gateway, which logs in, tests itself and reconnects until it is closed or
/// dropped. It starts down, and everything that happens to it comes as an [`Event`].
///
/// A link never sends a part again by itself: only its owner can weigh a loss against a repeat.
///
/// ```
/// use shiftwork::Queue;
/// use shiftwork_carrier::simulator::{Family, Options, Simulator};
/// use shiftwork_carrier::{Event, Link, Outcome, Submission};
///
/// let gateway = Simulator::start("127.0.0.1:0", Options::new(Family::Cmpp))?;
/// let settings = gateway.settings();
/// let (connector, pool) = (shiftwork_call::Connector::new()?, shiftwork::Pool::single());
/// let events = Queue::unbounded();
/// let heard = events.clone();
/// let link = Link::start(&connector, &settings, pool.handle(), move |event| drop(heard.put(event)))?;
///
/// assert!(matches!(events.take()?, Event::Up));
/// let part = settings.split("你好")?.part(1, 0);
/// link.submit(7, &Submission { to: &"13800138000".into(), from: None, part: &part, expires_at: None });
/// assert!(matches!(events.take()?, Event::Answer { tag: 7, outcome: Outcome::Accepted(_) }));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Link {
    settings: LinkSettings,
    listener: Listener,
    session: Box<dyn Session>,
}

impl Link {
    /// Starts to connect, and returns at once.
    ///
    /// `on_event` runs on `executor`. If that has one thread, events come in the wire's order.
    pub fn start(
        connector: &Connector,
        settings: &LinkSettings,
        executor: impl Executor + 'static,
        on_event: impl Fn(Event) + Send + Sync + 'static,
    ) -> Result<Self, SettingError> {
        Self::start_traced(connector, settings, executor, on_event, |_| {})
    }

    /// The same, and shows `on_frame` every frame as it is made or read. That runs on any thread,
    /// and must not block.
    pub fn start_traced(
        connector: &Connector,
        settings: &LinkSettings,
        executor: impl Executor + 'static,
        on_event: impl Fn(Event) + Send + Sync + 'static,
        on_frame: impl Fn(Frame<'_>) + Send + Sync + 'static,
    ) -> Result<Self, SettingError> {
        settings.check()?;
        let on_frame = Arc::new(on_frame);
        let listener = Listener {
            executor: Arc::new(executor),
            on_event: Arc::new(on_event),
        };
        let session: Box<dyn Session> = if settings.protocol == Protocol::Smpp {
            let (sender, receiver) = match settings.smpp.bind {
                Bind::Transceiver => (Role::Transceiver, None),
                Bind::Separate => (Role::Transmitter, Some(Role::Receiver)),
                Bind::Transmitter => (Role::Transmitter, None),
            };
            let bound = |role| Traced {
                dialect: Smpp::new(settings, role),
                is_receiver: role == Role::Receiver,
                on_frame: on_frame.clone(),
            };
            Box::new(Connections::open(
                connector,
                settings,
                &listener,
                bound(sender),
                receiver.map(bound),
            )?)
        } else {
            Box::new(Connections::open(
                connector,
                settings,
                &listener,
                Traced {
                    dialect: Cmpp::new(settings),
                    is_receiver: false,
                    on_frame,
                },
                None,
            )?)
        };
        Ok(Self {
            settings: settings.clone(),
            listener,
            session,
        })
    }

    /// Hands over one part, without blocking. Exactly one [`Event::Answer`] with `tag` follows.
    pub fn submit(&self, tag: u64, submission: &Submission<'_>) {
        let outcome = match self.check(submission) {
            Ok(()) if self.session.write(tag, submission) => return,
            Ok(()) => Outcome::NotSent,
            Err(reason) => Outcome::Refused(Refusal {
                code: "invalid".into(),
                reason,
                blames_message: true,
            }),
        };
        let on_event = self.listener.on_event.clone();
        let answer = Job::new(move || on_event(Event::Answer { tag, outcome }));
        if let Err(rejected) = self.listener.executor.post(answer) {
            rejected.into_inner().run();
        }
    }

    /// Waits up to `wait` for answers and for each [`Ack`], then logs out and closes.
    pub fn close(&self, wait: Duration) {
        self.session.close(wait);
    }

    fn check(&self, submission: &Submission<'_>) -> Result<(), String> {
        let Submission { to, from, .. } = *submission;
        let to = &to.text;
        if !(1..=MAX_RECIPIENT).contains(&to.len()) || !to.bytes().all(|byte| byte.is_ascii_digit())
        {
            return Err(format!("the recipient must be 1 to {MAX_RECIPIENT} digits"));
        }
        let checked = from.map_or(Ok(()), |from| self.settings.check_sender(&from.text));
        checked.map_err(|problem| format!("the sender {problem}"))
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Link").field(&self.settings).finish()
    }
}

/// Logs in to a gateway once, and out again. It blocks, and takes no report or inbound message.
pub fn check_login(settings: &LinkSettings) -> Result<(), LinkError> {
    let platform = shiftwork::Platform::new();
    let connector = Connector::on(&platform).map_err(LinkError::local)?;
    let results = shiftwork::Queue::bounded(1);
    let first = results.clone();
    let link = Link::start(
        &connector,
        settings,
        platform.workers(),
        move |event| match event {
            Event::Up => drop(first.try_put(Ok(()))),
            Event::Down(error) => drop(first.try_put(Err(error))),
            _ => {}
        },
    );
    let link = link.map_err(LinkError::local)?;
    let result = results.take().expect("the queue is never closed");
    link.close(Duration::from_secs(2));
    result
}
