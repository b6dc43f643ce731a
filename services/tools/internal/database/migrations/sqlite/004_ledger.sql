-- +goose Up
-- A claim on each write, committed before it is sent.
CREATE TABLE writes (
    tenant  TEXT    NOT NULL,
    key     TEXT    NOT NULL,
    attempt INTEGER NOT NULL,
    digest  BLOB    NOT NULL, -- of the call
    holder  TEXT    NOT NULL,
    seen    INTEGER NOT NULL, -- when the holder last showed life, in milliseconds since 1970
    outcome BLOB,             -- agentstep.tools.v1.CallToolResponse
    UNIQUE (tenant, key, attempt)
) STRICT;

-- One row. The revision grows with each change of the entries.
CREATE TABLE vault (
    revision INTEGER NOT NULL,
    proof    BLOB -- something sealed with the key, so that a replica with another key is refused
) STRICT;

INSERT INTO vault (revision) VALUES (0);
