//! Logins and submissions.

use std::collections::HashSet;
use std::net::TcpStream;
use std::time::Duration;

use shiftwork_carrier::simulator::{Faults, Reaction};
use shiftwork_carrier::{Event, LinkSettings, Outcome, Protocol, check_login};

use crate::support::{
    PATIENCE, Probe, TO, each_protocol, eventually, faults, gateway, without_reports,
};

#[test]
fn the_parts_of_a_message_share_a_reference_and_no_sequence_number() {
    each_protocol(|gateway, settings| {
        let probe = Probe::up(&without_reports(settings));
        let text = "你好😀".repeat(40);
        probe.submit(1, &text);
        let ids = [(); 3].map(|()| probe.accepted().text);

        let parts = gateway.accepted();
        assert_eq!(
            parts.iter().map(|part| &part.text[..]).collect::<String>(),
            text
        );
        assert_eq!(
            parts
                .iter()
                .map(|part| part.sequence)
                .collect::<HashSet<_>>()
                .len(),
            3
        );
        for ((part, id), number) in parts.iter().zip(ids).zip(1..) {
            assert_eq!(
                (part.part, part.parts, part.reference),
                (number, 3, Some(42))
            );
            assert_eq!([&part.id, &part.to, &part.from], [&id, TO, "10690001"]);
        }
    });
}

#[test]
fn each_kind_of_refusal_has_its_outcome() {
    each_protocol(|gateway, settings| {
        let probe = Probe::up(&LinkSettings {
            retry_codes: vec![101],
            ..settings
        });
        gateway.script([
            Reaction::Throttle,
            Reaction::Error,
            Reaction::Refuse,
            Reaction::Status(102),
            Reaction::Status(101),
        ]);
        assert!(matches!(probe.send("a"), Outcome::Throttled(_)));
        assert!(matches!(probe.send("a"), Outcome::Retry(_)));
        assert!(
            matches!(probe.send("a"), Outcome::Refused(it) if it.blames_message && it.reason.contains("recipient"))
        );
        assert!(matches!(probe.send("a"), Outcome::Refused(it) if !it.blames_message));
        assert!(matches!(probe.send("a"), Outcome::Retry(_)));
        assert_eq!(gateway.accepted(), []);
    });
}

#[test]
fn what_does_not_fit_the_protocol_is_refused_unsent() {
    each_protocol(|gateway, settings| {
        let probe = Probe::up(&settings);
        for to in ["", "138\x00", &"1".repeat(22)] {
            probe.submit_part(1, to, &settings.split("a").unwrap().part(1, 0));
            assert!(matches!(probe.answer().1, Outcome::Refused(it) if it.code == "invalid"));
        }
        assert_eq!(gateway.stats().submitted, 0);
    });
}

#[test]
fn a_full_window_takes_nothing_more() {
    each_protocol(|gateway, settings| {
        let probe = Probe::up(&LinkSettings {
            window: 2,
            ..settings
        });
        gateway.script([Reaction::Ignore, Reaction::Ignore]);
        (1..=3).for_each(|tag| probe.submit(tag, "a"));
        assert_eq!(probe.answer(), (3, Outcome::NotSent));
    });
}

#[test]
fn a_slow_gateway_gets_each_message_once_and_no_more_than_the_window() {
    each_protocol(|gateway, settings| {
        gateway.set_faults(faults(|faults| faults.pace = Duration::from_millis(4)));
        let probe = Probe::up(&LinkSettings {
            window: 4,
            ..without_reports(settings)
        });
        for n in 0..104 {
            if n >= 4 {
                probe.accepted();
            }
            if n < 100 {
                probe.submit(n, &n.to_string());
            }
        }
        assert!(
            gateway
                .accepted()
                .into_iter()
                .map(|part| part.text)
                .eq((0..100).map(|n| n.to_string()))
        );
        assert!(gateway.stats().most_unanswered <= 4);
    });
}

#[test]
fn a_late_answer_comes_with_the_tag_of_its_own_write() {
    each_protocol(|gateway, settings| {
        let probe = Probe::up(&LinkSettings {
            response_timeout: Duration::from_millis(300),
            ..without_reports(settings)
        });
        gateway.stall(PATIENCE);
        for tag in [7, 8] {
            probe.submit(tag, "a");
            assert!(
                matches!(probe.answer(), (found, Outcome::Unknown(why)) if found == tag && why.contains("within 300ms"))
            );
        }
        gateway.script([Reaction::Throttle]);
        gateway.stall(Duration::ZERO);
        assert!(matches!(
            probe.next(),
            Event::LateAnswer {
                tag: 7,
                outcome: Outcome::Throttled(_)
            }
        ));
        assert!(
            matches!(probe.next(), Event::LateAnswer { tag: 8, outcome: Outcome::Accepted(id) } if id.text == gateway.accepted()[0].id)
        );
    });
}

