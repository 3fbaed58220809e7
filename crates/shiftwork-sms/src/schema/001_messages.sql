-- Times are Unix milliseconds by the database's clock. Only `sms_send` and the views are public.

-- A row for each message, from intake to retention. Its id is that of its item in the outbox.
CREATE TABLE sms_message (
    id BIGINT PRIMARY KEY,
    recipient TEXT NOT NULL,
    sender TEXT,
    -- As it goes out, signature and footer included. Empty once erased.
    text TEXT NOT NULL,
    priority TEXT NOT NULL,
    campaign TEXT,
    reference TEXT,
    -- The API key that sent it, to which `key` is scoped.
    owner TEXT,
    key TEXT,
    -- The import that stored it, and its place among that campaign's rows for this recipient.
    import BIGINT,
    place BIGINT,
    -- Never 'scheduled': that is 'queued' before `send_at`.
    status TEXT NOT NULL,
    parts BIGINT NOT NULL,
    attempts BIGINT NOT NULL DEFAULT 0,
    -- Attempts since it was stored, revived or retried.
    round_attempts BIGINT NOT NULL DEFAULT 0,
    revivals BIGINT NOT NULL DEFAULT 0,
    possible_duplicate BOOLEAN NOT NULL DEFAULT FALSE,
    paused BOOLEAN NOT NULL DEFAULT FALSE,
    -- Its campaign was canceled too late for it, so no part of it is to be repeated.
    withdrawn BOOLEAN NOT NULL DEFAULT FALSE,
    gateway TEXT,
    error_code TEXT,
    error TEXT,
    -- While it is 'unknown': the logged-in time left to wait, as of `patience_at`.
    patience BIGINT,
    patience_at BIGINT,
    created_at BIGINT NOT NULL,
    send_at BIGINT,
    -- When it may next be tried.
    due_at BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    sent_at BIGINT,
    -- Set when it enters history.
    finished_at BIGINT,
    updated_at BIGINT NOT NULL,
    -- How often it has been saved since it was stored. A change to its writes counts too, so at 0
    -- it has none.
    revision BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX sms_message_recipient ON sms_message (recipient, id);
CREATE INDEX sms_message_live ON sms_message (expires_at) WHERE finished_at IS NULL;
CREATE INDEX sms_message_campaign ON sms_message (campaign, id) WHERE campaign IS NOT NULL;
CREATE INDEX sms_message_reference ON sms_message (reference, id) WHERE reference IS NOT NULL;
CREATE INDEX sms_message_owner ON sms_message (owner, id) WHERE owner IS NOT NULL;
CREATE UNIQUE INDEX sms_message_key ON sms_message (key, coalesce(owner, '')) WHERE key IS NOT NULL;
CREATE INDEX sms_message_scheduled ON sms_message (campaign, send_at, import)
    WHERE send_at IS NOT NULL AND finished_at IS NULL;
CREATE INDEX sms_message_patience ON sms_message (gateway) WHERE patience IS NOT NULL;
-- Given `NOT IN`, SQLite would build a table of the four at every write of a row.
CREATE INDEX sms_message_trouble ON sms_message (status, id)
    WHERE status <> 'queued' AND status <> 'sending' AND status <> 'sent' AND status <> 'delivered';

-- A row for each time that a part was written to a gateway. A write that was throttled, or that
-- never left this machine, is deleted again.
CREATE TABLE sms_write (
    message BIGINT NOT NULL,
    number BIGINT NOT NULL,
    part BIGINT NOT NULL,
    attempt BIGINT NOT NULL,
    gateway TEXT NOT NULL,
    -- 'awaited', 'unknown' (no answer came), 'accepted' or 'refused'.
    outcome TEXT NOT NULL,
    -- The gateway's id as it wrote it, and in the form that reports are matched by.
    gateway_id TEXT,
    id_key TEXT,
    -- The handset, for as long as the outcome is 'unknown'.
    open_for TEXT,
    -- It was settled together with others, so its id may belong to one of them.
    pooled BOOLEAN NOT NULL DEFAULT FALSE,
    error TEXT,
    written_at BIGINT NOT NULL,
    answered_at BIGINT,
    -- 'delivered' or 'undelivered', and the carrier's own word for it.
    report TEXT,
    report_status TEXT,
    raw_report TEXT,
    reported_at BIGINT,
    PRIMARY KEY (message, number)
)
--sqlite WITHOUT ROWID
;
CREATE INDEX sms_write_id_key ON sms_write (id_key) WHERE id_key IS NOT NULL;
CREATE INDEX sms_write_open ON sms_write (open_for) WHERE open_for IS NOT NULL;

-- Reports that match no write yet.
CREATE TABLE sms_stray_report (
    gateway TEXT NOT NULL,
    id_key TEXT NOT NULL,
    handset TEXT NOT NULL,
    gateway_id TEXT NOT NULL,
    -- 'delivered', 'undelivered', or NULL if it is not final.
    report TEXT,
    report_status TEXT NOT NULL,
    raw_report TEXT NOT NULL,
    received_at BIGINT NOT NULL,
    PRIMARY KEY (gateway, id_key, handset)
);
CREATE INDEX sms_stray_report_handset ON sms_stray_report (gateway, handset);
CREATE INDEX sms_stray_report_age ON sms_stray_report (received_at);

-- Messages by campaign ('' for none) and status: the sum over the shards. Each PostgreSQL
-- connection has a shard of its own, so that writers never wait for each other here.
CREATE TABLE sms_count (
    campaign TEXT NOT NULL,
    status TEXT NOT NULL,
    shard BIGINT NOT NULL,
    n BIGINT NOT NULL,
    PRIMARY KEY (campaign, status, shard)
)
--sqlite WITHOUT ROWID
;

CREATE TABLE sms_campaign (
    id BIGSERIAL PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    created_at BIGINT NOT NULL,
    canceled_at BIGINT,
    -- While a cancel is under way: the last id that it covers, and when it last made headway.
    cancel_through BIGINT,
    cancel_touched_at BIGINT
);
CREATE INDEX sms_campaign_canceling ON sms_campaign (name) WHERE cancel_through IS NOT NULL;

-- Imports that have not been committed. Their messages are neither sent, shown nor counted.
CREATE TABLE sms_import (
    id BIGSERIAL PRIMARY KEY,
    campaign TEXT NOT NULL,
    abandoned BOOLEAN NOT NULL DEFAULT FALSE,
    touched_at BIGINT NOT NULL
);

-- `scope` is 'service' (with an empty name), 'gateway' or 'campaign'.
CREATE TABLE sms_pause (
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    reason TEXT NOT NULL,
    paused_at BIGINT NOT NULL,
    PRIMARY KEY (scope, name)
);

-- When each rate-limited gateway may next be written to, in microseconds. All nodes share it.
CREATE TABLE sms_rate (
    gateway TEXT PRIMARY KEY,
    next_slot BIGINT NOT NULL
);

CREATE TABLE sms_opt_out (
    recipient TEXT PRIMARY KEY,
    -- The keyword that was received, or how else it came to be listed.
    source TEXT NOT NULL,
    created_at BIGINT NOT NULL
);

CREATE TABLE sms_inbound (
    id BIGSERIAL PRIMARY KEY,
    gateway TEXT NOT NULL,
    sender TEXT NOT NULL,
    recipient TEXT NOT NULL,
    text TEXT NOT NULL,
    -- False when some parts of a long message never came.
    complete BOOLEAN NOT NULL,
    received_at BIGINT NOT NULL
);
CREATE INDEX sms_inbound_sender ON sms_inbound (sender, id);

-- Inbound parts as they came: kept until the rest arrive, and a while longer to recognise repeats.
CREATE TABLE sms_fragment (
    id BIGSERIAL PRIMARY KEY,
    gateway TEXT NOT NULL,
    sender TEXT NOT NULL,
    recipient TEXT NOT NULL,
    gateway_id TEXT,
    reference BIGINT NOT NULL,
    total BIGINT NOT NULL,
    part BIGINT NOT NULL,
    encoding TEXT NOT NULL,
    content BYTEA NOT NULL,
    joined BOOLEAN NOT NULL DEFAULT FALSE,
    received_at BIGINT NOT NULL
);
CREATE INDEX sms_fragment_sender ON sms_fragment (sender, total, reference, gateway_id);
CREATE INDEX sms_fragment_age ON sms_fragment (joined, received_at);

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

-- Public: messages that have ended.
CREATE VIEW sms_history AS
SELECT id, recipient, sender, text, status, priority, parts, attempts, possible_duplicate,
    error, error_code, gateway, campaign, reference, key,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1000.0, 'unixepoch') AS created_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', send_at / 1000.0, 'unixepoch') AS send_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', expires_at / 1000.0, 'unixepoch') AS expires_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', sent_at / 1000.0, 'unixepoch') AS sent_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', finished_at / 1000.0, 'unixepoch') AS finished_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', updated_at / 1000.0, 'unixepoch') AS updated_at
