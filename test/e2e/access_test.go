package e2e_test

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	jose "github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/oauth2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"
)

const serviceToken = "SECRET-of-the-services"

// issuer is an OIDC provider.
type issuer struct {
	url string
	key *ecdsa.PrivateKey
}

func newKey(t testing.TB) *ecdsa.PrivateKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	return key
}

func newIssuer(t testing.TB) issuer {
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	i := issuer{server.URL, newKey(t)}
	keys, err := json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: i.key.Public(), Algorithm: "ES256"}}})
	require.NoError(t, err)
	mux.HandleFunc("/keys", answers(string(keys)))
	mux.HandleFunc("/.well-known/openid-configuration", answers(fmt.Sprintf(`{"issuer":%q,"jwks_uri":"%[1]s/keys","id_token_signing_alg_values_supported":["ES256"]}`, i.url)))
	return i
}

type jwtClaims = map[string]any

func (i issuer) token(t testing.TB, changed jwtClaims) string {
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.ES256, Key: i.key}, nil)
	require.NoError(t, err)
	all := jwtClaims{"iss": i.url, "aud": "agentstep", "sub": "owner", "exp": time.Now().Add(time.Hour).Unix(), "tenant": "north", "scope": "agentstep:operator"}
	maps.Copy(all, changed)
	token, err := jwt.Signed(signer).Claims(all).Serialize()
	require.NoError(t, err)
	return token
}

// eachSecured runs a test in every topology with authentication, as the operator of the tenant north.
func eachSecured(t *testing.T, test func(*testing.T, *world, issuer)) {
	t.Parallel()
	for _, topology := range tried(topologies) {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			i := newIssuer(t)
			s := ownStack(t, topology, "--service-token", serviceToken, "--oidc-issuer", i.url, "--oidc-audience", "agentstep")
			s.token = i.token(t, nil)
			test(t, newWorld(t, s, chat, false), i)
		})
	}
}

// as is the same world, seen with another credential.
func (w *world) as(token string) *world {
	s := *w.stack
	s.token = token
	return &world{stack: &s, t: w.t, name: w.name, model: w.model, api: w.api, url: w.url}
}

func (w *world) withKey(name, tenant string, scopes ...string) *world {
	list, _ := json.Marshal(scopes)
	return w.as(w.post("/v1/keys", `{"name":%q,"tenant":%q,"scopes":%s}`, name, tenant, list).Get("token").Str)
}

func everyMethod() (methods []protoreflect.MethodDescriptor) {
	for file := range protoregistry.GlobalFiles.RangeFiles {
		for s := 0; s < file.Services().Len() && strings.HasPrefix(string(file.Package()), "agentstep."); s++ {
			for m := range file.Services().Get(s).Methods().Len() {
				methods = append(methods, file.Services().Get(s).Methods().Get(m))
			}
		}
	}
	return methods
}

// invoke sends one request to a method of any kind, and returns its first answer as JSON.
func invoke(t *testing.T, conn *grpc.ClientConn, method protoreflect.MethodDescriptor, body string, headers ...string) (string, error) {
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), headers...), patience)
	defer cancel()
	request, response := dynamicpb.NewMessage(method.Input()), dynamicpb.NewMessage(method.Output())
	require.NoError(t, protojson.Unmarshal([]byte(body), request), method.FullName())
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name()))
	require.NoError(t, err)
	_, _ = stream.SendMsg(request), stream.CloseSend()
	err = stream.RecvMsg(response)
	return protojson.Format(response), err
}

