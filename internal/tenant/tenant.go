// Package tenant names the owner of stored rows.
package tenant

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"sync"
)

// Default owns everything that an unauthenticated caller stores.
const Default = "default"

type key struct{}

// With returns a context whose work is a tenant's.
func With(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, key{}, name)
}

// Of returns the tenant whose work a context is.
func Of(ctx context.Context) string {
	name, _ := ctx.Value(key{}).(string)
	return cmp.Or(name, Default)
}

var form = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// Check refuses a name that is not safe in a path, a header or a URL.
func Check(name string) error {
	if !form.MatchString(name) {
		return errors.New("a tenant's name is up to 63 lower-case letters, digits, - and _, and starts with a letter or a digit")
	}
	return nil
}

// Each holds one value for each tenant, which starts as the zero one.
type Each[T any] struct{ values sync.Map }

// Of returns the value of a context's tenant.
func (e *Each[T]) Of(ctx context.Context) *T {
	found, known := e.values.Load(Of(ctx))
	if !known {
		found, _ = e.values.LoadOrStore(Of(ctx), new(T))
	}
	value, _ := found.(*T)
	return value
}

// All yields every value.
func (e *Each[T]) All(yield func(*T) bool) {
	e.values.Range(func(_, found any) bool {
		value, _ := found.(*T)
		return yield(value)
	})
}
