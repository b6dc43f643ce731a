// Package action is what every kind of tool has in common. An error from one means that the
// call certainly changed nothing, unless it is an UncertainError or a LostError.
package action

import (
	"context"

	"github.com/tidwall/gjson"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/internal/sqldb"
)

// DefaultTimeoutMs is how long a call may take unless its tool says otherwise.
const DefaultTimeoutMs = 30_000

// Tool is one operation.
type Tool struct {
	// Settings has its parameters and effect filled in.
	Settings *toolsv1.Tool
	Run      func(context.Context, *Call) (result string, err error)
}

// Call is one call, with arguments that match the tool's parameters.
type Call struct {
	Tenant, Workspace string
	Arguments         string
	IdempotencyKey    string
	Effect            toolsv1.Effect
	// Files is where the tool puts the images and PDFs that come with its result.
	Files []*toolsv1.File
}

// Arg returns an argument as JSON, or "" if it is absent or null.
func (c *Call) Arg(name string) string {
	if value := exactjson.Member(c.Arguments, name); value != "null" {
		return value
	}
	return ""
}

// Text returns an argument as text.
func (c *Call) Text(name string) string { return exactjson.Text(c.Arg(name)) }

// Int returns an argument that its schema has bounded, or else a default.
func (c *Call) Int(name string, otherwise int) int {
	if c.Arg(name) == "" {
		return otherwise
	}
	return int(gjson.Parse(c.Arg(name)).Int())
}

// UncertainError is a fault after the call may have been acted on.
type UncertainError struct{ Err error }

func (e UncertainError) Error() string { return e.Err.Error() }
func (e UncertainError) Unwrap() error { return e.Err }

// LostError means that the call was carried out, but its result cannot be read.
type LostError struct{ Err error }

func (e LostError) Error() string { return e.Err.Error() }
func (e LostError) Unwrap() error { return e.Err }

// BuiltIn describes a built-in tool. properties is the members of its schema's properties.
func BuiltIn(effect toolsv1.Effect, description, properties string, required []string, run func(context.Context, *Call) (string, error)) Tool {
	members, err := exactjson.Clean("{" + properties + "}")
	if err != nil {
		panic(err)
	}
	return Tool{Run: run, Settings: &toolsv1.Tool{
		Description: description, Effect: effect, TimeoutMs: new(int32(DefaultTimeoutMs)), Parameters: schema.Closed(new(exactjson.Object).AddAll(members), required),
	}}
}

// Commit runs a change in one transaction. Only a failure of the commit itself is uncertain.
func Commit(ctx context.Context, db *sqldb.DB, change func(*sqldb.Tx) error) error {
	changed := false
	err := db.Write(ctx, func(tx *sqldb.Tx) error {
		err := change(tx)
		changed = err == nil
		return err
	})
	if err != nil && changed {
		return UncertainError{err}
	}
	return err
}
