-- With `strict_keys`: a digest of the request that stored the message under its key.
ALTER TABLE sms_message ADD COLUMN request_digest BIGINT;

-- Version 1 used only eight bits of a long message's reference. One that it began must go on with
-- that reference, or the handset could not join its parts.
ALTER TABLE sms_message ADD COLUMN narrow_reference BOOLEAN NOT NULL DEFAULT FALSE;
UPDATE sms_message SET narrow_reference = TRUE
WHERE parts > 1 AND sent_at IS NULL AND EXISTS (SELECT 1 FROM sms_write WHERE message = id);

-- An `unknown` message waits until a deadline on its gateway's evidence clock, which counts the
-- milliseconds logged in. Every clock starts at 0, so what was left to wait is that deadline.
CREATE TABLE sms_evidence_clock (
    gateway TEXT PRIMARY KEY,
    reading BIGINT NOT NULL,
    ticked_at BIGINT NOT NULL
);
DROP INDEX sms_message_patience;
ALTER TABLE sms_message RENAME COLUMN patience TO evidence_deadline;
ALTER TABLE sms_message DROP COLUMN patience_at;
CREATE INDEX sms_message_evidence ON sms_message (gateway, evidence_deadline)
    WHERE evidence_deadline IS NOT NULL;

-- Only the latest uses of an id, and the latest strays of a handset, are read. SQLite's index on
-- the id ends with the table's key already.
DROP INDEX sms_write_open;
ALTER TABLE sms_write DROP COLUMN open_for;
--postgres DROP INDEX sms_write_id_key;
--postgres CREATE INDEX sms_write_id_key ON sms_write (id_key, message) WHERE id_key IS NOT NULL;
DROP INDEX sms_stray_report_handset;
CREATE INDEX sms_stray_report_handset ON sms_stray_report (gateway, handset, received_at);
CREATE INDEX sms_stray_report_id ON sms_stray_report (gateway, id_key, received_at);

-- A process of version 1 would resume a campaign, or commit an import, without giving its queues
-- their heads. The new name and the mark make it fail instead.
ALTER TABLE sms_pause RENAME COLUMN scope TO kind;
UPDATE sms_import SET abandoned = TRUE;

INSERT INTO outbox_rates SELECT gateway, next_slot FROM sms_rate;
DROP TABLE sms_rate;

-- A queue's name is its stage, import, campaign and route, with tabs between them. Trimming all
-- but tabs from its end leaves what comes before the route.
INSERT INTO outbox_heads (topic, group_name, queue, priority, copy, route, due, parked)
SELECT '_sms', coalesce(m.campaign, ''), queue, waiting.priority, 0,
    substr(queue, 1, 2) || substr(queue, length(rtrim(queue, replace(queue, '	', ''))) + 1),
    due, FALSE
FROM (
    SELECT queue, priority, min(due) AS due, min(id) AS id FROM outbox_items
    WHERE topic = '_sms' AND holder IS NULL AND queue <> 'parked'
    GROUP BY queue, priority
) waiting JOIN sms_message m ON m.id = waiting.id
WHERE NOT EXISTS (SELECT 1 FROM sms_import WHERE queue LIKE '_	' || sms_import.id || '	%');

-- A message's `owner`, if that was an account when it was stored; and the account that a reply is for.
ALTER TABLE sms_message ADD COLUMN account TEXT;
ALTER TABLE sms_inbound ADD COLUMN account TEXT;
CREATE INDEX sms_inbound_account ON sms_inbound (account, id) WHERE account IS NOT NULL;
DROP INDEX sms_message_scheduled;
CREATE INDEX sms_message_scheduled ON sms_message (campaign, send_at, import, account)
    WHERE send_at IS NOT NULL AND finished_at IS NULL;

-- Each account has campaigns of its own. `key` is the name, after the account and a tab if it has
-- one. `sms_pause`, `sms_import` and the outbox's groups know a campaign by its key.
ALTER TABLE sms_campaign RENAME COLUMN name TO key;
ALTER TABLE sms_campaign ADD COLUMN name TEXT NOT NULL DEFAULT '';
ALTER TABLE sms_campaign ADD COLUMN account TEXT;
UPDATE sms_campaign SET name = key;
CREATE INDEX sms_campaign_name ON sms_campaign (name);
CREATE INDEX sms_campaign_account ON sms_campaign (account, id) WHERE account IS NOT NULL;

-- The counts are by account too ('' for none). Here and in `sms_quota`, each connection to
-- PostgreSQL has a shard of its own, so that no writer waits for another.
CREATE TABLE sms_count_by_account (
    campaign TEXT NOT NULL,
    account TEXT NOT NULL DEFAULT '',
    status TEXT NOT NULL,
--sqlite shard BIGINT NOT NULL DEFAULT 0,
--postgres shard BIGINT NOT NULL DEFAULT pg_backend_pid(),
    n BIGINT NOT NULL,
    PRIMARY KEY (campaign, account, status, shard)
)
--sqlite WITHOUT ROWID
;
INSERT INTO sms_count_by_account SELECT campaign, '', status, shard, n FROM sms_count;
DROP TABLE sms_count;
ALTER TABLE sms_count_by_account RENAME TO sms_count;

