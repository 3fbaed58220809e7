-- Public: an application sends a message by inserting a row. No constraint refuses a bad one, as
-- that would fail the application's own transaction: it goes to history, with its cause.
CREATE TABLE sms_send (
    id BIGSERIAL PRIMARY KEY,
    recipient TEXT,
    text TEXT,
    sender TEXT,
    priority TEXT,
--sqlite send_at TEXT,
--sqlite expires_at TEXT,
--postgres send_at TIMESTAMPTZ,
--postgres expires_at TIMESTAMPTZ,
    campaign TEXT,
    reference TEXT,
    key TEXT
);
CREATE INDEX sms_send_urgent ON sms_send (id) WHERE priority = 'urgent';
