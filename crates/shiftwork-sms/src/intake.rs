//! Messages as applications hand them in, over HTTP or in the `sms_send` table.

mod fields;
mod table;

pub(crate) use self::fields::NewMessage;
pub(crate) use self::table::{POLL, take_rows};
