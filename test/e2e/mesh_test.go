package e2e_test

import (
	"cmp"
	"context"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/rpc"
)

// authority issues certificates for 127.0.0.1 into a folder.
type authority struct {
	dir  string
	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

func newAuthority(t *testing.T) *authority {
	a := &authority{dir: t.TempDir()}
	a.cert, a.key = a.issue(t, "ca", 1)
	return a
}

func (a *authority) path(name string) string { return filepath.Join(a.dir, name) }

func (a *authority) issue(t *testing.T, name string, serial int64) (*x509.Certificate, *ecdsa.PrivateKey) {
	key, cert := newKey(t), &x509.Certificate{
		SerialNumber: big.NewInt(serial), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: a.cert == nil, BasicConstraintsValid: true,
	}
	cert.Subject.CommonName = name
	signed, err := x509.CreateCertificate(rand.Reader, cert, cmp.Or(a.cert, cert), key.Public(), cmp.Or(a.key, key))
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(t, errors.Join(err, keyErr,
		os.WriteFile(a.path(name+".pem"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}), 0o600),
		os.WriteFile(a.path(name+".key"), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600)))
	return cert, key
}

// config trusts the authority, and shows the certificate of another, if that is not nil.
func (a *authority) config(t *testing.T, shown *authority) *tls.Config {
	files := &rpc.Certificates{CA: a.path("ca.pem")}
	if shown != nil {
		files.Cert, files.Key = shown.path("own.pem"), shown.path("own.key")
	}
	config, err := files.Config()
	require.NoError(t, err)
	return config
}

func startNginx(t *testing.T, a *authority, upstream string) string {
	program, _ := filepath.Abs("../../.tools/nginx/sbin/nginx")
	if _, err := os.Stat(program); err != nil {
		t.Skip("make test-deps")
	}
	free, err := new(net.ListenConfig).Listen(t.Context(), "tcp", anyPort)
	require.NoError(t, err)
	require.NoError(t, errors.Join(free.Close(), os.MkdirAll(a.path("var/tmp/nginx"), 0o700), os.WriteFile(a.path("nginx.conf"), fmt.Appendf(nil, `
		user root root; daemon off; master_process off; pid nginx.pid; events {}
		http { access_log off; server { listen %s; http2 on; location / {
			grpc_pass grpcs://%s; grpc_read_timeout 3s; grpc_ssl_certificate own.pem; grpc_ssl_certificate_key own.key;
		} } }`, free.Addr(), upstream), 0o600)))
	nginx := exec.CommandContext(t.Context(), program, "-p", a.dir, "-c", "nginx.conf", "-e", "stderr")
	nginx.Stderr = os.Stderr
	require.NoError(t, nginx.Start())
	t.Cleanup(func() { _ = nginx.Wait() })
	return free.Addr().String()
}

func TestFourProcessesWithMutualTLSBehindNginx(t *testing.T) {
	t.Parallel()
	a, stranger, i := newAuthority(t), newAuthority(t), newIssuer(t)
	a.issue(t, "own", 2)
	stranger.issue(t, "own", 2)
	s := ownStack(t, topologies[1], "--tls-cert", a.path("own.pem"), "--tls-key", a.path("own.key"), "--tls-ca", a.path("ca.pem"),
		"--oidc-issuer", i.url, "--oidc-audience", "agentstep", "--heartbeat", "300ms")
	s.token, s.tls = i.token(t, nil), a.config(t, nil)
	w := newWorld(t, s, chat, false)
	w.tool("find", "read", "", answers(`1`))
	succeeded(t, w.run(`"tools":["@.find"]`, calls("find", `{}`), says("done")))
	(&project{t: t, dir: t.TempDir()}).expect(0, "runs", "list", "--server", "https://"+w.by["agent"].http, "--tls-ca", a.path("ca.pem"), "--token", w.token)

	for shown, admitted := range map[*authority]bool{a: true, stranger: false, nil: false} {
		conn, err := grpc.NewClient(w.by["runs"].grpc, grpc.WithTransportCredentials(credentials.NewTLS(a.config(t, shown))))
		require.NoError(t, err)
		_, err = runsv1.NewJournalServiceClient(conn).ListTenants(t.Context(), &runsv1.ListTenantsRequest{})
		assert.Equal(t, admitted, err == nil, err)
		require.NoError(t, conn.Close())
	}

	a.issue(t, "own", 3)
	for _, address := range []string{w.by["agent"].http, w.by["runs"].grpc} {
		require.Eventually(t, func() bool {
			conn, err := (&tls.Dialer{Config: s.tls}).DialContext(t.Context(), "tcp", address)
			require.NoError(t, err)
			defer conn.Close()
			return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].SerialNumber.Int64() == 3
		}, patience, 200*time.Millisecond)
	}

	runs := runsv1.NewRunsServiceClient(dial(t, startNginx(t, a, w.by["agent"].grpc)))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, err := runs.ListRuns(ctx, &runsv1.ListRunsRequest{}, grpc.WaitForReady(true))
	assert.Equal(t, codes.Unauthenticated, status.Code(err), "the proxy's certificate is no key")
	run := w.flow(`{}`, "", `{"name":"A","approval":{}}`)
	watch, err := runs.WatchRun(metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+w.token), &runsv1.WatchRunRequest{Id: run.Get("id").Str})
	require.NoError(t, err)
	time.Sleep(5 * time.Second)
	w.decide(run, 0, approve)
	for event := (&runsv1.Event{}); event.GetRunEnded() == nil; {
		event, err = watch.Recv()
		require.NoError(t, err)
	}
}

