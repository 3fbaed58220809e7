-- Times are Unix milliseconds on the database's clock.

-- The send table: items that have not ended. One with a holder is being sent; the others wait.
CREATE TABLE outbox_items (
    id BIGSERIAL PRIMARY KEY,
    topic TEXT NOT NULL
        --postgres COLLATE "C"
    ,
    lane TEXT NOT NULL
        --postgres COLLATE "C"
    ,
    priority BIGINT NOT NULL,
    due BIGINT NOT NULL,
    holder BIGINT,
    -- The fencing token. It rises whenever the item changes hands.
    turn BIGINT NOT NULL DEFAULT 0,
    created_at BIGINT NOT NULL,
    -- The rest is for topics with a handler. Users of the seam keep such things in their own tables.
    attempts BIGINT NOT NULL DEFAULT 0,
    -- An attempt ended with no answer, so the item may have arrived.
    unanswered BOOLEAN NOT NULL DEFAULT FALSE,
    possible_duplicate BOOLEAN NOT NULL DEFAULT FALSE,
    expires_at BIGINT,
    key TEXT,
    error TEXT,
    payload BYTEA
)
--postgres WITH (autovacuum_vacuum_scale_factor = 0.02, autovacuum_vacuum_cost_delay = 0)
;
CREATE INDEX outbox_items_waiting ON outbox_items (topic, lane, priority, due
    --postgres , id
) WHERE holder IS NULL;
CREATE INDEX outbox_items_taken ON outbox_items (topic, holder) WHERE holder IS NOT NULL;

CREATE TABLE outbox_history (
    id BIGINT PRIMARY KEY,
    topic TEXT NOT NULL,
    state TEXT NOT NULL,
    priority BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    finished_at BIGINT NOT NULL,
    attempts BIGINT NOT NULL,
    possible_duplicate BOOLEAN NOT NULL,
    key TEXT,
    error TEXT,
    payload BYTEA
);
CREATE INDEX outbox_history_age ON outbox_history (topic, finished_at);

CREATE TABLE outbox_keys (
    topic TEXT NOT NULL,
    key TEXT NOT NULL,
    item BIGINT NOT NULL,
    created_at BIGINT NOT NULL,
    PRIMARY KEY (topic, key)
)
--sqlite WITHOUT ROWID
;
CREATE INDEX outbox_keys_age ON outbox_keys (topic, created_at);

CREATE TABLE outbox_pauses (topic TEXT PRIMARY KEY);

-- Leases, on PostgreSQL. On SQLite the holder of the dispatch lock is the one live node.
CREATE TABLE outbox_nodes (
    holder BIGINT PRIMARY KEY,
    topic TEXT NOT NULL,
    guest BOOLEAN NOT NULL,
    renewed_at BIGINT NOT NULL,
    lease BIGINT NOT NULL
);

-- Public. The checks refuse a bad row while the application can still do something about it.
CREATE TABLE outbox_intake (
    id BIGSERIAL PRIMARY KEY,
    topic TEXT NOT NULL,
    payload TEXT,
    payload_bytes BYTEA,
    key TEXT,
    priority TEXT NOT NULL DEFAULT 'normal',
    due_at_ms BIGINT,
    expires_at_ms BIGINT,
    CONSTRAINT topic_is_a_valid_name CHECK (
        --postgres topic ~ '^[a-z0-9][a-z0-9._-]{0,63}$'
        --sqlite topic GLOB '[a-z0-9]*' AND topic NOT GLOB '*[^a-z0-9._-]*' AND length(topic) <= 64
        --sqlite AND typeof(topic) = 'text'
    ),
    CONSTRAINT give_payload_or_payload_bytes CHECK ((payload IS NULL) <> (payload_bytes IS NULL)),
    CONSTRAINT payload_is_at_most_4_mib CHECK (
        --postgres coalesce(octet_length(payload), octet_length(payload_bytes)) <= 4194304
        --sqlite length(CAST(coalesce(payload, payload_bytes) AS BLOB)) <= 4194304
    ),
    CONSTRAINT key_is_1_to_255_bytes CHECK (
        --postgres octet_length(key) BETWEEN 1 AND 255
        --sqlite length(CAST(key AS BLOB)) BETWEEN 1 AND 255
    ),
    --sqlite CONSTRAINT payload_bytes_is_a_blob CHECK (typeof(payload_bytes) IN ('null', 'blob', 'text')),
    --sqlite CONSTRAINT times_are_unix_milliseconds CHECK (
    --sqlite     typeof(due_at_ms) IN ('null', 'integer') AND typeof(expires_at_ms) IN ('null', 'integer')
    --sqlite ),
    CONSTRAINT priority_is_urgent_normal_or_bulk CHECK (priority IN ('urgent', 'normal', 'bulk'))
);
CREATE INDEX outbox_intake_topic ON outbox_intake (topic, id);
