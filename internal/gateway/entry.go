package gateway

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/trace"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/telemetry"
	"github.com/agentstep/agentstep/internal/tenant"
)

// authenticated lets only known callers through. What each may do is decided call by call.
func authenticated(guard *access.Guard, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, err := guard.Authenticate(r.Context(), r.Header.Get("Authorization"))
		if err != nil {
			drain(r)
			w.Header().Set("WWW-Authenticate", "Bearer")
			writeError(w, 0, err)
			return
		}
		r.Header.Del("Authorization") // the generated handlers would pass it on to the other services
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

// signed is for a route whose request carries its own proof, which its one call checks against
// the tenant that the query names.
func signed(scope string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		owner := cmp.Or(r.URL.Query().Get("tenant"), tenant.Default)
		if err := tenant.Check(owner); err != nil {
			writeError(w, 0, problem.At("tenant", "%v", err))
			return
		}
		next.ServeHTTP(w, r.WithContext(access.With(r.Context(), &runsv1.Caller{Tenant: owner, Scopes: []string{scope}})))
	})
}

// traced makes a request part of its caller's trace, or the start of one.
func traced(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, span := telemetry.Start(telemetry.Join(r.Context(), r.Header.Get), trace.SpanKindServer, r.Method, "")
		defer span.Text("http.request.method", r.Method).Text("url.path", strings.ToValidUTF8(r.URL.Path, "")).End("")
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

func probe(check func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := check(r.Context()); err != nil {
			writeError(w, 0, err)
		} else {
			writeJSON(w, http.StatusOK, []byte(`{"status":"SERVING"}`))
		}
	}
}
