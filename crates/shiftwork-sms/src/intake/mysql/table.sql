CREATE TABLE {table} (
    id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY,

    -- The application fills in recipient and text, and any others of these.
    recipient TEXT,
    text TEXT,
    sender TEXT,
    priority VARCHAR(64),
    send_at TIMESTAMP(3) NULL,
    expires_at TIMESTAMP(3) NULL,
    campaign TEXT,
    reference VARCHAR(255),
    `key` TEXT,
    flash BOOLEAN,

    -- The service writes these.
    status VARCHAR(16) NOT NULL DEFAULT 'new',
    message_id BIGINT,
    parts INT,
    gateway VARCHAR(64),
    possible_duplicate BOOLEAN,
    error_code VARCHAR(64),
    error TEXT,
    sent_at TIMESTAMP(3) NULL,
    finished_at TIMESTAMP(3) NULL,

    -- Tells a row from an earlier one that had its id. Never set or change it.
    inserted_at TIMESTAMP(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6),

    INDEX by_status (status),
    INDEX by_priority (priority, status)
) ENGINE = InnoDB DEFAULT CHARSET = utf8mb4;