// Each method has a request here that is about north's things, or is listed as having none, so a
// new one fails this test until someone has thought about it.
func TestEveryMethodRefusesNoKeyTheWrongScopeAndAnotherTenant(t *testing.T) {
	eachSecured(t, func(t *testing.T, w *world, i issuer) {
		w.tool("find", "read", "", answers(`1`))
		w.apply(`{"models":{"chat":"@"},"roles":{"@":{"instructions":"Be brief."}},"connections":{"@-hook":{"service":"@","signingSecret":%q}},
			"flows":[{"name":"@","triggers":{"webhook":{"connection":"@-hook"}},"steps":[{"name":"A","approval":{}}]}]}`, signingSecret)
		run, file := w.post("/v1/flows/@:run", `{}`), w.upload(w.name, []byte("text"))
		link := w.post("/v1/files/"+file+":sign", `{}`).Get("url").Str
		theRun, theFile, named := fmt.Sprintf(`{"id":%q}`, run.Get("id").Str), fmt.Sprintf(`{"id":%q}`, file), `{"name":"@"}`
		const step, flow = `{"step":{"model":"@","prompt":"Go."}}`, `{"name":"own","steps":[{"name":"A","tool":{"name":"@.find"}}]}`
		refused := map[string]string{
			"GetRun WaitRun ListEvents WatchRun CancelRun DeleteRun ExportRun ReplayRun": theRun,
			"ResumeRun": fmt.Sprintf(`{"id":%q,"pendingId":%q,"decision":"DECISION_APPROVE"}`, run.Get("id").Str, run.Get("pending.0.id").Str),
			"LabelRun":  theRun,
			"GetFile DownloadFile GetFileText SignFile DeleteFile": theFile,
			"ImportFile": fmt.Sprintf(`{"url":%q}`, link),
			"RunFlow StartFlow DeliverWebhook SuggestReferences GetFlow DeleteFlow GetRole DeleteRole GetProvider DeleteProvider": named,
			"GetConnection DeleteConnection InspectFlow FormatFlow":                                                               named, "Calibrate": `{"flow":"@"}`,
			"RunAgent StartAgent": step, "RunTool": `{"name":"@.find"}`, "CreateFlow": flow, "Apply": `{"flows":[` + flow + `]}`,
			"CreateKey": `{"name":"n","tenant":"north","scopes":["read"]}`, "ListKeys": `{"tenant":"north"}`,
			"RevokeKey": fmt.Sprintf(`{"id":%q}`, w.post("/v1/keys", `{"name":"@","scopes":["read"]}`).Get("id").Str),
		}
		const (
			lists    = "ListRuns ListFiles ListFlows ListRoles ListProviders ListConnections ListTools GetCatalog ListAuditEntries GetCaller ListLabelledAnswers ListModelRoles"
			nameNone = "CreateRole CreateProvider CreateConnection UploadFile ListPrices Resolve ResolveValue Evaluate Check Suggest FieldsToSchema SchemaToFields InferSchema CheckFlow"
			internal = "CallTool DiscoverTools MapConnections JournalService VaultService ScriptsService"
		)
		among := func(names string, name protoreflect.Name) bool {
			return slices.Contains(strings.Fields(names), string(name))
		}
		noScope, south := "Bearer "+i.token(t, jwtClaims{"scope": "admin read"}), "Bearer "+w.withKey("other", "south", "admin").token
		for _, method := range everyMethod() {
			name := method.Name()
			conn := dial(t, w.by["agent"].grpc)
			own := w.by[strings.Split(string(method.FullName()), ".")[1]]
			isInternal := among(internal, name) || among(internal, method.Parent().Name())
			for _, p := range slices.Compact([]*process{w.by["agent"], cmp.Or(own, w.by["agent"])}) {
				code := func(headers ...string) codes.Code {
					_, err := invoke(t, dial(t, p.grpc), method, "{}", headers...)
					return status.Code(err)
				}
				if p == w.by["agent"] && among(internal, method.Parent().Name()) {
					assert.Equal(t, codes.Unimplemented, code("authorization", "Bearer "+w.token), name)
					continue
				}
				assert.Equal(t, codes.Unauthenticated, code("agentstep-tenant", "north"), name)
				assert.Equal(t, codes.Unauthenticated, code("agentstep-service-token", serviceToken+"x"), name)
				assert.Equal(t, name != "GetCaller", code("authorization", noScope) == codes.PermissionDenied, name)
				if isInternal {
					assert.Equal(t, codes.PermissionDenied, code("authorization", "Bearer "+w.token), name)
				}
			}
			request := ""
			for names, body := range refused {
				if among(names, name) {
					request = w.fill("%s", body)
				}
			}
			answer, err := invoke(t, conn, method, cmp.Or(request, "{}"), "authorization", south, "agentstep-tenant", "north", "agentstep-service-token", serviceToken)
			switch {
			case request != "":
				assert.Contains(t, []codes.Code{codes.NotFound, codes.InvalidArgument, codes.FailedPrecondition, codes.PermissionDenied}, status.Code(err), "%s: %s %v", name, answer, err)
				assert.NotContains(t, fmt.Sprint(err), "required", name)
			case among(lists, name):
				require.NoError(t, err, name)
				assert.NotRegexp(t, `"`+w.name+`\b|north`, answer, name)
			default:
				assert.True(t, isInternal || among(nameNone, name), "%s is not covered", name)
			}
		}
		assert.Equal(t, "STATE_WAITING", w.get(pathOf(run)).Get("state").Str)
		for _, path := range []string{"/v1/flows/@", "/v1/roles/@", "/v1/providers/@", "/v1/connections/@", "/v1/files/" + file} {
			w.get(w.fill("%s", path))
			w.as("").refused(http.StatusUnauthorized, http.MethodGet, path, "")
			w.as(noScope[len("Bearer "):]).refused(http.StatusForbidden, http.MethodGet, path, "")
		}
	})
}

