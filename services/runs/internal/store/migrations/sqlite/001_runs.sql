-- +goose Up
CREATE TABLE runs (
    id             TEXT    NOT NULL PRIMARY KEY,
    tenant         TEXT    NOT NULL,
    flow           TEXT    NOT NULL,
    state          INTEGER NOT NULL, -- agentstep.runs.v1.State
    epoch          INTEGER NOT NULL,
    owner          TEXT    NOT NULL,
    last_sequence  INTEGER NOT NULL,
    plan_digest    BLOB    NOT NULL,
    request_id     TEXT,
    request_digest BLOB,
    summary        BLOB    NOT NULL  -- agentstep.runs.v1.Run, as of last_sequence
) STRICT, WITHOUT ROWID;

CREATE UNIQUE INDEX runs_by_request ON runs (tenant, request_id) WHERE request_id IS NOT NULL;
CREATE INDEX runs_unfinished ON runs (id) WHERE state <= 2; -- queued or running

-- Rows lie in order of arrival, so that a commit writes few pages.
CREATE TABLE events (
    tenant   TEXT    NOT NULL,
    run_id   TEXT    NOT NULL,
    sequence INTEGER NOT NULL,
    kind     INTEGER NOT NULL, -- the field number in Event.kind
    body     BLOB    NOT NULL, -- agentstep.runs.v1.Event
    UNIQUE (run_id, sequence)
) STRICT;

CREATE TABLE plans (
    tenant TEXT NOT NULL,
    digest BLOB NOT NULL,
    body   BLOB NOT NULL,
    PRIMARY KEY (tenant, digest)
) STRICT;

-- A version's body never changes. A last row with no body marks a removal.
CREATE TABLE definitions (
    revision    INTEGER PRIMARY KEY,
    tenant      TEXT    NOT NULL,
    kind        TEXT    NOT NULL,
    name        TEXT    NOT NULL,
    version     INTEGER NOT NULL,
    source      TEXT    NOT NULL,
    create_time INTEGER NOT NULL DEFAULT (unixepoch()),
    body        BLOB,
    UNIQUE (tenant, kind, name, version)
) STRICT;
