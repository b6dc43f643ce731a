package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOAuthTokensAreKeptForEachConnection(t *testing.T) {
	eachUnreplicated(t, func(t *testing.T, w *world) {
		var issued, oldest atomic.Int32
		w.api.HandleFunc("/token", func(rw http.ResponseWriter, r *http.Request) {
			rw.Header().Set("Content-Type", "application/json")
			if id, secret, _ := r.BasicAuth(); secret == "SECRET-of-client" {
				answers(fmt.Sprintf(`{"access_token":"SECRET-token %s %d","token_type":"bearer","expires_in":3600}`, id, issued.Add(1)))(rw, r)
			} else {
				answersWith(http.StatusUnauthorized, `{"error":"invalid_client","error_description":"SECRET-wrong is wrong"}`)(rw, r)
			}
		})
		w.tool("who", "write", "", func(rw http.ResponseWriter, r *http.Request) {
			var account string
			var number int32
			_, _ = fmt.Sscanf(r.Header.Get("Authorization"), "Bearer SECRET-token %s %d", &account, &number)
			if number < oldest.Load() {
				rw.WriteHeader(http.StatusUnauthorized)
			}
			answers(account+": "+r.Header.Get("Authorization"))(rw, r)
		})
		for id, secret := range map[string]string{"us": "SECRET-of-client", "eu": "SECRET-of-client", "bad": "SECRET-wrong"} {
			w.post("/v1/connections", `{"name":"@-%s","service":"@","baseUrl":%q,"oauth2":{"tokenUrl":"%[2]s/token","clientId":%[1]q,"clientSecret":%[3]q,"scopes":["a","b"]}}`, id, w.url, secret)
		}
		const request = `{"name":"@.who","connections":{"@":"@-%s"}}`
		var runs sync.WaitGroup
		for range 8 {
			for _, id := range []string{"us", "eu"} {
				runs.Go(func() {
					assert.Equal(t, id+": Bearer [redacted]", w.post("/v1/tools:run", request, id).Get("output").Str)
				})
			}
		}
		runs.Wait()
		assert.EqualValues(t, 2, issued.Load())
		assert.Equal(t, "grant_type=client_credentials&scope=a+b", w.toolCalls()[0].body)

		oldest.Store(3)
		succeeded(t, w.post("/v1/tools:run", request, "us"))
		assert.EqualValues(t, 3, issued.Load(), "a refused token is replaced")
		assert.Contains(t, failed(t, w.post("/v1/tools:run", request, "bad"), "TOOL_ERROR"), "invalid_client")
	})
}

func TestConnectionsAreManagedWithoutShowingSecrets(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.tool("who", "read", "", func(rw http.ResponseWriter, r *http.Request) {
			user, password, _ := r.BasicAuth()
			answers(user+" "+password)(rw, r)
		})
		p := &project{t: t, dir: t.TempDir(), env: []string{"PASSWORD=SECRET-password"}}
		name, server := w.name+"-b", "--server="+w.by["agent"].grpc
		p.write("b.yaml", w.fill("service: @\nbaseUrl: %s\nbasicAuth: {username: ap, password: '${PASSWORD}'}\n", w.url))
		p.expect(0, "connections", "set", name, "@b.yaml", server)
		assert.Regexp(t, name+` +`+w.name+` +false +http +basicAuth`, p.expect(0, "connections", "list", server).stdout)
		assert.NotContains(t, w.get("/v1/connections/"+name).Raw, w.url)
		call := []string{"tools", "call", w.name + ".who", "--connection", w.name + "=" + name, server}
		assert.Contains(t, p.expect(0, call...).stdout, "ap [redacted]")

		for members, want := range map[string]string{
			`"default":true`: "default", `"headers":{"X-A":"a\nb"}`: "line break", `"basicAuth":{"username":"a"},"headers":{"authorization":"b"}`: "only one",
		} {
			assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodPost, "/v1/connections", w.fill(`{"name":"@-c","service":"@","baseUrl":%q,%s}`, w.url, members)), want)
		}
		p.expect(0, "connections", "delete", name, server)
		assert.Contains(t, p.expect(1, call...).stderr, name)
		w.refused(http.StatusNotFound, http.MethodDelete, "/v1/connections/"+name, "")
		assert.Len(t, w.toolCalls(), 1)
	})
}

func TestRotatingTheKey(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sharedStack(t, topologies[0]), chat, false)
	p := &project{t: t, dir: t.TempDir()}
	p.expect(2, "rotate-key")
	p.expect(0, "connections", "set", "erp", fmt.Sprintf(`{"service":"erp","baseUrl":%q,"headers":{"X-Key":"SECRET-key"}}`, w.url))
	opens := func() { assert.Contains(t, p.expect(0, "connections", "list").stdout, "headers.X-Key") }
	const file = ".agentstep/secret.key"
	first := p.read(file)
	p.expect(0, "rotate-key")
	second := p.read(file)
	require.NotEqual(t, first, second)
	opens()
	p.write(file, first)
	assert.Contains(t, p.expect(1, "connections", "list").stderr, "another secret key")

	// Cut short after its commit, and then before.
	p.write(file+".next", second)
	opens()
	p.write(file+".next", first)
	opens()
	assert.Equal(t, second, p.read(file))

	key := strings.Repeat("ab", 32)
	p.env = []string{"AGENTSTEP_NEW_SECRET_KEY=" + key}
	p.expect(0, "rotate-key")
	_, err := os.Stat(filepath.Join(p.dir, file))
	require.ErrorIs(t, err, os.ErrNotExist)
	p.env = []string{"AGENTSTEP_SECRET_KEY=" + key}
	opens()
	p.expect(2, "rotate-key")
}
