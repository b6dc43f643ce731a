// Package tenant names the owner of stored rows.
package tenant

import (
	"cmp"
	"context"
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
