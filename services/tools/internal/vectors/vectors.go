// Package vectors is the built-in tools for vector search, on Qdrant or on pgvector.
// A collection is made by its first vector, and compares by cosine.
package vectors

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/services/tools/internal/action"
)

// Service is the service that vector stores are connections of.
const Service = "vectors"

// Store is one server. Its vectors and its fields are JSON.
type Store interface {
	Put(ctx context.Context, call *action.Call, collection, id, vector, fields string) error
	// Search returns the nearest whose fields equal each member of the filter.
	Search(ctx context.Context, call *action.Call, collection, vector, filter string, limit int) ([]Match, error)
	Close()
}

// Match is one result. Its members are JSON.
type Match struct{ ID, Score, Fields string }

const commonArgs = `"collection": {"type": "string", "pattern": "^[A-Za-z0-9_][A-Za-z0-9_-]{0,49}$"},
	"vector": {"type": "array", "items": {"type": "number"}, "minItems": 1, "maxItems": 16000}`

// Tools returns the tools by name.
func Tools(store Store) map[string]action.Tool {
	return map[string]action.Tool{
		"storevector": action.BuiltIn(toolsv1.Effect_EFFECT_IDEMPOTENT, "Store a vector with its fields, in place of any with the same id.",
			commonArgs+`, "fields": {"type": "object", "description": "What a search returns, such as content."},
			"id": {"type": ["string", "integer"], "description": "Default: a hash of the vector and the fields."}`,
			[]string{"collection", "vector"}, func(ctx context.Context, call *action.Call) (string, error) { return put(ctx, store, call) }),
		"fetchvectors": action.BuiltIn(toolsv1.Effect_EFFECT_READ, "Find the stored vectors nearest to one. Each match has its id, its score and its fields.",
			commonArgs+`, "limit": {"type": "integer", "minimum": 1, "maximum": 1000, "description": "Default 5."},
			"filter": {"type": "object", "additionalProperties": {"type": ["string", "integer", "boolean"]}, "description": "Values that the fields must have."}`,
			[]string{"collection", "vector"}, func(ctx context.Context, call *action.Call) (string, error) { return search(ctx, store, call) }),
	}
}

func put(ctx context.Context, store Store, call *action.Call) (string, error) {
	fields := cmp.Or(call.Arg("fields"), "{}")
	if exactjson.Member(fields, "id")+exactjson.Member(fields, "score") != "" {
		return "", errors.New("a field cannot be named id or score, since a match has those itself")
	}
	if err := checkVector(call); err != nil {
		return "", err
	}
	id := call.Text("id")
	if id == "" {
		id = uuid.NewSHA1(uuid.Nil, []byte(call.Arg("vector")+exactjson.Identity(fields))).String()
	}
	return `{"id":` + exactjson.Quote(id) + `}`, store.Put(ctx, call, call.Text("collection"), id, call.Arg("vector"), fields)
}

func checkVector(call *action.Call) error {
	if !slices.ContainsFunc(exactjson.Items(call.Arg("vector")), func(number string) bool { return exactjson.Identity(number) != "0" }) {
		return errors.New("a vector of zeros has no direction to compare")
	}
	return nil
}

func search(ctx context.Context, store Store, call *action.Call) (string, error) {
	if err := checkVector(call); err != nil {
		return "", err
	}
	matches, err := store.Search(ctx, call, call.Text("collection"), call.Arg("vector"), cmp.Or(call.Arg("filter"), "{}"), call.Int("limit", 5))
	if err != nil {
		return "", err
	}
	results := make([]string, len(matches))
	for i, match := range matches {
		results[i] = exactjson.Overlay(`{"id":`+match.ID+`,"score":`+match.Score+`}`, match.Fields)
	}
	if result := exactjson.Array(results); len(result) <= limits.Value {
		return exactjson.Clean(result)
	}
	return "", outbound.ErrTooLarge
}
