-- The public views as the migrations leave them, but for how they show the recipient.
-- PostgreSQL keeps the grants on a view that is replaced.

--postgres CREATE OR REPLACE VIEW sms_history AS
--sqlite DROP VIEW sms_history;
--sqlite CREATE VIEW sms_history AS
SELECT id, {recipient} AS recipient, sender, text, status, priority, parts, attempts, possible_duplicate,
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
SELECT w.message AS message_id, w.part, {recipient} AS recipient, m.campaign, w.gateway, w.gateway_id,
    CASE w.outcome WHEN 'accepted' THEN 'accepted' ELSE 'unknown' END AS outcome,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', w.written_at / 1000.0, 'unixepoch') AS submitted_at,
--sqlite strftime('%Y-%m-%dT%H:%M:%fZ', w.reported_at / 1000.0, 'unixepoch') AS reported_at,
--postgres to_timestamp(w.written_at / 1000.0) AS submitted_at,
--postgres to_timestamp(w.reported_at / 1000.0) AS reported_at,
    w.report, w.raw_report, m.account
FROM sms_write w JOIN sms_message m ON m.id = w.message
WHERE w.outcome <> 'refused';
