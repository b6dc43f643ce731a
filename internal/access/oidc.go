package access

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"google.golang.org/grpc/codes"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/tenant"
)

// scopePrefix keeps an issuer's own scopes, such as its admin, from being taken for ours.
const scopePrefix = "agentstep:"

// OIDC says whose tokens are accepted. With no Issuer, none are.
type OIDC struct{ Issuer, Audience, TenantClaim string }

type tokenVerifier struct {
	OIDC
	mu       sync.Mutex
	verifier *oidc.IDTokenVerifier
	asked    time.Time
	failure  error
}

func newTokenVerifier(config OIDC) *tokenVerifier { return &tokenVerifier{OIDC: config} }

// discover is put off until the first token, so that keys work while the issuer is away.
func (v *tokenVerifier) discover(ctx context.Context) (*oidc.IDTokenVerifier, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.verifier == nil && time.Since(v.asked) > time.Second {
		ctx = oidc.ClientContext(context.WithoutCancel(ctx), &http.Client{Timeout: 10 * time.Second})
		provider, err := oidc.NewProvider(ctx, v.Issuer)
		if v.asked, v.failure = time.Now(), nil; err != nil {
			v.failure = problem.Status(codes.Unavailable, "ISSUER_UNAVAILABLE", "tokens cannot be checked: %.300v", err)
		} else {
			v.verifier = provider.Verifier(&oidc.Config{ClientID: v.Audience})
		}
	}
	return v.verifier, v.failure
}

func (v *tokenVerifier) verify(ctx context.Context, text string) (*runsv1.Caller, error) {
	if v.Issuer == "" {
		return nil, Unauthenticated("this is not an API key, which starts with %s, and the server takes no OIDC tokens", KeyPrefix)
	}
	verifier, err := v.discover(ctx)
	if err != nil {
		return nil, err
	}
	var claims map[string]any
	token, err := verifier.Verify(ctx, text)
	if err == nil {
		err = token.Claims(&claims)
	}
	if err != nil {
		return nil, Unauthenticated("the token is refused: %.300v", err)
	}
	caller := &runsv1.Caller{Name: token.Subject, Authenticated: true}
	if email, _ := claims["email"].(string); email != "" && claims["email_verified"] == true {
		caller.Name = email
	}
	if caller.Tenant, _ = claims[v.TenantClaim].(string); tenant.Check(caller.GetTenant()) != nil || caller.GetName() == "" {
		return nil, Unauthenticated("the token needs a subject, and a tenant's name as its claim %q", v.TenantClaim)
	}
	for _, granted := range slices.Concat(wordsOf(claims["scope"]), wordsOf(claims["scp"]), wordsOf(claims["roles"])) {
		if scope, ours := strings.CutPrefix(granted, scopePrefix); ours && slices.Contains(Scopes, scope) {
			caller.Scopes = append(caller.Scopes, scope)
		}
	}
	return caller, nil
}

// wordsOf reads a claim that is a list, or text with spaces.
func wordsOf(claim any) (words []string) {
	list, _ := claim.([]any)
	for _, item := range list {
		word, _ := item.(string)
		words = append(words, word)
	}
	text, _ := claim.(string)
	return append(words, strings.Fields(text)...)
}
