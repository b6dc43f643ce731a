package access

import (
	"cmp"
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"regexp"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/tenant"
)

// KeyPrefix starts every API key, which tells it from an OIDC token.
const KeyPrefix = "ask_"

const (
	// trustFor is how long a revoked key may still work.
	trustFor = time.Second

	tenantHeader = "agentstep-tenant"
	callerHeader = "agentstep-caller-bin"
	tokenHeader  = "agentstep-service-token" //nolint:gosec // a header's name
)

// Config says how callers prove who they are.
type Config struct {
	// Required turns authentication on.
	Required bool
	// ServiceToken is what the services show each other, unless they have certificates.
	ServiceToken string
	OIDC         OIDC
}

// Guard stands between the network and a process's services.
type Guard struct {
	config Config
	// servesServices is false beside the agent service, which no other calls. A proxy's client
	// certificate then cannot turn its users into services.
	servesServices bool
	keys           runsv1.JournalServiceClient
	tokens         *tokenVerifier
	known          *lru.Cache[[sha256.Size]byte, verified]
}

type verified struct {
	caller *runsv1.Caller
	at     time.Time
}

// NewGuard looks keys up through runs.
func NewGuard(config Config, runs grpc.ClientConnInterface, servesServices bool) *Guard {
	known, _ := lru.New[[sha256.Size]byte, verified](4096) // fails only for a size below 1
	return &Guard{config, servesServices, runsv1.NewJournalServiceClient(runs), newTokenVerifier(config.OIDC), known}
}

// Required reports whether callers must prove who they are.
func (g *Guard) Required() bool { return g.config.Required }

// Unauthenticated is the error for a credential that is missing or not good.
func Unauthenticated(format string, args ...any) error {
	return problem.Status(codes.Unauthenticated, "UNAUTHENTICATED", format, args...)
}

// Authenticate adds the caller that an Authorization header stands for.
func (g *Guard) Authenticate(ctx context.Context, authorization string) (context.Context, error) {
	if !g.config.Required {
		return ctx, nil
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || token == "" {
		return nil, Unauthenticated("send an API key or a token, as Authorization: Bearer KEY")
	}
	hash := sha256.Sum256([]byte(token))
	found, _ := g.known.Get(hash)
	if time.Since(found.at) >= trustFor {
		var err error
		if found.at = time.Now(); strings.HasPrefix(token, KeyPrefix) {
			found.caller, err = g.keys.VerifyKey(ctx, &runsv1.VerifyKeyRequest{Id: KeyID(token), Hash: hash[:]})
		} else {
			found.caller, err = g.tokens.verify(ctx, token)
		}
		if err != nil {
			return nil, err
		}
		g.known.Add(hash, found)
	}
	return With(ctx, found.caller), nil
}

var keyForm = regexp.MustCompile(`^` + KeyPrefix + `([a-z0-9]{1,64})_`)

// KeyID returns the part of a key that is not secret, or "".
func KeyID(token string) string {
	if found := keyForm.FindStringSubmatch(token); found != nil {
		return found[1]
	}
	return ""
}

// Admit decides on a gRPC call from the network, and returns its context.
func (g *Guard) Admit(ctx context.Context, method string) (context.Context, error) {
	if strings.HasPrefix(method, "/grpc.health.v1.Health/") {
		return ctx, nil
	}
	header := func(name string) string { return strings.Join(metadata.ValueFromIncomingContext(ctx, name), ",") }
	authorization := header("authorization")
	if g.servesServices && (!g.config.Required || authorization == "" && g.isService(ctx, header(tokenHeader))) {
		caller := &runsv1.Caller{}
		if err := proto.Unmarshal([]byte(header(callerHeader)), caller); err != nil || caller.GetTenant() == "" {
			return tenant.With(ctx, header(tenantHeader)), err
		}
		return tenant.With(With(ctx, caller), header(tenantHeader)), nil
	}
	ctx, err := g.Authenticate(ctx, authorization)
	if err != nil || strings.HasPrefix(method, "/grpc.reflection.") {
		return ctx, err
	}
	return ctx, Authorize(ctx, method)
}

func (g *Guard) isService(ctx context.Context, token string) bool {
	if g.config.ServiceToken != "" {
		return subtle.ConstantTimeCompare([]byte(token), []byte(g.config.ServiceToken)) == 1
	}
	from, _ := peer.FromContext(ctx)
	secured, _ := cmp.Or(from, &peer.Peer{}).AuthInfo.(credentials.TLSInfo)
	return len(secured.State.VerifiedChains) > 0
}

// Headers returns what a service sends with a call to another: its token, and whose work the call is.
func (c Config) Headers(ctx context.Context) map[string]string {
	headers := map[string]string{tenantHeader: tenant.Of(ctx), tokenHeader: c.ServiceToken}
	if caller := Of(ctx); caller != nil {
		encoded, _ := proto.Marshal(caller) // it was decoded, or made from JSON, so its text is valid
		headers[callerHeader] = string(encoded)
	}
	return headers
}
