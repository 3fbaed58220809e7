//! Reports and replies as odd gateways write them, from an SMSC that each test plays frame by frame.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use super::*;

on_both_stores!(
    a_receipt_is_read_however_it_is_dressed,
    an_id_is_found_in_another_case_or_base_even_before_its_answer,
    a_parameter_may_keep_the_base_of_the_answer,
    an_early_report_never_settles_another_message,
    a_guess_waits_for_the_handsets_other_answers,
    a_repeat_in_another_form_proves_nothing_of_a_lost_answer,
    swapped_addresses_keep_the_uses_of_one_id_apart,
    words_that_are_not_final_leave_a_message_sent,
    a_stop_is_understood_in_any_alphabet,
    a_wide_reference_uses_all_its_bits,
);

const OTHER: &str = "13900139000";
const SENDER: &str = "10690001";

const SUBMIT_SM: u32 = 4;
const DELIVER_SM: u32 = 5;
const RESPONSE: u32 = 0x8000_0000;

/// The service, and the gateway's end of its one link.
struct Rig {
    link: TcpStream,
    process: Process,
}

/// A message whose one part the gateway has read, and not yet answered.
struct Unanswered {
    message: MessageId,
    sequence: u32,
}

impl Rig {
    fn start(database: &str, more: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let settings = format!(
            "opt_out_keywords = [\"STOP\", \"iptal\"]\n[[gateway]]\nname = \"main\"\n\
             protocol = \"smpp\"\naddress = \"{}\"\naccount = \"shop\"\npassword = \"secret\"\n\
             sender = \"{SENDER}\"\nheartbeat = \"1h\"\n{more}",
            listener.local_addr().unwrap()
        );
        let process = Process::serve(database, &settings);
        let link = listener.accept().unwrap().0;
        link.set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        let mut rig = Self { link, process };
        let sequence = rig.expect(9);
        rig.write(9 | RESPONSE, sequence, b"\0");
        rig
    }

    /// Reads a frame, and gives its sequence number.
    fn expect(&mut self, command: u32) -> u32 {
        let mut header = [[0; 4]; 4];
        self.link.read_exact(header.as_flattened_mut()).unwrap();
        let [len, found, status, sequence] = header.map(u32::from_be_bytes);
        self.link
            .read_exact(&mut vec![0; len as usize - 16])
            .unwrap();
        assert_eq!((found, status), (command, 0));
        sequence
    }

    fn write(&mut self, command: u32, sequence: u32, body: &[u8]) {
        let header = [16 + body.len() as u32, command, 0, sequence].map(u32::to_be_bytes);
        self.link
            .write_all(&[header.as_flattened(), body].concat())
            .unwrap();
    }

    fn submit(&mut self, to: &str) -> Unanswered {
        Unanswered {
            message: self.process.send(draft(to, "hello")),
            sequence: self.expect(SUBMIT_SM),
        }
    }

    fn answer(&mut self, part: Unanswered, id: &str) -> MessageId {
        self.write(
            SUBMIT_SM | RESPONSE,
            part.sequence,
            format!("{id}\0").as_bytes(),
        );
        eventually("the answer", || {
            self.process.status(part.message) != Status::Sending
        });
        part.message
    }

    fn send(&mut self, to: &str, id: &str) -> MessageId {
        let part = self.submit(to);
        self.answer(part, id)
    }

    /// Returns once the service has stored it.
    fn deliver(&mut self, [from, to]: [&str; 2], flags: [u8; 2], text: &[u8], parameters: &[u8]) {
        let [esm_class, coding] = flags;
        let mut body = format!("\0\x01\x01{from}\0\0\0{to}\0").into_bytes();
        body.extend([esm_class, 0, 0, 0, 0, 0, 0, coding, 0, text.len() as u8]);
        self.write(DELIVER_SM, 1, &[&body, text, parameters].concat());
        self.expect(DELIVER_SM | RESPONSE);
    }

    fn report(&mut self, addresses: [&str; 2], id: &str, stat: &str) {
        let text = format!("id:{id} stat:{stat} err:000 text:");
        self.deliver(addresses, [0x04, 0], text.as_bytes(), &[]);
    }

    fn statuses<const N: usize>(&self, messages: [MessageId; N]) -> [Status; N] {
        messages.map(|id| self.process.status(id))
    }
}

fn a_receipt_is_read_however_it_is_dressed(database: &str) {
    let mut rig = Rig::start(database, "");
    for (esm_class, header) in [(0x44, &[5, 0, 3, 0x2A, 1, 1][..]), (0x08, &[])] {
        let message = rig.send(TO, "7001");
        let text = [header, b"id:7001 stat:DELIVRD err:000 text:"].concat();
        rig.deliver([TO, SENDER], [esm_class, 0], &text, &[]);
        assert_eq!(rig.statuses([message]), [Status::Delivered]);
    }
}

