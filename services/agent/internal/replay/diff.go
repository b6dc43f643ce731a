package replay

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

// object takes keys and values in turn, and leaves out the values that are "".
func object(members ...string) string {
	var built exactjson.Object
	for pair := range slices.Chunk(members, 2) {
		if pair[1] != "" {
			built.Add(pair[0], pair[1])
		}
	}
	return built.String()
}

func text(value string) string {
	if value == "" {
		return ""
	}
	return exactjson.Quote(value)
}

// pick returns some members of a message, or "" if it is nil.
func pick(message proto.Message, keys ...string) string {
	if !message.ProtoReflect().IsValid() {
		return ""
	}
	whole, _ := apijson.MarshalSparse(message) // all of these came from JSON, or are served as that
	var members []string
	for _, key := range keys {
		members = append(members, key, exactjson.Member(whole, key))
	}
	return object(members...)
}

// varying is what an agent step's output has that says nothing of what the step did.
var varying = []string{"latencyMs", "usage", "cost", "agentId", "role"}

// steady takes what always varies out of the agents' outputs anywhere in a value. Of a live
// model's, only the answer stays.
func steady(value string, live bool) string {
	switch {
	case !strings.Contains(value, `"agentId"`):
		return value
	case exactjson.IsArray(value):
		items := exactjson.Items(value)
		for i, item := range items {
			items[i] = steady(item, live)
		}
		return exactjson.Array(items)
	case !exactjson.IsObject(value):
		return value
	}
	isAgents, answer := runstate.Answer(value) != value, "structured"
	if exactjson.Member(value, answer) == "" {
		answer = "content"
	}
	var kept exactjson.Object
	for key, member := range exactjson.Members(value) {
		switch {
		case !isAgents:
			kept.Add(key, steady(member, live))
		case key == "confidence" && !live:
			kept.Add(key, exactjson.Overlay(`{"version":""}`, member))
		case key == answer || key == "final" || !live && key != "content" && !slices.Contains(varying, key):
			kept.Add(key, member)
		}
	}
	return kept.String()
}

// diff visits the innermost fields at which two values differ. Either may be "", for none.
// A live model may write the same number in another way, but nothing else should.
func diff(at problem.Path, recorded, replayed string, live bool, visit func(at problem.Path, recorded, replayed string)) {
	switch {
	case recorded == replayed:
	case exactjson.IsObject(recorded) && exactjson.IsObject(replayed):
		was, is := &exactjson.Node{JSON: recorded}, &exactjson.Node{JSON: replayed}
		for key, member := range was.Children() {
			other := ""
			if found := is.At(key); found != nil {
				other = found.JSON
			}
			diff(at.Key(key), member.JSON, other, live, visit)
		}
		for key, member := range is.Children() {
			if was.At(key) == nil {
				visit(at.Key(key), "", member.JSON)
			}
		}
	case exactjson.IsArray(recorded) && exactjson.IsArray(replayed):
		was, is := exactjson.Items(recorded), exactjson.Items(replayed)
		padding := make([]string, max(len(was), len(is)))
		was, is = append(was, padding...), append(is, padding...)
		for i := range padding {
			diff(at.Index(i), was[i], is[i], live, visit)
		}
	case !live || exactjson.Identity(recorded) != exactjson.Identity(replayed):
		visit(at, recorded, replayed)
	}
}
