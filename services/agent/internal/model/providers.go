package model

import (
	"context"
	"net/http"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/redact"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/telemetry"
	"github.com/agentstep/agentstep/internal/tenant"
)

// credentialLife is how long a replaced key may still be used by another agent process.
const credentialLife = time.Second

// Providers holds what all runs share for each provider: its current credential, its
// health, and its calls in flight.
type Providers struct {
	vault toolsv1.VaultServiceClient
	http  *http.Client

	mu     sync.Mutex
	byName map[providerKey]*provider
}

type providerKey struct{ tenant, name string }

type provider struct {
	client  *client
	fetched time.Time
	health
}

// client is an SDK client on one credential.
type client struct {
	credential *toolsv1.ProviderCredential
	post       poster
	redactor   *redact.Redactor
	// slots has an item for each call in flight. It is nil where there is no limit.
	slots chan struct{}
}

// endpoint is what an SDK client is made from. None may read the environment, where it
// would find one vendor's key and send it to another's address.
type endpoint struct {
	*toolsv1.ProviderCredential
	http *http.Client
}

// NewProviders fetches credentials from the vault as they are needed.
func NewProviders(vault toolsv1.VaultServiceClient) *Providers {
	return &Providers{
		vault:  vault,
		http:   &http.Client{Transport: telemetry.Transport{Transport: outbound.NewTransport()}, CheckRedirect: outbound.SameOrigin},
		byName: map[providerKey]*provider{},
	}
}

// Close closes idle connections.
func (p *Providers) Close() { p.http.CloseIdleConnections() }

// Expire makes the next call to each provider fetch its credential again.
func (p *Providers) Expire() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, known := range p.byName {
		known.fetched = time.Time{}
	}
}

// with runs use on a provider's shared state, under the lock.
func (p *Providers) with(ctx context.Context, name string, use func(*provider)) {
	key := providerKey{tenant.Of(ctx), name}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byName[key] == nil {
		p.byName[key] = &provider{}
	}
	use(p.byName[key])
}

// take waits for the provider, and for a place among its calls.
func (p *Providers) take(ctx context.Context, task *Task, w wire) (c *client, release func(), err error) {
	if c, err = p.ready(ctx, task, w); err != nil || c.slots == nil {
		return c, func() {}, err
	}
	slots := c.slots
	select {
	case slots <- struct{}{}:
	case <-ctx.Done():
		return nil, nil, ctx.Err()
	}
	// The wait may have been long, and a call ahead may have been told to hold off.
	if c, err = p.ready(ctx, task, w); err != nil {
		<-slots
	}
	return c, func() { <-slots }, err
}

// ready waits as long as the provider has asked, and returns its client.
func (p *Providers) ready(ctx context.Context, task *Task, w wire) (*client, error) {
	var known provider
	for {
		p.with(ctx, task.ProviderName, func(shared *provider) { known = *shared })
		wait := time.Until(known.notBefore)
		if wait <= 0 {
			break
		}
		if err := Sleep(ctx, wait); err != nil {
			return nil, err
		}
	}
	wanted := task.Provider.GetType().String()
	if time.Since(known.fetched) < credentialLife && known.client.credential.GetType() == wanted {
		return known.client, nil
	}
	credential, err := p.vault.GetProviderCredential(ctx, &toolsv1.GetProviderCredentialRequest{Provider: task.ProviderName})
	if status.Code(err) == codes.NotFound || err == nil && credential.GetType() != wanted {
		return nil, &Error{Reason: runstate.ProviderError, Message: "it was removed or changed its type after this run began"}
	} else if err != nil {
		return nil, err
	}
	p.with(ctx, task.ProviderName, func(shared *provider) {
		if shared.client == nil || !proto.Equal(shared.client.credential, credential) {
			shared.client = p.newClient(credential, w, shared.client)
		}
		shared.fetched, known = time.Now(), *shared
	})
	return known.client, nil
}

func (p *Providers) newClient(credential *toolsv1.ProviderCredential, w wire, old *client) *client {
	c := &client{
		credential: credential,
		post:       w.connect(endpoint{credential, p.http}),
		redactor:   redact.New(credential.GetBaseUrl(), credential.GetHeaders(), map[string]string{"key": credential.GetApiKey()}),
	}
	if limit := int(credential.GetMaxConcurrency()); old != nil && cap(old.slots) == limit {
		c.slots = old.slots
	} else if limit > 0 {
		c.slots = make(chan struct{}, limit)
	}
	return c
}

// Sleep waits, unless the context ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
