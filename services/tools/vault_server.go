package tools

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/services/tools/internal/catalog"
	"github.com/agentstep/agentstep/services/tools/internal/signing"
	"github.com/agentstep/agentstep/services/tools/internal/vault"
)

// The kinds of entry, as they are stored.
const (
	toolKind       = "tool"
	connectionKind = "connection"
	providerKind   = "provider"
)

// contents is the vault's entries, decoded.
type contents struct {
	entries     map[vault.Key]vault.Entry
	catalog     *catalog.Catalog
	tools       map[string]*toolsv1.Tool
	connections map[string]*toolsv1.Connection
	providers   map[string]*toolsv1.ProviderCredential
}

// decode keeps the sessions and tokens of the connections that an earlier catalog has unchanged.
func (s *Service) decode(entries map[vault.Key]vault.Entry, earlier *catalog.Catalog) (*contents, error) {
	tools, toolsErr := decodeKind[toolsv1.Tool](entries, toolKind)
	connections, connectionsErr := decodeKind[toolsv1.Connection](entries, connectionKind)
	providers, providersErr := decodeKind[toolsv1.ProviderCredential](entries, providerKind)
	if err := errors.Join(toolsErr, connectionsErr, providersErr); err != nil {
		return nil, err
	}
	checked, err := catalog.New(s.shared, tools, connections, earlier)
	return &contents{entries, checked, tools, connections, providers}, err
}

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
	s.putting.Lock()
	defer s.putting.Unlock()
	before, source := s.current.Load(), request.GetSource()
	entries := maps.Clone(before.entries)
	maps.DeleteFunc(entries, func(key vault.Key, entry vault.Entry) bool {
		removed := map[string][]string{providerKind: request.GetRemovedProviders(), connectionKind: request.GetRemovedConnections()}
		return source != "" && entry.Source == source || slices.Contains(removed[key.Kind], key.Name)
	})
	if err := errors.Join(
		encodeKind(entries, toolKind, source, request.GetTools()),
		encodeKind(entries, connectionKind, source, request.GetConnections()),
		encodeKind(entries, providerKind, source, request.GetProviders()),
	); err != nil {
		return nil, err
	}
	after, err := s.decode(entries, before.catalog)
	if err != nil {
		return nil, err
	}
	preview, err := after.catalog.Inspect(before.catalog)
	if err != nil {
		return nil, err
	}
	if !request.GetValidateOnly() {
		// Once begun, finish, so that memory and disk agree.
		if err := s.vault.Save(context.WithoutCancel(ctx), tenant.Default, before.entries, entries); err != nil {
			return nil, err
		}
		s.current.Store(after)
		before.catalog.Retire(after.catalog)
	}
	return &toolsv1.PutEntriesResponse{Catalog: preview, Changes: slices.Concat(
		changes(toolKind, before.tools, after.tools),
		changes(connectionKind, before.connections, after.connections),
		changes(providerKind, before.providers, after.providers),
	)}, nil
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

func (s *vaultServer) GetProviderCredential(_ context.Context, request *toolsv1.GetProviderCredentialRequest) (*toolsv1.ProviderCredential, error) {
	credential := s.current.Load().providers[request.GetProvider()]
	if credential == nil {
		return nil, problem.Status(codes.NotFound, "PROVIDER_NOT_FOUND", "the provider %q has no stored credential", request.GetProvider())
	}
	return credential, nil
}

func (s *vaultServer) VerifySignature(_ context.Context, request *toolsv1.VerifySignatureRequest) (*toolsv1.VerifySignatureResponse, error) {
	secret := s.current.Load().connections[request.GetConnection()].GetSigningSecret()
	if secret == "" {
		return nil, problem.Status(codes.FailedPrecondition, runstate.ConnectionNotFound, "the webhook's connection is missing, or has no signingSecret")
	}
	id, err := signing.Verify(secret, request)
	if err != nil {
		return nil, problem.Status(codes.Unauthenticated, "BAD_SIGNATURE", "%v", err)
	}
	return &toolsv1.VerifySignatureResponse{Id: id}, nil
}
