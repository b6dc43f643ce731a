-- +goose Up
CREATE TABLE jobs (
    id       TEXT    NOT NULL PRIMARY KEY,
    tenant   TEXT    NOT NULL,
    run_id   TEXT    NOT NULL,
    due      INTEGER NOT NULL, -- milliseconds since 1970
    attempts INTEGER NOT NULL DEFAULT 0,
    callback BLOB              -- agentstep.runs.v1.Run; null for a timer
) STRICT, WITHOUT ROWID;

CREATE INDEX jobs_due ON jobs (callback IS NULL, due);
