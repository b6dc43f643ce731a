-- +goose Up
CREATE TABLE workspace_files (
    tenant    TEXT NOT NULL,
    workspace TEXT NOT NULL,
    path      TEXT NOT NULL,
    size      INTEGER NOT NULL,
    file      TEXT NOT NULL, -- the id of a stored file, or else empty
    content   TEXT NOT NULL,
    PRIMARY KEY (tenant, workspace, path)
) STRICT;

CREATE TABLE data_tables (
    id     INTEGER PRIMARY KEY,
    tenant TEXT    NOT NULL,
    name   TEXT    NOT NULL,
    rows   INTEGER NOT NULL,
    UNIQUE (tenant, name)
) STRICT;

-- An id is never used again, and a higher one is newer.
CREATE TABLE data_rows (
    id          INTEGER PRIMARY KEY AUTOINCREMENT,
    tenant      TEXT    NOT NULL,
    data_table  INTEGER NOT NULL,
    create_time TEXT    NOT NULL,
    update_time TEXT    NOT NULL,
    data        TEXT    NOT NULL
) STRICT;

CREATE INDEX data_rows_by_table ON data_rows (data_table, id);

-- Each scalar in a row, as a hash of its path and its value. Rows found by it are checked.
CREATE TABLE data_cells (
    data_table INTEGER NOT NULL,
    hash       INTEGER NOT NULL,
    row        INTEGER NOT NULL,
    PRIMARY KEY (data_table, hash, row)
) STRICT, WITHOUT ROWID;