func TestTenantsKeepTheirOwnThingsUnderTheSameNames(t *testing.T) {
	eachSecured(t, func(t *testing.T, north *world, _ issuer) {
		south, souths := north.withKey("other", "south", "admin"), newMockModel(t, chat, north.name)
		south.model = souths
		south.provider(`"model":"mock","stream":false`)
		for name, w := range map[string]*world{"north": north, "south": south} {
			w.model.script(says(name))
			w.apply(`{"connections":{"hook":{"service":"hook","signingSecret":%q}},"flows":[{"name":"@","description":"of %s","triggers":{"webhook":{"connection":"hook","signature":"github"}},"steps":[
				{"name":"A","agent":{"model":"@","prompt":"Go."}},{"name":"P","approval":{}},
				{"name":"W","tool":{"name":"data_table.insert","args":{"table":"t","data":{"by":"{{A.content}}"}}}},
				{"name":"F","tool":{"name":"data_table.find","args":{"table":"t"}}}]}]}`, signingSecret, name)
			anyone := w.as("")
			_, delivered := anyone.request(http.MethodPost, "/v1/flows/"+w.name+"/webhook?tenant="+name, "{}", "X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac("{}")))
			output := succeeded(t, w.decide(w.get("/v1/runs/"+delivered.Get("run").Str+":wait"), 0, approve)).Raw
			assert.Equal(t, []string{name}, regexp.MustCompile(`north|south`).FindAllString(output, -1))
			assert.Len(t, w.get("/v1/runs").Get("runs").Array(), 1)

			link := w.post("/v1/files/"+w.upload("a", []byte(quote(name)))+":sign", `{}`).Get("url").Str
			assert.Equal(t, name, anyone.get(link).Str)
			anyone.refused(http.StatusForbidden, http.MethodGet, strings.Replace(link, "tenant="+name, "tenant=default", 1), "")

			session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.StreamableClientTransport{
				Endpoint: "http://" + w.by["agent"].http + "/mcp", HTTPClient: oauth2.NewClient(t.Context(), oauth2.StaticTokenSource(&oauth2.Token{AccessToken: w.token})),
			}, nil)
			require.NoError(t, err)
			offered, err := session.ListTools(t.Context(), nil)
			require.NoError(t, errors.Join(err, session.Close()))
			require.Len(t, offered.Tools, 1)
			assert.Equal(t, "of "+name, offered.Tools[0].Description)
			assert.Equal(t, "private", offered.CacheScope)
		}
		north.as("").refused(http.StatusNotFound, http.MethodPost, "/v1/flows/@/webhook?tenant=east", "{}")
	})
}

