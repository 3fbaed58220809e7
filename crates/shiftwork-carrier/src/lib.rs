//! SMS text, CMPP and SMPP clients and a gateway simulator; internal to shiftwork-sms.

#![forbid(unsafe_code)]
