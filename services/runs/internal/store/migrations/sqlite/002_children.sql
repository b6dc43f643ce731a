-- +goose Up
ALTER TABLE runs ADD COLUMN parent TEXT;

CREATE INDEX runs_by_parent ON runs (parent, id) WHERE parent IS NOT NULL;