fn an_id_is_found_in_another_case_or_base_even_before_its_answer(database: &str) {
    let mut rig = Rig::start(database, "");
    for (answered, reported) in [("SAR-77-abcdef01-1", "SAR-77-ABCDEF01-1"), ("1b59", "7001")] {
        let first = rig.send(TO, answered);
        rig.report([TO, SENDER], reported, "DELIVRD");
        let part = rig.submit(OTHER);
        rig.report([OTHER, SENDER], reported, "UNDELIV");
        let second = rig.answer(part, answered);
        assert_eq!(
            rig.statuses([first, second]),
            [Status::Delivered, Status::Undelivered]
        );
    }
    assert_eq!(rig.process.count("sms_stray_report"), 0);
}

fn a_parameter_may_keep_the_base_of_the_answer(database: &str) {
    let mut rig = Rig::start(database, "smpp.receipt_ids = \"hex-decimal\"");
    let message = rig.send(TO, "10000020");
    let parameters = b"\x00\x1E\x00\x0910000020\0\x04\x27\x00\x01\x02";
    rig.deliver([TO, SENDER], [0x04, 0], b"", parameters);
    assert_eq!(rig.statuses([message]), [Status::Delivered]);
}

fn an_early_report_never_settles_another_message(database: &str) {
    let mut rig = Rig::start(database, "");
    for (to, older_id, id) in [(TO, "10", "16"), (OTHER, "20", "32"), (TO, "xy", "XY")] {
        let older = rig.send(TO, older_id);
        let part = rig.submit(to);
        rig.report([to, SENDER], id, "DELIVRD");
        let newer = rig.answer(part, id);
        assert_eq!(
            rig.statuses([older, newer]),
            [Status::Sent, Status::Delivered]
        );
    }
}

fn a_guess_waits_for_the_handsets_other_answers(database: &str) {
    let mut rig = Rig::start(database, "");
    let older = rig.send(TO, "10");
    let part = rig.submit(TO);
    rig.report([TO, SENDER], "16", "DELIVRD");
    assert_eq!(rig.statuses([older]), [Status::Sent]);
    let newer = rig.answer(part, "11");
    assert_eq!(
        rig.statuses([older, newer]),
        [Status::Delivered, Status::Sent]
    );
}

fn a_repeat_in_another_form_proves_nothing_of_a_lost_answer(database: &str) {
    let mut rig = Rig::start(database, "");
    let older = rig.send(TO, "xy");
    rig.report([TO, SENDER], "XY", "DELIVRD");
    let part = rig.submit(TO);
    // A generic_nack with no status is no answer.
    rig.write(RESPONSE, part.sequence, b"");
    rig.process.wait_for(part.message, Status::Unknown);

    rig.report([TO, SENDER], "XY", "DELIVRD");
    assert_eq!(
        rig.statuses([older, part.message]),
        [Status::Delivered, Status::Unknown]
    );
    rig.report([TO, SENDER], "XZ", "UNDELIV");
    assert_eq!(rig.statuses([part.message]), [Status::Undelivered]);
}

fn swapped_addresses_keep_the_uses_of_one_id_apart(database: &str) {
    let mut rig = Rig::start(database, "");
    let older = rig.send(TO, "7001");
    let part = rig.submit(OTHER);
    rig.report([SENDER, OTHER], "7001", "UNDELIV");
    let newer = rig.answer(part, "7001");
    assert_eq!(
        rig.statuses([older, newer]),
        [Status::Sent, Status::Undelivered]
    );
    rig.report([SENDER, TO], "7001", "DELIVRD");
    assert_eq!(
        rig.statuses([older, newer]),
        [Status::Delivered, Status::Undelivered]
    );
}

fn words_that_are_not_final_leave_a_message_sent(database: &str) {
    let words = "delivered_states = [\"0\"]\npending_states = [\"SENT\"]";
    let mut rig = Rig::start(database, words);
    let message = rig.send(TO, "7001");
    for stat in ["ACKED", "BUFFERD", "SENT"] {
        rig.report([TO, SENDER], "7001", stat);
        assert_eq!(rig.statuses([message]), [Status::Sent], "{stat}");
    }
    rig.report([TO, SENDER], "7001", "0");
    assert_eq!(rig.statuses([message]), [Status::Delivered]);
}

fn a_stop_is_understood_in_any_alphabet(database: &str) {
    let mut rig = Rig::start(database, "");
    rig.deliver([TO, SENDER], [0x40, 0], b"\x03\x24\x01\x01\x1BIPTAL", &[]);
    rig.deliver([OTHER, SENDER], [0, 0x48], b"\0S\0T\0O\0P", &[]);
    let texts = rig
        .process
        .column::<String>("SELECT text FROM sms_inbound ORDER BY id");
    assert_eq!(texts, ["İPTAL", "STOP"]);
    assert_eq!(rig.process.count("sms_opt_out"), 2);
}

fn a_wide_reference_uses_all_its_bits(database: &str) {
    let main = smpp();
    let more = "window = 512\nreports = false\nsmpp.concatenation = \"udh16\"";
    let process = Process::serve(database, &gateway("main", &main, more));
    process.send_all((0..1000).map(|_| draft(TO, &"a".repeat(161))).collect());
    process.wait_for_count(1000, Status::Sent);
    let references = main.accepted().into_iter().map(|it| it.reference);
    assert_eq!(
        std::collections::HashSet::<_>::from_iter(references).len(),
        1000
    );
}
