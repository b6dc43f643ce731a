package vectors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"

	"github.com/google/uuid"
	"github.com/tidwall/gjson"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/tools/internal/action"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
)

type qdrant struct {
	caller  *httpcall.Caller
	account *httpcall.Account
}

// NewQdrant returns the store at an account's address, through Qdrant's REST API.
func NewQdrant(caller *httpcall.Caller, account *httpcall.Account) Store {
	return qdrant{caller, account}
}

func (qdrant) Close() {}

func (q qdrant) send(ctx context.Context, call *action.Call, method toolsv1.Http_Method, path, body string) (string, error) {
	route, err := httpcall.NewRoute(&toolsv1.Http{Method: method, Path: "/collections/" + path})
	if err != nil {
		return "", err
	}
	return q.caller.Do(ctx, q.account, route, &action.Call{Arguments: body, Effect: call.Effect})
}

func hasStatus(err error, code int) bool {
	refusal, ok := errors.AsType[httpcall.StatusError](err)
	return ok && refusal.Code == code
}

// Put keeps the id among the fields, since Qdrant's own must be a UUID or an unsigned number.
func (q qdrant) Put(ctx context.Context, call *action.Call, collection, id, vector, fields string) error {
	point := new(exactjson.Object).AddText("id", uuid.NewSHA1(uuid.Nil, []byte(id)).String()).Add("vector", vector).
		Add("payload", new(exactjson.Object).AddText("id", id).AddAll(fields).String())
	upsert := func() error {
		_, err := q.send(ctx, call, toolsv1.Http_METHOD_PUT, collection+"/points?wait=true", `{"points":[`+point.String()+`]}`)
		return err
	}
	if err := upsert(); !hasStatus(err, http.StatusNotFound) {
		return err
	}
	settings := fmt.Sprintf(`{"vectors":{"size":%d,"distance":"Cosine"}}`, len(exactjson.Items(vector)))
	if _, err := q.send(ctx, call, toolsv1.Http_METHOD_PUT, collection, settings); err != nil && !hasStatus(err, http.StatusConflict) {
		return err
	}
	return upsert()
}

func (q qdrant) Search(ctx context.Context, call *action.Call, collection, vector, filter string, limit int) (matches []Match, err error) {
	query := new(exactjson.Object).Add("query", vector).Add("limit", strconv.Itoa(limit)).Add("with_payload", "true")
	var conditions []string
	for key, value := range exactjson.Members(filter) {
		conditions = append(conditions, `{"key":`+exactjson.Quote(key)+`,"match":{"value":`+value+`}}`)
	}
	if conditions != nil {
		query.Add("filter", `{"must":`+exactjson.Array(conditions)+`}`)
	}
	answer, err := q.send(ctx, call, toolsv1.Http_METHOD_POST, collection+"/points/query", query.String())
	points := gjson.Get(answer, "result.points")
	if err != nil || !points.IsArray() {
		return nil, cmp.Or(err, errors.New("the response is not Qdrant's"))
	}
	for _, point := range points.Array() {
		matches = append(matches, Match{cmp.Or(point.Get("payload.id").Raw, point.Get("id").Raw, "null"), cmp.Or(point.Get("score").Raw, "null"), point.Get("payload").Raw})
	}
	return matches, nil
}
