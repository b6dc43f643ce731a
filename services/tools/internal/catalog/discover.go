package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/tools/internal/action"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
	"github.com/agentstep/agentstep/services/tools/internal/openapi"
)

// How long a list of tools is used before its source is asked again.
const (
	mcpListLife     = 30 * time.Second
	openAPIListLife = time.Hour
	listTimeout     = 30 * time.Second
)

// listing is the tools of one connection, under their names in the catalog.
type listing struct {
	tools   map[string]*tool
	skipped map[string]string
	until   time.Time
}

func (l *listing) hint(pattern string) string {
	if names := toolname.Select(pattern, l.skipped); names != nil {
		return fmt.Sprintf("; %s cannot be a tool, since %s", names[0], l.skipped[names[0]])
	}
	return problem.Hint(pattern, slices.Collect(maps.Keys(l.tools)))
}

// Discover asks the connections that the patterns reach, side by side.
func (c *Catalog) Discover(ctx context.Context, request *toolsv1.DiscoverToolsRequest) *toolsv1.DiscoverToolsResponse {
	response := &toolsv1.DiscoverToolsResponse{Tools: map[string]*toolsv1.Tool{}, Errors: map[string]string{}, Hints: map[string]string{}}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for service, name := range request.GetConnections() {
		patterns := slices.DeleteFunc(slices.Clone(request.GetPatterns()), func(pattern string) bool { return !toolname.Reaches(pattern, service) })
		account := c.connections[name]
		if len(patterns) == 0 || account == nil || !account.summary.GetDiscovers() || account.summary.GetService() != service {
			continue
		}
		asking.Go(func() {
			found, err := account.list(ctx)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				response.Errors[service] = problem.Shorten(fmt.Sprintf("the connection %q: %v", name, err), 1000)
				return
			}
			for _, pattern := range patterns {
				matches := toolname.Select(pattern, found.tools)
				if matches == nil && toolname.Within(pattern, service) {
					response.Hints[pattern] = found.hint(pattern)
				}
				for _, match := range matches {
					if c.tools[match] == nil { // a configured tool hides one of its name
						response.Tools[match] = found.tools[match].settings
					}
				}
			}
		})
	}
	asking.Wait()
	return response
}

func (c *connection) hasOwnDocument() bool {
	return c.summary.GetKind() == "openapi" && outbound.CheckURL(c.settings.GetOpenapi()) != nil
}

// list asks the source at most once at a time, and not while its last answer is fresh.
func (c *connection) list(ctx context.Context) (*listing, error) {
	if known := c.listing.Load(); known != nil && (c.hasOwnDocument() || time.Now().Before(known.until)) {
		return known, nil
	}
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case result := <-c.asking.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), listTimeout)
		defer cancel()
		return nil, c.refresh(ctx)
	}):
		if errors.Is(result.Err, context.DeadlineExceeded) {
			return nil, fmt.Errorf("it did not list its tools within %v", listTimeout)
		} else if result.Err != nil {
			return nil, errors.New(result.Err.Error()) // whatever its kind, no tool was called
		}
		return c.listing.Load(), nil
	}
}

func (c *connection) refresh(ctx context.Context) (err error) {
	found := &listing{tools: map[string]*tool{}, skipped: map[string]string{}, until: time.Now().Add(mcpListLife)}
	var tools map[string]action.Tool
	if c.server != nil {
		tools, err = c.server.Tools(ctx)
	} else {
		tools, err = c.operations(ctx, found)
	}
	if err != nil {
		return err
	}
	for name, t := range tools {
		t.Settings.Service, t.Settings.Effect = c.settings.GetService(), cmp.Or(c.declaredEffect(name), t.Settings.GetEffect())
		t.Settings.TimeoutMs = new(cmp.Or(c.settings.GetTimeoutMs(), action.DefaultTimeoutMs))
		found.tools[c.settings.GetService()+"."+name] = ready(t)
	}
	c.listing.Store(found)
	return nil
}

func (c *connection) declaredEffect(name string) (effect toolsv1.Effect) {
	for pattern, declared := range c.settings.GetEffects() {
		if pattern = strings.TrimPrefix(pattern, c.settings.GetService()+"."); pattern == name {
			return declared
		} else if toolname.Match(pattern, name) {
			effect = max(effect, declared)
		}
	}
	return effect
}

func (c *connection) operations(ctx context.Context, found *listing) (map[string]action.Tool, error) {
	source := io.NopCloser(strings.NewReader(c.settings.GetOpenapi()))
	if !c.hasOwnDocument() {
		var err error
		if source, err = c.fetchDocument(ctx); err != nil {
			return nil, fmt.Errorf("cannot fetch the OpenAPI document: %w", err)
		}
	}
	defer source.Close()
	document, err := openapi.Parse(source, c.account.Owns)
	if err != nil {
		return nil, err
	}
	found.until = time.Now().Add(openAPIListLife)
	for name, reason := range document.Skipped {
		found.skipped[c.settings.GetService()+"."+name] = reason
	}
	tools := map[string]action.Tool{}
	for name, operation := range document.Operations {
		tools[name] = action.Tool{Settings: operation.Settings, Run: func(ctx context.Context, call *action.Call) (string, error) {
			return c.shared.Caller.Do(ctx, c.account, operation.Route, call)
		}}
	}
	return tools, nil
}

// fetchDocument sends the connection's credentials only to the API's own host.
func (c *connection) fetchDocument(ctx context.Context) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.settings.GetOpenapi(), nil)
	if err != nil {
		return nil, c.account.Hide(err)
	}
	account := c.account
	if !account.Serves(request.URL) {
		account, _ = httpcall.NewAccount(nil, "")
	}
	response, err := c.shared.Caller.Send(account, request, &action.Call{})
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		return nil, errors.Join(fmt.Errorf("HTTP %d", response.StatusCode), response.Body.Close())
	}
	return response.Body, nil
}
