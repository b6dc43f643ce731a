package tools

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/work"
	"github.com/agentstep/agentstep/services/tools/internal/catalog"
	"github.com/agentstep/agentstep/services/tools/internal/vault"
)

// trustFor is how long a replica uses its catalog without looking for changes. A change is
// reported done only that long after its commit, so no call then acts on the old one.
const trustFor = 200 * time.Millisecond

// contents is one tenant's entries, decoded.
type contents struct {
	revision    int64
	entries     map[vault.Key]vault.Entry
	catalog     *catalog.Catalog
	tools       map[string]*toolsv1.Tool
	connections map[string]*toolsv1.Connection
	providers   map[string]*toolsv1.ProviderCredential
}

// holder keeps a tenant's contents up to date.
type holder struct {
	current atomic.Pointer[contents]
	checked atomic.Pointer[time.Time]
	// changing is held to replace current.
	changing sync.Mutex
}

func (s *Service) trusts(h *holder) bool {
	checked := h.checked.Load()
	return checked != nil && (!s.db.Shared || time.Since(*checked) < trustFor)
}

func (s *Service) contents(ctx context.Context) (*contents, error) {
	h := s.tenants.Of(ctx)
	if s.trusts(h) {
		return h.current.Load(), nil
	}
	return work.Await(ctx, func() (*contents, error) {
		h.changing.Lock()
		defer h.changing.Unlock()
		if s.trusts(h) {
			return h.current.Load(), nil
		}
		return s.refresh(ctx, h)
	})
}

// refresh needs h.changing.
func (s *Service) refresh(ctx context.Context, h *holder) (*contents, error) {
	began, current := time.Now(), h.current.Load()
	revision, err := s.vault.Revision(ctx)
	if err != nil {
		return nil, err
	}
	if current == nil || current.revision != revision {
		entries, err := s.vault.Load(ctx, tenant.Of(ctx))
		if err == nil {
			current, err = s.decode(ctx, entries, current, revision)
		}
		if err != nil {
			return nil, err
		}
		h.replace(current)
	}
	h.checked.Store(&began)
	return current, nil
}

func (h *holder) replace(next *contents) {
	if old := h.current.Swap(next); old != nil {
		old.catalog.Retire(next.catalog)
	}
}

// decode keeps the sessions and tokens of the connections that earlier contents have unchanged.
func (s *Service) decode(ctx context.Context, entries map[vault.Key]vault.Entry, earlier *contents, revision int64) (*contents, error) {
	tools, toolsErr := decodeKind[toolsv1.Tool](entries, toolKind)
	connections, connectionsErr := decodeKind[toolsv1.Connection](entries, connectionKind)
	providers, providersErr := decodeKind[toolsv1.ProviderCredential](entries, providerKind)
	if err := errors.Join(toolsErr, connectionsErr, providersErr); err != nil {
		return nil, err
	}
	shared := *s.shared
	// The programs of the config file are the operator's own.
	if tenant.Of(ctx) != tenant.Default {
		shared.Command = nil
	}
	checked, err := catalog.New(&shared, tools, connections, cmp.Or(earlier, &contents{}).catalog)
	return &contents{revision, entries, checked, tools, connections, providers}, err
}
