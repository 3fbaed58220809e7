-- A process of version 1 that was frozen during this step must not work on when it wakes. The new
-- names make its statements fail.
ALTER TABLE outbox_nodes RENAME TO outbox_leases;
ALTER TABLE outbox_items RENAME COLUMN lane TO queue;
ALTER TABLE outbox_items RENAME COLUMN turn TO fence;

-- Where to look for work. Every waiting item has a row here for its queue, due no later than it
-- is. On PostgreSQL each transaction adds a `copy` of its own, so that none waits for another.
CREATE TABLE outbox_heads (
    topic TEXT NOT NULL,
    group_name TEXT NOT NULL,
    queue TEXT NOT NULL,
    priority BIGINT NOT NULL,
    copy BIGINT NOT NULL,
    route TEXT NOT NULL,
    due BIGINT NOT NULL,
    -- Its group is held, so it is left out of the search until the group is released.
    parked BOOLEAN NOT NULL,
    PRIMARY KEY (topic, group_name, queue, priority, copy)
)
--sqlite WITHOUT ROWID
--postgres WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_cost_delay = 0)
;
CREATE INDEX outbox_heads_due ON outbox_heads (topic, route, priority, due) WHERE NOT parked;

-- Topics that start with `_` belong to other schemas, which know their routes and groups.
INSERT INTO outbox_heads
SELECT topic, '', queue, priority, 0, '', min(due), FALSE FROM outbox_items
WHERE holder IS NULL AND substr(topic, 1, 1) <> '_'
GROUP BY topic, queue, priority;

-- When each rate's next free slot is, in microseconds. All nodes share it.
CREATE TABLE outbox_rates (
    name TEXT PRIMARY KEY,
    next_slot BIGINT NOT NULL
);

-- A receiver is throttling, and no node starts an attempt of the topic before `ends_at`.
CREATE TABLE outbox_rests (
    topic TEXT PRIMARY KEY,
    ends_at BIGINT NOT NULL,
    changed_at BIGINT NOT NULL
);

-- Of the items with one order key, all but one wait in the queue `blocked`, which has no head.
ALTER TABLE outbox_items ADD COLUMN order_key TEXT;
ALTER TABLE outbox_history ADD COLUMN order_key TEXT;
CREATE UNIQUE INDEX outbox_items_unblocked ON outbox_items (topic, order_key)
WHERE order_key IS NOT NULL AND queue <> 'blocked';
-- `id + 0` keeps the planner off the primary key.
CREATE INDEX outbox_items_blocked ON outbox_items (topic, order_key, (id + 0))
WHERE order_key IS NOT NULL AND queue = 'blocked';

-- Another item took its key while it was being sent, so it gets no further attempt.
ALTER TABLE outbox_items ADD COLUMN is_replaced BOOLEAN NOT NULL DEFAULT FALSE;

ALTER TABLE outbox_intake ADD COLUMN order_key TEXT CONSTRAINT order_key_is_1_to_255_bytes CHECK (
    --postgres octet_length(order_key) BETWEEN 1 AND 255
    --sqlite length(CAST(order_key AS BLOB)) BETWEEN 1 AND 255
);
ALTER TABLE outbox_intake ADD COLUMN replaces BOOLEAN NOT NULL DEFAULT FALSE
    --sqlite CONSTRAINT replaces_is_true_or_false CHECK (replaces IN (0, 1))
    CONSTRAINT replaces_needs_a_key CHECK (key IS NOT NULL OR NOT replaces);

-- For each periodic item, the spans of time whose occurrences have not been enqueued. A span begins
-- just after `starts_after`, and `first_at` is its first occurrence. The last span never ends.
CREATE TABLE outbox_periodic (
    name TEXT NOT NULL,
    starts_after BIGINT NOT NULL,
    first_at BIGINT NOT NULL,
    ends_at BIGINT NOT NULL,
    PRIMARY KEY (name, starts_after)
);
