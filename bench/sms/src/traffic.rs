//! The messages that the workloads send, and the requests that carry them to Shiftwork.

use std::ops::Range;

use crate::client;

const SHORT: &str = "Your order has shipped";
/// Too long for the 70 characters of one part in UCS-2.
const CHINESE: &str = "您好，您的订单已经发货，预计明天下午送达，请保持电话畅通。\
    如需修改收货地址或者配送时间，请在今晚十点之前登录网站办理。感谢您的支持，祝您生活愉快，欢迎再次光临。";

/// Hands out numbers that have had no message yet.
#[derive(Default)]
pub struct Recipients {
    used: u64,
}

impl Recipients {
    pub fn take(&mut self, count: usize) -> Range<u64> {
        let first = 8_613_800_000_000 + self.used;
        self.used += count as u64;
        first..first + count as u64
    }
}

pub struct Message {
    pub to: u64,
    pub text: &'static str,
    pub parts: usize,
    /// Further members of its JSON object, each after a comma.
    fields: String,
}

impl Message {
    /// The usual traffic: each has a key, and one in five is Chinese and has two parts.
    pub fn usual(to: u64) -> Self {
        match to % 5 {
            0 => Self::new(to, CHINESE, 2).with_key(),
            _ => Self::short(to),
        }
    }

    /// One part, with a key.
    pub fn short(to: u64) -> Self {
        Self::new(to, SHORT, 1).with_key()
    }

    /// An urgent login code, with no key.
    pub fn code(to: u64) -> Self {
        Self::new(to, "Code 482913", 1).with("priority", "urgent")
    }

    pub fn with_key(self) -> Self {
        let key = format!("order-{}", self.to);
        self.with("key", &key)
    }

    /// Puts it in a campaign that has no other message.
    pub fn in_own_campaign(self) -> Self {
        let campaign = own_campaign(self.to);
        self.with("campaign", &campaign)
    }

    /// Adds a field whose value needs no escapes.
    pub fn with(mut self, field: &str, value: &str) -> Self {
        self.fields += &format!(r#","{field}":"{value}""#);
        self
    }

    pub fn request(&self) -> String {
        client::post("/v1/messages", &self.json())
    }

    fn new(to: u64, text: &'static str, parts: usize) -> Self {
        Self {
            to,
            text,
            parts,
            fields: String::new(),
        }
    }

    fn json(&self) -> String {
        let (to, text, fields) = (self.to, self.text, &self.fields);
        format!(r#"{{"to":"{to}","text":"{text}"{fields}}}"#)
    }
}

/// The campaign of [`Message::in_own_campaign`].
pub fn own_campaign(to: u64) -> String {
    format!("campaign-{to}")
}

pub fn parts(messages: &[Message]) -> usize {
    messages.iter().map(|message| message.parts).sum()
}

/// The fewest requests that carry the messages.
pub fn batches(messages: &[Message]) -> Vec<String> {
    let batch = |messages: &[Message]| {
        let objects: Vec<_> = messages.iter().map(Message::json).collect();
        let body = format!(r#"{{"messages":[{}]}}"#, objects.join(","));
        client::post("/v1/messages/batch", &body)
    };
    messages.chunks(1000).map(batch).collect()
}