-- The parts that count against an account's quotas, by day in the service's zone, as 20261231: the
-- sum over the shards. A message counts on the day of its `created_at`, or of its last retry.
CREATE TABLE sms_quota (
    account TEXT NOT NULL,
    day BIGINT NOT NULL,
--sqlite shard BIGINT NOT NULL DEFAULT 0,
--postgres shard BIGINT NOT NULL DEFAULT pg_backend_pid(),
    parts BIGINT NOT NULL,
    PRIMARY KEY (account, day, shard)
)
--sqlite WITHOUT ROWID
;
ALTER TABLE sms_message ADD COLUMN retried_at BIGINT;

-- A flash message is shown at once, and the handset need not store it.
ALTER TABLE sms_message ADD COLUMN flash BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE sms_send ADD COLUMN flash BOOLEAN;

-- The public views gain the account, and history gains `flash`.
--postgres CREATE OR REPLACE VIEW sms_history AS
--sqlite DROP VIEW sms_history;
--sqlite CREATE VIEW sms_history AS
SELECT id, recipient, sender, text, status, priority, parts, attempts, possible_duplicate,
    error, error_code, gateway, campaign, reference, key,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1000.0, 'unixepoch') AS created_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', send_at / 1000.0, 'unixepoch') AS send_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', expires_at / 1000.0, 'unixepoch') AS expires_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', sent_at / 1000.0, 'unixepoch') AS sent_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', finished_at / 1000.0, 'unixepoch') AS finished_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', updated_at / 1000.0, 'unixepoch') AS updated_at,
--postgres to_timestamp(created_at / 1000.0) AS created_at,
--postgres to_timestamp(send_at / 1000.0) AS send_at,
--postgres to_timestamp(expires_at / 1000.0) AS expires_at,
--postgres to_timestamp(sent_at / 1000.0) AS sent_at,
--postgres to_timestamp(finished_at / 1000.0) AS finished_at,
--postgres to_timestamp(updated_at / 1000.0) AS updated_at,
    account, flash
FROM sms_message
WHERE finished_at IS NOT NULL AND (import IS NULL OR import NOT IN (SELECT id FROM sms_import));

--postgres CREATE OR REPLACE VIEW sms_parts AS
--sqlite DROP VIEW sms_parts;
--sqlite CREATE VIEW sms_parts AS
SELECT w.message AS message_id, w.part, m.recipient, m.campaign, w.gateway, w.gateway_id,
    CASE w.outcome WHEN 'accepted' THEN 'accepted' ELSE 'unknown' END AS outcome,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', w.written_at / 1000.0, 'unixepoch') AS submitted_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', w.reported_at / 1000.0, 'unixepoch') AS reported_at,
--postgres to_timestamp(w.written_at / 1000.0) AS submitted_at,
--postgres to_timestamp(w.reported_at / 1000.0) AS reported_at,
    w.report, w.raw_report, m.account
FROM sms_write w JOIN sms_message m ON m.id = w.message
WHERE w.outcome <> 'refused';

-- An opt-out stops the bulk messages of one account, or of all ('').
CREATE TABLE sms_opt_out_by_account (
    recipient TEXT NOT NULL,
    account TEXT NOT NULL DEFAULT '',
    source TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (recipient, account)
);
INSERT INTO sms_opt_out_by_account SELECT recipient, '', source, created_at FROM sms_opt_out;
DROP TABLE sms_opt_out;
ALTER TABLE sms_opt_out_by_account RENAME TO sms_opt_out;

-- Each running `serve`, so that `reload` can reach it. That raises `asked`, and the process sets
-- `answered` to the same along with its `answer`, in JSON.
CREATE TABLE sms_server (
    id BIGINT PRIMARY KEY,
    host TEXT NOT NULL,
    url TEXT NOT NULL,
    asked BIGINT NOT NULL,
    answered BIGINT NOT NULL,
    answer TEXT
);

-- For a message from a send table on MySQL: that table's name, the row's id and time, and the
-- message's `revision` when its outcome was last written to the row, or -1.
ALTER TABLE sms_message ADD COLUMN intake TEXT;
ALTER TABLE sms_message ADD COLUMN intake_row BIGINT;
ALTER TABLE sms_message ADD COLUMN intake_inserted_at TEXT;
ALTER TABLE sms_message ADD COLUMN intake_revision BIGINT;
CREATE UNIQUE INDEX sms_message_intake ON sms_message (intake_inserted_at, intake_row, intake)
    WHERE intake IS NOT NULL;
CREATE INDEX sms_message_outcome_due ON sms_message (intake, intake_row) WHERE intake_revision <> revision;

-- Once a message has moved to another gateway: into how many parts it was cut for this write.
ALTER TABLE sms_write ADD COLUMN former_parts BIGINT;

