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
