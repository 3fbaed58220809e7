//! Reports and inbound messages.

use shiftwork_carrier::simulator::Reaction;
use shiftwork_carrier::{Bind, Delivery, Event, Protocol, ReceiptIds, join};

use crate::support::{Probe, TO, each_protocol, eventually, faults, gateway};

#[test]
fn a_report_matches_its_answer_and_is_owed_until_it_is_stored() {
    each_protocol(|gateway, settings| {
        let probe = Probe::up(&settings);
        gateway.script([Reaction::Undeliverable]);
        probe.submit(1, "a");
        let id = probe.accepted();

        let (report, ack) = probe.report();
        assert_eq!(
            (&report.id, &report.recipient.text[..], report.state),
            (&id, TO, Delivery::Undelivered)
        );
        drop(ack);
        // Only SMPP has a way to say "later". CMPP's report just stays unanswered.
        let _held = (settings.protocol == Protocol::Smpp).then(|| probe.report());
        gateway.disconnect();
        let (on_the_next_connection, ack) = probe.report();
        assert_eq!(on_the_next_connection, report);

        assert_eq!(gateway.stats().unacknowledged, 1);
        ack.stored();
        eventually(|| gateway.stats().unacknowledged == 0);
    });
}

#[test]
fn reports_may_come_early_and_twice() {
    each_protocol(|gateway, settings| {
        gateway.set_faults(faults(|faults| {
            (faults.early_reports, faults.repeated_reports) = (1.0, 1.0)
        }));
        let probe = Probe::up(&settings);
        probe.submit(1, "a");
        let (first, second) = (probe.report(), probe.report());
        assert_eq!(first.0, second.0);
        assert_eq!(
            (first.0.id, first.0.state),
            (probe.accepted(), Delivery::Delivered)
        );
    });
}

#[test]
fn a_report_may_come_on_another_connection() {
    each_protocol(|gateway, settings| {
        gateway.set_faults(faults(|faults| faults.cross_reports = true));
        let (sender, other) = (Probe::up(&settings), Probe::up(&settings));
        sender.submit(1, "a");
        assert_eq!(other.report().0.id, sender.accepted());
    });
}

#[test]
fn separate_binds_send_on_one_connection_and_receive_on_the_other() {
    let (gateway, mut settings) = gateway(Protocol::Smpp);
    (settings.smpp.bind, settings.smpp.receipt_ids) = (Bind::Separate, ReceiptIds::HexDecimal);
    let probe = Probe::up(&settings);
    assert_eq!(gateway.stats().connections, 2);
    gateway.script([Reaction::AcceptAs {
        answer: "1c2d3e4f".into(),
        report: "0472727119".into(),
    }]);
    probe.submit(1, "a");
    let keys = [(); 2].map(|()| match probe.next() {
        Event::Answer {
            outcome: shiftwork_carrier::Outcome::Accepted(id),
            ..
        } => id.key,
        Event::Report(report, _) => report.id.key,
        other => panic!("{other:?}"),
    });
    assert_eq!(keys, ["1c2d3e4f"; 2]);
}

#[test]
fn inbound_parts_that_come_out_of_order_join_up() {
    each_protocol(|gateway, settings| {
        let probe = Probe::up(&settings);
        let text: String = ('一'..).take(150).collect();
        gateway.send_inbound_parts(TO, "10690001", &text, &[3, 1, 2]);
        let mut parts = [(); 3].map(|()| probe.inbound());
        assert_eq!([&parts[0].from.text, &parts[0].to], [TO, "10690001"]);
        assert_eq!(
            parts[0]
                .part
                .concat
                .map(|concat| (concat.number, concat.total)),
            Some((3, 3))
        );
        parts.sort_by_key(|inbound| inbound.part.concat.unwrap().number);
        assert_eq!(
            join(
                parts
                    .iter()
                    .map(|inbound| (inbound.part.encoding, &inbound.part.bytes[..]))
            ),
            text
        );
        eventually(|| gateway.stats().unacknowledged == 0);
    });
}
