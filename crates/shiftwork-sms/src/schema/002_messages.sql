-- With `strict_keys`: a digest of the request that stored the message under its key.
ALTER TABLE sms_message ADD COLUMN request_digest BIGINT;
