package redact_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agentstep/agentstep/internal/redact"
)

func TestCredentialsGoAndOrdinaryValuesStay(t *testing.T) {
	r := redact.New("https://me:pass%2Fword@hooks.example/services/T0a1b2c3d4e5f6a7b8c9d0e1", map[string]string{
		"Cookie": "sid=0123456789abcdef; theme=dark", "X-Thing": "opaque-value",
		"Accept": "application/json", "X-Account": "acme-europe", "Api-Version": "2026-01-01", "X-Key": "1",
		"status": "approved", "X-Entity": "10002000", "passcode": "445566", "app_id": "0f1e2d3c4b5a69788796a5b4c3d2e1f0",
		"X-Client-Id": "sk-live-abc123", "X-Other": "topsecretvalue", "X-Pin": "48151623", "X-Access-Level": "restricted",
		"Authorization": "Basic dXNlci1pcy10aGUta2V5Olg=",
	})
	for _, secret := range []string{
		"445566", "0f1e2d3c4b5a69788796a5b4c3d2e1f0", "user-is-the-key", "sk-live-abc123", "topsecretvalue", "48151623",
		"pass/word", `pass\/word`, "pass%2Fword", "bWU6cGFzcy93b3Jk", "T0a1b2c3d4e5f6a7b8c9d0e1", "0123456789abcdef", "opaque-value",
	} {
		assert.Equal(t, "<[redacted]>", r.Text("<"+secret+">"))
	}
	const ordinary = "application/json acme-europe 2026-01-01 1 dark restricted services unapproved 10002000 9445566.5"
	assert.Equal(t, ordinary, r.Text(ordinary))
}

func TestAProgramsCredentialsGoAndItsSettingsStay(t *testing.T) {
	args := []string{
		"/opt/node22x/bin/npx", "@scope/server-git@1.2.3", "--access-mode=unrestricted", "--auth-mode", "read-only", "--no-auth", "handbook",
		"--header", "X-Api-Key: letmein", "--header", "Authorization:Bearer first-token", "-e", "DB_PASSWORD=hunter", "--token", "swordfish",
		"sk-live-abc123", "postgres://me:p%40ssw0rd@db.example/sales?sslmode=verify-full&apikey=in-query", "streamableHttp", "data/q1of2026.sqlite",
	}
	r := redact.New("", redact.OfProgram(args, map[string]string{
		"GITHUB_ORG_PAT": "ghp_a1b2c3d4e5", "GH": "ghp_f6g7h8i9j0", "AWS_SECRET_ACCESS_KEY": "/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY",
		"OPENAPI_MCP_HEADERS": `{"Authorization":"Bearer ntn_123abc","Notion-Version":"2022-06-28","db":{"password":"two words"}}`,
		"DSN":                 "host=warehouse password=opensesame", "HOOK": "https://hooks.example/T0a1b2c3d4e5f6a7b8c9d0e1", "ARGS": "--db mysql://me:inner-pw@db",
		"GIT_AUTHOR_NAME": "Maria Lopez", "GIT_AUTHOR_EMAIL": "maria77@acme.example", "DB": "postgres://warehouse@db", "TZ": "Europe/Helsinki", "MAX_TOKENS": "100000",
		"PATH": "/usr/bin:/opt/x86b64/bin", "GOOGLE_APPLICATION_CREDENTIALS": "/etc/key.json", "API_URL": "https://api.acme.example/v2",
	}))
	for _, secret := range []string{
		"letmein", "first-token", "hunter", "swordfish", "sk-live-abc123", "p@ssw0rd", "p%40ssw0rd", "in-query", "ghp_a1b2c3d4e5", "ghp_f6g7h8i9j0",
		"/JalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", "ntn_123abc", "two words", "opensesame", "T0a1b2c3d4e5f6a7b8c9d0e1", "inner-pw",
	} {
		assert.Equal(t, "<[redacted]>", r.Text("<"+secret+">"))
	}
	const ordinary = `/opt/node22x/bin/npx @scope/server-git@1.2.3 unrestricted read-only handbook db.example/sales verify-full streamableHttp
		data/q1of2026.sqlite 2022-06-28 warehouse Maria Lopez maria77@acme.example Europe/Helsinki 100000 /usr/bin:/opt/x86b64/bin /etc/key.json
		https://api.acme.example/v2`
	assert.Equal(t, ordinary, r.Text(ordinary))
}