func TestAProcessIsAliveButNotReadyWhileAServiceIsAway(t *testing.T) {
	t.Parallel()
	w := newWorld(t, ownStack(t, topologies[1]), chat, false)
	w.awaitReady()
	w.by["tools"].stop(syscall.SIGKILL)
	w.get("/healthz")
	assert.Contains(t, w.refused(http.StatusServiceUnavailable, http.MethodGet, "/readyz", ""), "tools service")
	for name, want := range map[string]string{"": "NOT_SERVING", "liveness": "SERVING"} {
		answer, err := healthv1.NewHealthClient(dial(t, w.by["agent"].grpc)).Check(t.Context(), &healthv1.HealthCheckRequest{Service: name})
		require.NoError(t, err)
		assert.Equal(t, want, answer.GetStatus().String())
	}
	w.restart(t, "tools", syscall.SIGKILL)
	w.awaitReady()
}

func TestADeadlineReachesAChildsToolAndAWaitingRun(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		g := newGate()
		w.tool("find", "read", "", g.then(answers(`1`)))
		w.apply(`{"flows":[{"name":"@-child","steps":[{"name":"A","tool":{"name":"@.find"}}]},{"name":"@","steps":[{"name":"A","flow":{"name":"@-child"}}]},
			{"name":"@-waits","steps":[{"name":"A","approval":{}}]}]}`)
		waiting := w.post("/v1/flows/@-waits:start", `{"timeoutMs":3000}`)
		succeeded(t, w.decide(w.post("/v1/flows/@-waits:run", `{"timeoutMs":600000}`), 0, approve))
		failed(t, w.post("/v1/flows/@:run", `{"timeoutMs":3000}`), "DEADLINE_EXCEEDED")
		await(t, g.abandoned)
		failed(t, w.awaitEnd(waiting), "DEADLINE_EXCEEDED")
	})
}

func TestUnsafeServersAreRefusedAndFlagsAreVariablesToo(t *testing.T) {
	p := &project{t: t, dir: t.TempDir()}
	for message, flags := range map[string][]string{
		"add --auth": {"--http", ":0", "--grpc", anyPort}, "need --service-token or --tls-ca": {"--auth", "--services", "runs"},
		"at least 16": {"--service-token", "short"}, "go together": {"--oidc-issuer", "https://issuer.example"}, "no such file": {"--tls-cert", "a", "--tls-key", "b"},
	} {
		assert.Contains(t, p.expect(2, append([]string{"serve"}, flags...)...).stderr, message)
	}
	serve := command(t.Context(), p.dir, "serve")
	serve.Env = append(serve.Env, "AGENTSTEP_MAX_RUNS=many")
	out, _ := serve.CombinedOutput()
	assert.Contains(t, string(out), "AGENTSTEP_MAX_RUNS does not hold a value that --max-runs takes")
}
