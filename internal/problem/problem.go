// Package problem reports bad input by the field that caused it, in one form from
// a service, over gRPC, to the line of a user's file.
package problem

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/types/known/durationpb"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// Path locates a field by JSON names: flows[0].tools["erp.post"].http.
type Path string

var plainKey = regexp.MustCompile(`^[A-Za-z_$][\w$-]*$`)

// Key returns the path of a member.
func (p Path) Key(key string) Path {
	switch {
	case !plainKey.MatchString(key):
		return p + Path("["+strconv.Quote(key)+"]")
	case p == "":
		return Path(key)
	default:
		return p + "." + Path(key)
	}
}

// Index returns the path of a list item.
func (p Path) Index(i int) Path { return p + Path("["+strconv.Itoa(i)+"]") }

// Join appends a path that is relative to p.
func (p Path) Join(rest Path) Path {
	if p == "" || rest == "" || rest[0] == '[' {
		return p + rest
	}
	return p + "." + rest
}

// Within returns p relative to parent, if it is parent or lies inside it.
func (p Path) Within(parent Path) (Path, bool) {
	rest, ok := strings.CutPrefix(string(p), string(parent))
	if !ok || (parent != "" && rest != "" && rest[0] != '.' && rest[0] != '[') {
		return "", false
	}
	return Path(strings.TrimPrefix(rest, ".")), true
}

// PathIn spells a location inside a JSON value, telling indexes from keys by the value.
func PathIn(node *exactjson.Node, location []string) Path {
	var path Path
	for _, key := range location {
		child, position := node.Child(key)
		if node != nil && exactjson.IsArray(node.JSON) {
			path = path.Index(position)
		} else {
			path = path.Key(key)
		}
		node = child
	}
	return path
}

// most bounds a list, since gRPC carries errors in headers, which proxies keep small.
const (
	most       = 12
	mostLength = 400
)

// List is the problems of one request. As an error it is INVALID_ARGUMENT.
type List []*commonv1.Problem

// Add records a problem, once.
func (l *List) Add(field Path, format string, args ...any) {
	if l.Full() {
		return
	}
	added := &commonv1.Problem{Field: Shorten(string(field), mostLength), Message: Shorten(fmt.Sprintf(format, args...), mostLength)}
	if !slices.ContainsFunc(*l, func(p *commonv1.Problem) bool {
		return p.GetField() == added.GetField() && p.GetMessage() == added.GetMessage()
	}) {
		*l = append(*l, added)
	}
}

// AddAll records problems whose fields are relative to parent.
func (l *List) AddAll(parent Path, problems List) {
	for _, p := range problems {
		l.Add(parent.Join(Path(p.GetField())), "%s", p.GetMessage())
	}
}

// Under returns the problems with their fields placed inside parent.
func (l List) Under(parent Path) (moved List) {
	moved.AddAll(parent, l)
	return moved
}

// Moved returns the problems with those inside one place moved to another.
func (l List) Moved(from, to Path) (moved List) {
	for _, p := range l {
		field := Path(p.GetField())
		if rest, inside := field.Within(from); inside {
			field = to.Join(rest)
		}
		moved.Add(field, "%s", p.GetMessage())
	}
	return moved
}

// Full reports whether further problems would be dropped.
func (l List) Full() bool { return len(l) >= most }

// Err returns the list as an error, or nil if it is empty.
func (l List) Err() error {
	if len(l) == 0 {
		return nil
	}
	return l
}

func (l List) Error() string {
	lines := make([]string, len(l))
	for i, p := range l {
		lines[i] = p.GetMessage()
		if p.GetField() != "" {
			lines[i] = p.GetField() + ": " + lines[i]
		}
	}
	return strings.Join(lines, "\n")
}

// GRPCStatus lets gRPC send the list as a BadRequest.
func (l List) GRPCStatus() *status.Status {
	details := &errdetails.BadRequest{}
	for _, p := range l {
		details.FieldViolations = append(details.FieldViolations,
			&errdetails.BadRequest_FieldViolation{Field: p.GetField(), Description: p.GetMessage()})
	}
	return newStatus(codes.InvalidArgument, "INVALID_REQUEST", Shorten(l.Error(), 1000), details)
}

// At returns an error with one problem.
func At(field Path, format string, args ...any) error {
	var list List
	list.Add(field, format, args...)
	return list
}

// From returns the problems in an error, made here or received over gRPC.
func From(err error) List {
	if list, ok := errors.AsType[List](err); ok {
		return list
	}
	var list List
	for _, violation := range detail[*errdetails.BadRequest](err).GetFieldViolations() {
		list.Add(Path(violation.GetField()), "%s", violation.GetDescription())
	}
	return list
}

// Status returns a gRPC error with a reason for programs.
func Status(code codes.Code, reason, format string, args ...any) error {
	return newStatus(code, reason, Shorten(fmt.Sprintf(format, args...), 1000)).Err()
}

// AboutRun is Status for an error that concerns another run, which RunOf then names.
func AboutRun(id string, code codes.Code, reason, format string, args ...any) error {
	return newStatus(code, reason, Shorten(fmt.Sprintf(format, args...), 1000), &errdetails.ResourceInfo{ResourceType: "run", ResourceName: id}).Err()
}

// RunOf returns the run that AboutRun gave an error, or "".
func RunOf(err error) string { return detail[*errdetails.ResourceInfo](err).GetResourceName() }

// Reason returns the reason that Status gave an error, or "".
func Reason(err error) string { return detail[*errdetails.ErrorInfo](err).GetReason() }

func detail[D any](err error) (none D) {
	for _, candidate := range status.Convert(err).Details() {
		if found, ok := candidate.(D); ok {
			return found
		}
	}
	return none
}

// Overloaded is RESOURCE_EXHAUSTED, with a hint of when to try again.
func Overloaded(after time.Duration, format string, args ...any) error {
	return newStatus(codes.ResourceExhausted, "OVERLOADED", fmt.Sprintf(format, args...), &errdetails.RetryInfo{RetryDelay: durationpb.New(after)}).Err()
}

// RetryAfter returns that hint, or 0.
func RetryAfter(err error) time.Duration {
	return detail[*errdetails.RetryInfo](err).GetRetryDelay().AsDuration()
}

func newStatus(code codes.Code, reason, message string, details ...protoadapt.MessageV1) *status.Status {
	plain := status.New(code, message)
	info := &errdetails.ErrorInfo{Reason: reason, Domain: "agentstep"}
	detailed, err := plain.WithDetails(append([]protoadapt.MessageV1{info}, details...)...)
	if err != nil {
		return plain
	}
	return detailed
}

// Shorten returns text as valid UTF-8 of about limit bytes at most.
func Shorten(text string, limit int) string {
	if len(text) > limit {
		return strings.ToValidUTF8(text[:limit], "") + "…"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
