-- +goose Up
-- The columns mean what they do in SQLite.
CREATE TABLE entries (
    tenant TEXT  NOT NULL,
    kind   TEXT  NOT NULL,
    name   TEXT  NOT NULL,
    source TEXT  NOT NULL,
    sealed BYTEA NOT NULL,
    PRIMARY KEY (tenant, kind, name)
);

CREATE TABLE vault (
    revision BIGINT NOT NULL,
    proof    BYTEA
);

INSERT INTO vault (revision) VALUES (0);

CREATE TABLE files (
    tenant TEXT NOT NULL,
    id     TEXT COLLATE "C" NOT NULL,
    body   BYTEA NOT NULL,
    PRIMARY KEY (tenant, id)
);

-- The bytes of files, unless they are given another store.
CREATE TABLE blobs (
    key     TEXT PRIMARY KEY,
    content BYTEA NOT NULL
);

ALTER TABLE blobs ALTER COLUMN content SET STORAGE EXTERNAL;

CREATE TABLE workspace_files (
    tenant    TEXT NOT NULL,
    workspace TEXT NOT NULL,
    path      TEXT COLLATE "C" NOT NULL,
    size      INTEGER NOT NULL,
    file      TEXT NOT NULL,
    content   TEXT NOT NULL,
    PRIMARY KEY (tenant, workspace, path)
);

CREATE TABLE data_tables (
    id     BIGSERIAL PRIMARY KEY,
    tenant TEXT    NOT NULL,
    name   TEXT    NOT NULL,
    rows   INTEGER NOT NULL,
    UNIQUE (tenant, name)
);

CREATE TABLE data_rows (
    id          BIGSERIAL PRIMARY KEY,
    tenant      TEXT   NOT NULL,
    data_table  BIGINT NOT NULL,
    create_time TEXT   NOT NULL,
    update_time TEXT   NOT NULL,
    data        TEXT   NOT NULL
);

CREATE INDEX data_rows_by_table ON data_rows (data_table, id);

CREATE TABLE data_cells (
    data_table BIGINT NOT NULL,
    hash       BIGINT NOT NULL,
    row        BIGINT NOT NULL,
    PRIMARY KEY (data_table, hash, row)
);

CREATE TABLE writes (
    tenant  TEXT NOT NULL,
    key     TEXT COLLATE "C" NOT NULL,
    attempt INTEGER NOT NULL,
    digest  BYTEA   NOT NULL,
    holder  TEXT    NOT NULL,
    seen    BIGINT  NOT NULL,
    outcome BYTEA,
    PRIMARY KEY (tenant, key, attempt)
);