-- Refusals in a row with one code, on one node. Their messages wait until it is known who is to blame:
-- 0 not known, 1 a failing gateway, 2 the account.
CREATE TABLE sms_refusal_run (
    id BIGINT PRIMARY KEY,
    gateway TEXT NOT NULL,
    blame BIGINT NOT NULL,
    length BIGINT NOT NULL,
    refused_at BIGINT NOT NULL
);
ALTER TABLE sms_message ADD COLUMN refusal_run BIGINT;
CREATE INDEX sms_message_refusal ON sms_message (refusal_run) WHERE refusal_run IS NOT NULL;

-- Gateways that a node has lately found unable to send.
CREATE TABLE sms_outage (
    gateway TEXT PRIMARY KEY,
    since BIGINT NOT NULL,
    seen_at BIGINT NOT NULL
);

-- A campaign's files, so that its result can show their own columns. `columns` and `cells` are JSON
-- arrays of texts.
CREATE TABLE sms_file (
    import BIGINT PRIMARY KEY,
    campaign TEXT NOT NULL,
    columns TEXT NOT NULL
);
CREATE INDEX sms_file_campaign ON sms_file (campaign);
ALTER TABLE sms_message ADD COLUMN line BIGINT;
ALTER TABLE sms_message ADD COLUMN cells TEXT;

-- The rows of a file of which no message was made.
CREATE TABLE sms_left_out (
    import BIGINT NOT NULL,
    line BIGINT NOT NULL,
    recipient TEXT,
    cells TEXT NOT NULL,
    cause TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (import, line)
)
--sqlite WITHOUT ROWID
;
CREATE INDEX sms_left_out_recipient ON sms_left_out (recipient) WHERE recipient IS NOT NULL;

-- Where a request asked to be told of its message. With Kannel's mask, it is a `dlr-url`.
ALTER TABLE sms_message ADD COLUMN callback_url TEXT;
ALTER TABLE sms_message ADD COLUMN dlr_mask BIGINT;

-- Events for webhooks and callbacks. One that waits has an item in the outbox, whose payload is its
-- `webhook_id`.
CREATE TABLE sms_event (
    id BIGSERIAL PRIMARY KEY,
    webhook_id TEXT NOT NULL UNIQUE,
    type TEXT NOT NULL,
    receiver TEXT NOT NULL,
    account TEXT,
    message BIGINT,
    -- The handset's, as the event shows it, so that a person can be erased.
    number TEXT NOT NULL,
    -- A callback's URL. A report for a `dlr-url` has no body.
    url TEXT,
    body TEXT,
    -- False if it holds a text that is to be erased. It is then deleted when it ends.
    is_kept BOOLEAN NOT NULL,
    -- 'waiting', 'delivered' or 'expired'.
    state TEXT NOT NULL DEFAULT 'waiting',
    attempts BIGINT NOT NULL DEFAULT 0,
    error TEXT,
    -- Its item, once a failure has postponed that.
    item BIGINT,
    created_at BIGINT NOT NULL,
    tried_at BIGINT,
    -- When it expires if it waits, and otherwise when it is deleted.
    expires_at BIGINT NOT NULL
);
CREATE INDEX sms_event_expiry ON sms_event (expires_at);
CREATE INDEX sms_event_undelivered ON sms_event (receiver, state) WHERE state <> 'delivered';

-- Version 1 kept an event in its item: an id of 36 characters, a full stop, and the body. It deleted
-- each one that had ended.
INSERT INTO sms_event (webhook_id, type, receiver, message, number, body, is_kept, attempts, error,
    item, created_at, expires_at)
SELECT webhook_id,
--sqlite body ->> '$.type', 'webhook',
--sqlite CASE WHEN body ->> '$.type' <> 'inbound.received' THEN CAST(body ->> '$.data.id' AS BIGINT) END,
--sqlite CASE WHEN body ->> '$.type' <> 'inbound.received' THEN body ->> '$.data.to' ELSE body ->> '$.data.from' END,
--postgres body::json ->> 'type', 'webhook',
--postgres CASE WHEN body::json ->> 'type' <> 'inbound.received' THEN (body::json #>> '{data,id}')::bigint END,
--postgres CASE WHEN body::json ->> 'type' <> 'inbound.received' THEN body::json #>> '{data,to}' ELSE body::json #>> '{data,from}' END,
    body, FALSE, attempts, error, id, created_at, expires_at
FROM (
    SELECT id, attempts, error, created_at, expires_at,
--sqlite substr(CAST(payload AS TEXT), 1, 36) AS webhook_id, substr(CAST(payload AS TEXT), 38) AS body
--postgres substr(convert_from(payload, 'UTF8'), 1, 36) AS webhook_id, substr(convert_from(payload, 'UTF8'), 38) AS body
    FROM outbox_items WHERE topic = 'sms.webhook'
) events ORDER BY id;
UPDATE outbox_items SET payload = substr(payload, 1, 36) WHERE topic = 'sms.webhook';
DELETE FROM outbox_history WHERE topic = 'sms.webhook';
