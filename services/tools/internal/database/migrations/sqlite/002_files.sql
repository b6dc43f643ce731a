-- +goose Up
-- The bytes are in the blob store, under tenant/id.
CREATE TABLE files (
    tenant TEXT NOT NULL,
    id     TEXT NOT NULL,
    body   BLOB NOT NULL, -- agentstep.tools.v1.File
    PRIMARY KEY (tenant, id)
) STRICT, WITHOUT ROWID;
