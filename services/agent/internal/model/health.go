package model

import (
	"context"
	"time"
)

// A provider that fails this many calls in a row is passed over for a while.
const (
	mostFailures = 3
	restFor      = 30 * time.Second
)

// health is what this process has lately seen of a provider.
type health struct {
	failures int
	// restUntil is for routers to heed. notBefore is the provider's own wish, and binds every call.
	restUntil, notBefore time.Time
}

// record takes in a call's failure, or nil.
func (h *health) record(failure *Error, now time.Time) {
	switch {
	case failure == nil:
		h.failures = 0
	case failure.Retryable || failure.Unusable:
		h.failures++
		h.restUntil = now.Add(restFor)
		if until := now.Add(failure.RetryAfter); failure.Retryable && until.After(h.notBefore) {
			h.notBefore = until
		}
	}
}

func (h *health) admit(now time.Time) bool {
	switch {
	case now.Before(h.notBefore) || h.failures >= mostFailures && now.Before(h.restUntil):
		return false
	case h.failures >= mostFailures:
		h.restUntil = now.Add(restFor) // one call finds out whether it is back
	}
	return true
}

// Admit reports whether a router should send its next call to a provider. A caller that
// is told yes must make that call.
func (p *Providers) Admit(ctx context.Context, name string) (admitted bool) {
	p.with(ctx, name, func(shared *provider) { admitted = shared.admit(time.Now()) })
	return admitted
}
