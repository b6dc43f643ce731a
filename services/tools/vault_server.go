package tools

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/services/tools/internal/signing"
	"github.com/agentstep/agentstep/services/tools/internal/vault"
)

// The kinds of entry, as they are stored.
const (
	toolKind       = "tool"
	connectionKind = "connection"
	providerKind   = "provider"
)

func decodeKind[T any, M interface {
	*T
	proto.Message
}](entries map[vault.Key]vault.Entry, kind string) (map[string]M, error) {
	messages := map[string]M{}
	for key, entry := range entries {
		if key.Kind == kind {
			messages[key.Name] = new(T)
			if err := proto.Unmarshal(entry.Body, messages[key.Name]); err != nil {
				return nil, fmt.Errorf("stored %s %q: %w", kind, key.Name, err)
			}
		}
	}
	return messages, nil
}

func encodeKind[M proto.Message](entries map[vault.Key]vault.Entry, kind, source string, messages map[string]M) error {
	for name, message := range messages {
		body, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
		if err != nil {
			return err
		}
		entries[vault.Key{Kind: kind, Name: name}] = vault.Entry{Source: source, Body: body}
	}
	return nil
}

type vaultServer struct {
	toolsv1.UnimplementedVaultServiceServer
	*Service
}

func (s *vaultServer) PutEntries(ctx context.Context, request *toolsv1.PutEntriesRequest) (*toolsv1.PutEntriesResponse, error) {
	for {
		response, saved, err := s.put(ctx, request)
		if saved && s.db.Shared {
			time.Sleep(trustFor)
		}
		if !errors.Is(err, vault.ErrStale) {
			return response, err
		}
	}
}

func (s *vaultServer) put(ctx context.Context, request *toolsv1.PutEntriesRequest) (_ *toolsv1.PutEntriesResponse, saved bool, _ error) {
	h := s.tenants.Of(ctx)
	h.changing.Lock()
	defer h.changing.Unlock()
	before, err := s.refresh(ctx, h)
	if err != nil {
		return nil, false, err
	}
	entries, source := maps.Clone(before.entries), request.GetSource()
	maps.DeleteFunc(entries, func(key vault.Key, entry vault.Entry) bool {
		removed := map[string][]string{providerKind: request.GetRemovedProviders(), connectionKind: request.GetRemovedConnections()}
		return source != "" && entry.Source == source || slices.Contains(removed[key.Kind], key.Name)
	})
	if err := errors.Join(
		encodeKind(entries, toolKind, source, request.GetTools()),
		encodeKind(entries, connectionKind, source, request.GetConnections()),
		encodeKind(entries, providerKind, source, request.GetProviders()),
	); err != nil {
		return nil, false, err
	}
	after, err := s.decode(ctx, entries, before, before.revision+1)
	if err != nil {
		return nil, false, err
	}
	preview, err := after.catalog.Inspect(before.catalog)
	if err != nil {
		return nil, false, err
	}
	if saved = !request.GetValidateOnly() && !maps.EqualFunc(before.entries, entries, vault.Entry.Equal); saved {
		// Once begun, finish, so that memory and disk agree.
		if err := s.vault.Save(context.WithoutCancel(ctx), tenant.Of(ctx), before.revision, before.entries, entries); err != nil {
			return nil, false, err
		}
		h.replace(after)
	}
	return &toolsv1.PutEntriesResponse{Catalog: preview, Changes: slices.Concat(
		changes(toolKind, before.tools, after.tools),
		changes(connectionKind, before.connections, after.connections),
		changes(providerKind, before.providers, after.providers),
	)}, saved, nil
}

func changes[M proto.Message](kind string, before, after map[string]M) (found []*commonv1.Change) {
	for name := range before {
		if _, kept := after[name]; !kept {
			found = append(found, &commonv1.Change{Kind: kind, Name: name, Action: commonv1.Change_ACTION_REMOVE})
		}
	}
	for name, now := range after {
		if old, existed := before[name]; !existed {
			found = append(found, &commonv1.Change{Kind: kind, Name: name, Action: commonv1.Change_ACTION_CREATE})
		} else if !proto.Equal(old, now) {
			found = append(found, &commonv1.Change{Kind: kind, Name: name, Action: commonv1.Change_ACTION_UPDATE, Fields: apijson.Differences(old, now)})
		}
	}
	return found
}

func (s *vaultServer) GetProviderCredential(ctx context.Context, request *toolsv1.GetProviderCredentialRequest) (*toolsv1.ProviderCredential, error) {
	current, err := s.contents(ctx)
	if err != nil {
		return nil, err
	}
	credential := current.providers[request.GetProvider()]
	if credential == nil {
		return nil, problem.Status(codes.NotFound, "PROVIDER_NOT_FOUND", "the provider %q has no stored credential", request.GetProvider())
	}
	return credential, nil
}

func (s *vaultServer) VerifySignature(ctx context.Context, request *toolsv1.VerifySignatureRequest) (*toolsv1.VerifySignatureResponse, error) {
	current, err := s.contents(ctx)
	if err != nil {
		return nil, err
	}
	secret := current.connections[request.GetConnection()].GetSigningSecret()
	if secret == "" {
		return nil, problem.Status(codes.FailedPrecondition, runstate.ConnectionNotFound, "the webhook's connection is missing, or has no signingSecret")
	}
	id, err := signing.Verify(secret, request)
	if err != nil {
		return nil, problem.Status(codes.Unauthenticated, "BAD_SIGNATURE", "%v", err)
	}
	return &toolsv1.VerifySignatureResponse{Id: id}, nil
}

func (s *vaultServer) ForgetRuns(ctx context.Context, request *toolsv1.ForgetRunsRequest) (_ *toolsv1.ForgetRunsResponse, err error) {
	for _, id := range request.GetRuns() {
		err = cmp.Or(err, s.ledger.Forget(ctx, id))
	}
	for _, id := range request.GetFiles() {
		err = cmp.Or(err, s.files.Discard(ctx, tenant.Of(ctx), id))
	}
	return &toolsv1.ForgetRunsResponse{}, err
}
