package runs

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/tenant"
)

type accessServer struct {
	runsv1.UnimplementedAccessServiceServer
	*Service
}

func (*accessServer) GetCaller(ctx context.Context, _ *runsv1.GetCallerRequest) (*runsv1.Caller, error) {
	return cmp.Or(access.Of(ctx), &runsv1.Caller{Tenant: tenant.Of(ctx), Scopes: access.Scopes}), nil
}

// ownerOfKeys returns the tenant whose keys a request is about.
func ownerOfKeys(ctx context.Context, named string) (string, error) {
	if named == "" || named == tenant.Of(ctx) {
		return tenant.Of(ctx), nil
	}
	if err := tenant.Check(named); err != nil {
		return "", problem.At("tenant", "%v", err)
	}
	return named, access.Need(ctx, access.Operator, "a key of another tenant")
}

func (s *accessServer) CreateKey(ctx context.Context, request *runsv1.CreateKeyRequest) (*runsv1.ApiKey, error) {
	owner, err := ownerOfKeys(ctx, request.GetTenant())
	for i, scope := range request.GetScopes() {
		if !slices.Contains(access.Scopes, scope) {
			return nil, problem.At(problem.Path("scopes").Index(i), "%.40q is not one of %s", scope, strings.Join(access.Scopes, ", "))
		}
		err = cmp.Or(err, access.Need(ctx, scope, "granting "+scope))
	}
	if until := request.GetExpireTime(); until != nil && !until.AsTime().After(time.Now()) {
		return nil, problem.At("expireTime", "this is in the past")
	} else if err != nil {
		return nil, err
	}
	key := &runsv1.ApiKey{
		Id: strings.ToLower(rand.Text()[:12]), Name: request.GetName(), Tenant: owner, Scopes: request.GetScopes(),
		CreateTime: timestamppb.Now(), ExpireTime: request.GetExpireTime(),
	}
	token := access.KeyPrefix + key.GetId() + "_" + rand.Text()
	hash := sha256.Sum256([]byte(token))
	err = s.store.AddKey(ctx, access.Name(ctx, ""), key, hash[:])
	key.Token = token
	return key, err
}

func (s *accessServer) ListKeys(ctx context.Context, request *runsv1.ListKeysRequest) (*runsv1.ListKeysResponse, error) {
	owner, err := ownerOfKeys(ctx, request.GetTenant())
	if err != nil {
		return nil, err
	}
	keys, err := s.store.Keys(ctx, owner)
	return &runsv1.ListKeysResponse{Keys: keys}, err
}

func (s *accessServer) RevokeKey(ctx context.Context, request *runsv1.RevokeKeyRequest) (*runsv1.RevokeKeyResponse, error) {
	listed, err := s.ListKeys(ctx, &runsv1.ListKeysRequest{Tenant: request.GetTenant()})
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(listed.GetKeys(), func(key *runsv1.ApiKey) bool { return key.GetId() == request.GetId() })
	if i < 0 {
		return nil, problem.Status(codes.NotFound, "KEY_NOT_FOUND", "there is no key with this id") // it may be a token, so it is not repeated
	}
	key := listed.GetKeys()[i]
	if slices.Contains(key.GetScopes(), access.Operator) {
		if err := access.Need(ctx, access.Operator, "revoking an operator's key"); err != nil {
			return nil, err
		}
	}
	return &runsv1.RevokeKeyResponse{}, s.store.RemoveKey(ctx, access.Name(ctx, ""), key)
}

func (s *accessServer) ListAuditEntries(ctx context.Context, request *runsv1.ListAuditEntriesRequest) (*runsv1.ListAuditEntriesResponse, error) {
	const page = 100
	if token := request.GetPageToken(); token != "" && uuid.Validate(token) != nil {
		return nil, errBadToken
	}
	entries, err := s.store.AuditEntries(ctx, tenant.Of(ctx), request.GetPageToken(), page+1)
	if len(entries) > page {
		return &runsv1.ListAuditEntriesResponse{Entries: entries[:page], NextPageToken: entries[page-1].GetId()}, err
	}
	return &runsv1.ListAuditEntriesResponse{Entries: entries}, err
}

func (s *journalServer) VerifyKey(ctx context.Context, request *runsv1.VerifyKeyRequest) (*runsv1.Caller, error) {
	switch key, err := s.store.FindKey(ctx, request.GetId(), request.GetHash()); {
	case err != nil:
		return nil, err
	case key == nil:
		return nil, access.Unauthenticated("the API key is unknown, or has been revoked")
	case key.GetExpireTime() != nil && time.Now().After(key.GetExpireTime().AsTime()):
		return nil, access.Unauthenticated("the API key has expired")
	default:
		return &runsv1.Caller{Name: key.GetName(), Tenant: key.GetTenant(), Scopes: key.GetScopes(), Authenticated: true}, nil
	}
}

func (s *journalServer) RecordChanges(ctx context.Context, request *runsv1.RecordChangesRequest) (*runsv1.RecordChangesResponse, error) {
	return &runsv1.RecordChangesResponse{}, s.store.Audit(ctx, tenant.Of(ctx), &runsv1.AuditEntry{By: access.Name(ctx, ""), Changes: request.GetChanges()})
}