--postgres to_timestamp(created_at / 1000.0) AS created_at,
--postgres to_timestamp(send_at / 1000.0) AS send_at,
--postgres to_timestamp(expires_at / 1000.0) AS expires_at,
--postgres to_timestamp(sent_at / 1000.0) AS sent_at,
--postgres to_timestamp(finished_at / 1000.0) AS finished_at,
--postgres to_timestamp(updated_at / 1000.0) AS updated_at
FROM sms_message
WHERE finished_at IS NOT NULL AND (import IS NULL OR import NOT IN (SELECT id FROM sms_import));

-- Public: every part that a gateway accepted or may have, repeats included.
CREATE VIEW sms_parts AS
SELECT w.message AS message_id, w.part, m.recipient, m.campaign, w.gateway, w.gateway_id,
    CASE w.outcome WHEN 'accepted' THEN 'accepted' ELSE 'unknown' END AS outcome,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', w.written_at / 1000.0, 'unixepoch') AS submitted_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', w.reported_at / 1000.0, 'unixepoch') AS reported_at,
--postgres to_timestamp(w.written_at / 1000.0) AS submitted_at,
--postgres to_timestamp(w.reported_at / 1000.0) AS reported_at,
    w.report, w.raw_report
FROM sms_write w JOIN sms_message m ON m.id = w.message
WHERE w.outcome <> 'refused';
