// Package tenant names the owner of stored rows.
package tenant

// Default owns everything that an unauthenticated caller stores.
const Default = "default"
