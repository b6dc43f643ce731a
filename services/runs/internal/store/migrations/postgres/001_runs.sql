-- +goose Up
-- The columns mean what they do in SQLite. River's tables take the place of jobs.
CREATE TABLE runs (
    id             TEXT COLLATE "C" PRIMARY KEY,
    tenant         TEXT COLLATE "C" NOT NULL,
    flow           TEXT COLLATE "C" NOT NULL,
    state          INTEGER NOT NULL,
    epoch          INTEGER NOT NULL,
    owner          TEXT    NOT NULL,
    last_sequence  INTEGER NOT NULL,
    plan_digest    BYTEA   NOT NULL,
    request_id     TEXT COLLATE "C",
    request_digest BYTEA,
    summary        BYTEA   NOT NULL,
    parent         TEXT COLLATE "C",
    crashes        INTEGER NOT NULL DEFAULT 0,
    crash_sequence INTEGER NOT NULL DEFAULT 0
) WITH (fillfactor = 70, autovacuum_vacuum_scale_factor = 0.01);

CREATE UNIQUE INDEX runs_by_request ON runs (tenant, request_id) WHERE request_id IS NOT NULL;
CREATE INDEX runs_unfinished ON runs (id) WHERE state <= 2;
CREATE INDEX runs_by_parent ON runs (parent, id) WHERE parent IS NOT NULL;
CREATE INDEX runs_by_state ON runs (tenant, state, id) WHERE state > 2;
CREATE INDEX runs_by_flow ON runs (tenant, flow, state, id) WHERE state > 2;
CREATE INDEX runs_by_plan ON runs (plan_digest);

CREATE TABLE events (
    tenant   TEXT    NOT NULL,
    run_id   TEXT COLLATE "C" NOT NULL,
    sequence INTEGER NOT NULL,
    kind     INTEGER NOT NULL,
    body     BYTEA   NOT NULL,
    PRIMARY KEY (run_id, sequence)
) WITH (toast_tuple_target = 8160);

-- Compressing would take longer than writing.
ALTER TABLE events ALTER COLUMN body SET STORAGE EXTERNAL;

CREATE TABLE plans (
    tenant TEXT  NOT NULL,
    digest BYTEA NOT NULL,
    body   BYTEA NOT NULL,
    PRIMARY KEY (tenant, digest)
);

CREATE TABLE definitions (
    revision    BIGINT PRIMARY KEY,
    tenant      TEXT    NOT NULL,
    kind        TEXT    NOT NULL,
    name        TEXT    NOT NULL,
    version     INTEGER NOT NULL,
    source      TEXT    NOT NULL,
    create_time BIGINT  NOT NULL DEFAULT extract(epoch FROM now()),
    body        BYTEA,
    UNIQUE (tenant, kind, name, version)
);

CREATE TABLE marks (
    tenant TEXT COLLATE "C" NOT NULL,
    mark   TEXT COLLATE "C" NOT NULL,
    run_id TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (tenant, mark, run_id)
);

CREATE INDEX marks_by_run ON marks (run_id);

CREATE TABLE workers (
    id   TEXT PRIMARY KEY,
    seen BIGINT NOT NULL
);

CREATE TABLE api_keys (
    id     TEXT COLLATE "C" PRIMARY KEY,
    tenant TEXT  NOT NULL,
    hash   BYTEA NOT NULL,
    body   BYTEA NOT NULL
);

CREATE TABLE audit (
    tenant TEXT NOT NULL,
    id     TEXT COLLATE "C" NOT NULL,
    body   BYTEA NOT NULL,
    PRIMARY KEY (tenant, id)
);