func TestScopesApproversAndTheAuditTrail(t *testing.T) {
	eachSecured(t, func(t *testing.T, w *world, _ issuer) {
		runner, author, admin := w.withKey("app", "", "run"), w.withKey("author", "", "author"), w.withKey("admin", "", "admin")
		author.apply(`{"flows":[{"name":"@","steps":[{"name":"A","approval":{"approvers":["controller"]}}]}]}`)
		for _, body := range []string{`{"providers":{"p":{"type":"openai","model":"m"}}}`, `{"connections":{"c":{"service":"c"}}}`, `{"tools":{"c.t":{"http":{"method":"GET","path":"/"}}}}`, `{"source":"config-file"}`} {
			assert.Contains(t, author.refused(http.StatusForbidden, http.MethodPost, "/v1/config:apply", body), "needs the scope admin")
		}
		for path, body := range map[string]string{
			"/v1/agents:run": `{}`, "/v1/tools:run": `{}`, "/v1/flows/@:run": `{"connections":{"@":"@"}}`, "/v1/flows/f:start": `{"flow":{"name":"f","steps":[{"name":"R","return":1}]}}`,
		} {
			assert.Contains(t, runner.refused(http.StatusForbidden, http.MethodPost, path, body), "needs the scope inline")
		}
		admin.refused(http.StatusForbidden, http.MethodPost, "/v1/keys", `{"name":"n","scopes":["operator"]}`)

		run := runner.post("/v1/flows/@:run", `{}`)
		assert.Contains(t, admin.refused(http.StatusForbidden, http.MethodPost, pathOf(run)+":resume", decisionOn(run, 0, approve+`,"by":"controller"`)), "only controller")
		controller := w.withKey("controller", "", "approve")
		succeeded(t, controller.decide(run, 0, approve+`,"by":"someone"`))

		admin.ok(http.MethodDelete, "/v1/keys/"+controller.token[4:16], "")
		require.Eventually(t, func() bool {
			status, _ := controller.request(http.MethodGet, "/v1/caller", "")
			return status == http.StatusUnauthorized
		}, patience, 100*time.Millisecond)
		assert.NotContains(t, admin.get("/v1/keys").Raw, "ask_")
		var trail []string
		for _, entry := range admin.get("/v1/audit").Get("entries").Array()[:4] {
			trail = append(trail, entry.Get("by").Str+" "+entry.Get("changes.0.kind").Str+entry.Get("run").Str)
		}
		assert.Equal(t, []string{"admin key", "controller " + run.Get("id").Str, "owner key", "author flow"}, trail)
	})
}

func TestTokensAreCheckedInFull(t *testing.T) {
	t.Parallel()
	i := newIssuer(t)
	w := &world{t: t, stack: ownStack(t, topologies[0], "--oidc-issuer", i.url, "--oidc-audience", "agentstep")}
	caller := w.as(i.token(t, jwtClaims{"email": "ap@example.com", "email_verified": true, "scope": "admin", "scp": []string{"agentstep:read"}})).get("/v1/caller")
	assert.JSONEq(t, `{"name":"ap@example.com","tenant":"north","scopes":["read"],"authenticated":true}`, caller.Raw)
	assert.Equal(t, "owner", w.as(i.token(t, jwtClaims{"email": "ap@example.com"})).get("/v1/caller").Get("name").Str)
	for _, token := range []string{
		i.token(t, jwtClaims{"aud": "other"}), i.token(t, jwtClaims{"iss": "https://other.example"}), i.token(t, jwtClaims{"exp": 1}), i.token(t, jwtClaims{"tenant": nil}),
		i.token(t, jwtClaims{"tenant": "../south"}), issuer{i.url, newKey(t)}.token(t, nil), "ask_", "ask_a_b", "text",
	} {
		status, _ := w.as(token).request(http.MethodGet, "/v1/caller", "")
		assert.Equal(t, http.StatusUnauthorized, status, token)
	}
}

func TestACallerCannotStandInForARunOfTheServicesOwn(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for _, id := range []string{"child-1", "handler-1", "schedule-1", "webhook-1"} {
			body := fmt.Sprintf(`{"requestId":%q,"flow":{"name":"f","steps":[{"name":"R","return":1}]}}`, id)
			assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, "/v1/flows/f:run", body), "requestId: it may not start with")
		}
	})
}
