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