#[test]
fn a_cut_or_garbage_leaves_the_outcome_unknown_and_the_link_comes_back() {
    for (reaction, accepted) in [
        (Reaction::CutBefore, 0),
        (Reaction::CutAfter, 1),
        (Reaction::Garbage, 1),
    ] {
        each_protocol(|gateway, settings| {
            let probe = Probe::up(&without_reports(settings));
            gateway.script([reaction.clone()]);
            assert!(matches!(probe.send("a"), Outcome::Unknown(_)));
            probe.wait_up();
            assert_eq!(gateway.stats().accepted, accepted);
            assert!(matches!(probe.send("b"), Outcome::Accepted(_)));
        });
    }
}

#[test]
fn heartbeats_keep_an_idle_link_and_find_a_dead_one() {
    each_protocol(|gateway, settings| {
        let (heartbeat, response_timeout) = (Duration::from_millis(20), Duration::from_millis(500));
        let probe = Probe::up(&LinkSettings {
            heartbeat,
            response_timeout,
            ..settings
        });
        std::thread::sleep(Duration::from_millis(700));
        assert_eq!(gateway.stats().logins, 1);
        gateway.stall(PATIENCE);
        assert!(probe.down().to_string().contains("heartbeats"));
        gateway.stall(Duration::ZERO);
        probe.wait_up();
    });
}

#[test]
fn a_gateway_that_answers_heartbeats_but_no_submissions_gets_a_new_connection() {
    each_protocol(|gateway, settings| {
        let probe = Probe::up(&LinkSettings {
            response_timeout: Duration::from_millis(300),
            ..without_reports(settings)
        });
        gateway.script(vec![Reaction::Ignore; 3]);
        for _ in 0..2 {
            assert!(matches!(probe.send("a"), Outcome::Unknown(_)));
        }
        assert_eq!(gateway.stats().logins, 1);

        probe.submit(1, "a");
        let error = loop {
            match probe.next() {
                Event::Down(error) => break error,
                Event::Answer { .. } => {}
                other => panic!("{other:?}"),
            }
        };
        assert_eq!(
            error.to_string(),
            "the gateway stopped answering submissions"
        );
        eventually(|| gateway.stats().logins == 2);
    });
}

#[test]
fn a_refused_login_is_explained_sends_nothing_and_is_tried_again() {
    each_protocol(|gateway, settings| {
        gateway.set_faults(faults(|faults| faults.refuse_logins = true));
        let probe = Probe::start(&settings);
        let error = probe.down();
        assert!(
            error.is_login_refused() && error.to_string().contains("password is wrong"),
            "{error}"
        );
        assert_eq!(probe.send("a"), Outcome::NotSent);
        gateway.set_faults(Faults::default());
        probe.wait_up();
    });
}

#[test]
fn a_gateway_that_has_forgotten_the_bind_gets_a_new_one() {
    let (gateway, settings) = gateway(Protocol::Smpp);
    let probe = Probe::up(&settings);
    gateway.script([Reaction::Status(4)]);
    assert_eq!(probe.send("a"), Outcome::NotSent);
    eventually(|| gateway.stats().logins == 2);
}

#[test]
fn a_login_check_tells_its_failures_apart_and_takes_no_message() {
    each_protocol(|gateway, settings| {
        gateway.send_inbound(TO, "10690001", "STOP");
        check_login(&settings).unwrap();
        eventually(|| gateway.stats().connections == 0);
        assert_eq!(gateway.stats().unacknowledged, 1);

        let wrong = check_login(&LinkSettings {
            password: "guess".into(),
            ..settings
        });
        assert!(wrong.unwrap_err().is_login_refused());
    });

    // The near end of a connection holds a port on which nothing can listen.
    let (gateway, settings) = gateway(Protocol::Smpp);
    let holder = TcpStream::connect(gateway.address()).unwrap();
    let address = holder.local_addr().unwrap().to_string();
    let error = check_login(&LinkSettings {
        address,
        ..settings
    })
    .unwrap_err();
    assert!(!error.is_login_refused() && error.to_string().starts_with("nothing is listening"));
}

#[test]
fn closing_waits_for_answers_and_logs_out() {
    each_protocol(|gateway, settings| {
        gateway.set_faults(faults(|faults| faults.delay = Duration::from_millis(50)));
        let probe = Probe::up(&without_reports(settings));
        probe.submit(1, "a");
        probe.link.close(PATIENCE);
        probe.accepted();
        assert_eq!(gateway.stats().connections, 0);
        assert_eq!(probe.send("b"), Outcome::NotSent);
    });
}
