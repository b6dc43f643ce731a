package store

import (
	"cmp"
	"context"
	"database/sql"

	"github.com/google/uuid"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/sqldb"
)

// Audit adds an entry to a tenant's trail.
func (s *Store) Audit(ctx context.Context, tenant string, entry *runsv1.AuditEntry) error {
	return s.db.Write(ctx, func(tx *sqldb.Tx) error { return audit(ctx, tx, tenant, entry) })
}

func audit(ctx context.Context, tx *sqldb.Tx, tenant string, entry *runsv1.AuditEntry) error {
	entry.Id, entry.Time = uuid.Must(uuid.NewV7()).String(), timestamppb.Now()
	body, err := proto.Marshal(entry)
	if err == nil {
		_, err = tx.Exec(ctx, `INSERT INTO audit (tenant, id, body) VALUES (?, ?, ?)`, tenant, entry.GetId(), body)
	}
	return err
}

// AuditEntries returns the newest entries before an id, or of all if that is empty.
func (s *Store) AuditEntries(ctx context.Context, tenant, before string, most int) ([]*runsv1.AuditEntry, error) {
	return decodeAll[runsv1.AuditEntry](ctx, s.db, `SELECT body FROM audit WHERE tenant = ? AND id < ? ORDER BY id DESC LIMIT ?`, tenant, cmp.Or(before, "z"), int64(most))
}

func decodeAll[M any, P interface {
	*M
	proto.Message
}](ctx context.Context, db *sqldb.DB, query string, args ...any) (messages []*M, err error) {
	err = db.Each(ctx, func(rows *sql.Rows) (bool, error) {
		var body []byte
		messages = append(messages, new(M))
		if err := rows.Scan(&body); err != nil {
			return false, err
		}
		return true, proto.Unmarshal(body, P(messages[len(messages)-1]))
	}, query, args...)
	return messages, err
}

func (s *Store) changeKey(ctx context.Context, by string, key *runsv1.ApiKey, action commonv1.Change_Action, statement string, args ...any) error {
	return s.db.Write(ctx, func(tx *sqldb.Tx) error {
		if changed, err := tx.Exec(ctx, statement, args...); !changed {
			return err
		}
		change := &commonv1.Change{Kind: "key", Name: key.GetId() + " " + key.GetName(), Action: action, Fields: key.GetScopes()}
		return audit(ctx, tx, key.GetTenant(), &runsv1.AuditEntry{By: by, Changes: []*commonv1.Change{change}})
	})
}

// AddKey stores a key, which must not have its token.
func (s *Store) AddKey(ctx context.Context, by string, key *runsv1.ApiKey, hash []byte) error {
	body, err := proto.Marshal(key)
	if err != nil {
		return err
	}
	return s.changeKey(ctx, by, key, commonv1.Change_ACTION_CREATE, `INSERT INTO api_keys (id, tenant, hash, body) VALUES (?, ?, ?, ?)`, key.GetId(), key.GetTenant(), hash, body)
}

// RemoveKey removes a key.
func (s *Store) RemoveKey(ctx context.Context, by string, key *runsv1.ApiKey) error {
	return s.changeKey(ctx, by, key, commonv1.Change_ACTION_REMOVE, `DELETE FROM api_keys WHERE id = ?`, key.GetId())
}

// Keys returns a tenant's keys.
func (s *Store) Keys(ctx context.Context, tenant string) ([]*runsv1.ApiKey, error) {
	return decodeAll[runsv1.ApiKey](ctx, s.db, `SELECT body FROM api_keys WHERE tenant = ? ORDER BY id`, tenant)
}

// FindKey returns the key with an id and a hash, or nil.
func (s *Store) FindKey(ctx context.Context, id string, hash []byte) (*runsv1.ApiKey, error) {
	found, err := decodeAll[runsv1.ApiKey](ctx, s.db, `SELECT body FROM api_keys WHERE id = ? AND hash = ?`, id, hash)
	return cmp.Or(found...), err
}
