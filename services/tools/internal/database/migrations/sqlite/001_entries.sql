-- +goose Up
CREATE TABLE entries (
    tenant TEXT NOT NULL,
    kind   TEXT NOT NULL, -- tool, connection or provider
    name   TEXT NOT NULL,
    source TEXT NOT NULL,
    sealed BLOB NOT NULL, -- nonce, then AES-256-GCM of the message, bound to tenant, kind and name
    PRIMARY KEY (tenant, kind, name)
) STRICT;
