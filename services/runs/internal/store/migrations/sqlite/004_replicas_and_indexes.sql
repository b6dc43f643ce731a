-- +goose Up
ALTER TABLE runs ADD COLUMN crashes INTEGER NOT NULL DEFAULT 0;        -- owners lost with no progress between
ALTER TABLE runs ADD COLUMN crash_sequence INTEGER NOT NULL DEFAULT 0; -- last_sequence when the last was

CREATE INDEX runs_by_state ON runs (tenant, state, id) WHERE state > 2;
CREATE INDEX runs_by_flow ON runs (tenant, flow, state, id) WHERE state > 2;
CREATE INDEX runs_by_plan ON runs (plan_digest);

-- The hash of each of a run's labels, and the id of each file that its events name.
CREATE TABLE marks (
    tenant TEXT NOT NULL,
    mark   TEXT NOT NULL,
    run_id TEXT NOT NULL,
    PRIMARY KEY (tenant, mark, run_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX marks_by_run ON marks (run_id);

CREATE TABLE workers (
    id   TEXT    NOT NULL PRIMARY KEY,
    seen INTEGER NOT NULL -- milliseconds since 1970
) STRICT;

CREATE TABLE api_keys (
    id     TEXT NOT NULL PRIMARY KEY,
    tenant TEXT NOT NULL,
    hash   BLOB NOT NULL, -- SHA-256 of the whole key
    body   BLOB NOT NULL  -- agentstep.runs.v1.ApiKey
) STRICT;

CREATE TABLE audit (
    tenant TEXT NOT NULL,
    id     TEXT NOT NULL, -- sorts by time
    body   BLOB NOT NULL, -- agentstep.runs.v1.AuditEntry
    PRIMARY KEY (tenant, id)
) STRICT, WITHOUT ROWID;
