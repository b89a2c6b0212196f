-- +goose Up

-- A write locks its account's row, and stamps the objects that it changes with the next revision.
CREATE TABLE accounts (
    uuid     TEXT PRIMARY KEY,
    name     TEXT NOT NULL UNIQUE,
    revision BIGINT NOT NULL,
    nonce    BIGINT NOT NULL
);

-- The nonces of the latest revisions, in a ring. A cache whose own is not here cannot be caught up.
CREATE TABLE commits (
    account TEXT NOT NULL,
    slot    INTEGER NOT NULL,
    nonce   BIGINT NOT NULL,
    PRIMARY KEY (account, slot)
);

-- The current state, as JSON. A null body records a deletion, for other replicas to see.
CREATE TABLE objects (
    kind     TEXT NOT NULL,
    id       TEXT NOT NULL,
    account  TEXT NOT NULL,
    revision BIGINT NOT NULL,
    body     TEXT,
    PRIMARY KEY (kind, id)
);
CREATE INDEX objects_by_revision ON objects (account, revision);
CREATE INDEX objects_deleted ON objects (account, revision) WHERE body IS NULL;

CREATE TABLE tarballs (
    account TEXT NOT NULL,
    sha256  TEXT NOT NULL,
    bytes   BYTEA NOT NULL,
    PRIMARY KEY (account, sha256)
);

-- Times are Unix microseconds. A serial counts within its machine, and bounds its history.
CREATE TABLE results (
    machine    TEXT NOT NULL,
    id         TEXT NOT NULL,
    serial     BIGINT NOT NULL,
    release    TEXT NOT NULL,
    created_at BIGINT NOT NULL,
    body       BYTEA NOT NULL,
    PRIMARY KEY (machine, id)
);
CREATE INDEX results_by_release ON results (release, created_at);

CREATE TABLE drift (
    machine   TEXT NOT NULL,
    id        TEXT NOT NULL,
    serial    BIGINT NOT NULL,
    account   TEXT NOT NULL,
    ref       TEXT NOT NULL,
    found_at  BIGINT NOT NULL,
    lasted_ms DOUBLE PRECISION,
    repaired  INTEGER NOT NULL,
    fight     INTEGER NOT NULL,
    restarts  INTEGER NOT NULL,
    body      TEXT NOT NULL,
    PRIMARY KEY (machine, id)
);
CREATE INDEX drift_by_time ON drift (account, found_at);

CREATE TABLE events (
    account   TEXT NOT NULL,
    id        BIGINT NOT NULL,
    type      TEXT NOT NULL,
    subject   TEXT NOT NULL,
    -- Lower-case actor and text, to search in.
    words     TEXT NOT NULL,
    permanent INTEGER NOT NULL,
    body      TEXT NOT NULL,
    PRIMARY KEY (account, id)
);

CREATE TABLE preview_answers (
    preview TEXT NOT NULL,
    machine TEXT NOT NULL,
    body    BYTEA NOT NULL,
    PRIMARY KEY (preview, machine)
);

-- Webhook deliveries that are owed. Claiming one moves its due_at into the future.
CREATE TABLE deliveries (
    webhook  TEXT NOT NULL,
    event    BIGINT NOT NULL,
    account  TEXT NOT NULL,
    attempts INTEGER NOT NULL,
    due_at   BIGINT NOT NULL,
    body     TEXT NOT NULL,
    PRIMARY KEY (webhook, event)
);
