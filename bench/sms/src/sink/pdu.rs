//! The little of SMPP 3.4 that the sink reads and writes.

pub const RESPONSE: u32 = 0x8000_0000;
pub const SUBMIT_SM: u32 = 0x04;
pub const DELIVER_SM: u32 = 0x05;
pub const DELIVER_SM_RESP: u32 = DELIVER_SM | RESPONSE;
pub const BIND_TRANSCEIVER: u32 = 0x09;

const HEADER: usize = 16;
/// Bits of `esm_class`.
const IS_RECEIPT: u8 = 0x04;
const HAS_USER_DATA_HEADER: u8 = 0x40;

pub struct Pdu<'a> {
    pub command: u32,
    pub status: u32,
    pub sequence: u32,
    pub body: &'a [u8],
}

impl<'a> Pdu<'a> {
    /// Takes a PDU off the front of `input`, if all of it has come.
    pub fn take(input: &mut &'a [u8]) -> Option<Self> {
        let header: &[[u8; 4]; 4] = input.as_chunks().0.first_chunk()?;
        let [length, command, status, sequence] = header.map(u32::from_be_bytes);
        let body = &input.split_off(..length as usize)?[HEADER..];
        Some(Self {
            command,
            status,
            sequence,
            body,
        })
    }

    /// The account of a bind.
    pub fn system_id(&self) -> &'a str {
        Fields(self.body).text()
    }

    pub fn response(&self, body: &str) -> Vec<u8> {
        encode(self.command | RESPONSE, self.sequence, body.as_bytes())
    }
}

pub struct Submission {
    pub recipient: u64,
    /// Its place in its message, from 1.
    pub part: u8,
    pub wants_report: bool,
}

impl Submission {
    pub fn parse(body: &[u8]) -> Self {
        let mut fields = Fields(body);
        let _service_type = fields.text();
        let _source = fields.address();
        let recipient = fields.address().parse().expect("a number");
        let [esm_class, _protocol, _priority] = fields.bytes();
        let _times = [fields.text(), fields.text()];
        let [registered_delivery, _replace, _coding, _canned, _length] = fields.bytes();
        let part = match esm_class & HAS_USER_DATA_HEADER {
            0 => 1,
            // The header starts with its length, and a concatenation ends with the part's place.
            _ => fields.0[usize::from(fields.0[0])],
        };
        Self {
            recipient,
            part,
            wants_report: registered_delivery & 1 != 0,
        }
    }
}

/// Says that the part with this id was delivered.
pub fn report(sequence: u32, recipient: u64, id: usize) -> Vec<u8> {
    let text = format!(
        "id:{id} sub:001 dlvrd:001 submit date:2601010900 done date:2601010900 \
         stat:DELIVRD err:000 text:"
    );
    deliver_sm(sequence, recipient, IS_RECEIPT, &text)
}

/// A message from a handset.
pub fn reply(sequence: u32, handset: u64) -> Vec<u8> {
    deliver_sm(sequence, handset, 0, "Thank you")
}

fn deliver_sm(sequence: u32, handset: u64, esm_class: u8, text: &str) -> Vec<u8> {
    let mut body = format!("\0\x01\x01{handset}\0\0\0{}\0", super::SENDER).into_bytes();
    body.extend([esm_class, 0, 0, 0, 0, 0, 0, 0, 0, text.len() as u8]);
    body.extend(text.as_bytes());
    encode(DELIVER_SM, sequence, &body)
}

fn encode(command: u32, sequence: u32, body: &[u8]) -> Vec<u8> {
    let header = [(HEADER + body.len()) as u32, command, 0, sequence];
    [header.map(u32::to_be_bytes).as_flattened(), body].concat()
}

/// What is left of a body.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn bytes<const N: usize>(&mut self) -> [u8; N] {
        let (bytes, rest) = self.0.split_first_chunk().expect("a whole body");
        self.0 = rest;
        *bytes
    }

    fn text(&mut self) -> &'a str {
        let text = std::ffi::CStr::from_bytes_until_nul(self.0).expect("a C string");
        self.0 = &self.0[text.count_bytes() + 1..];
        text.to_str().expect("ASCII")
    }

    fn address(&mut self) -> &'a str {
        let [_type_of_number, _numbering_plan] = self.bytes();
        self.text()
    }
}
