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
		"X-Client-Id": "sk-live-abc123", "X-Other": "topsecretvalue", "X-Pin": "48151623",
		"Authorization": "Basic dXNlci1pcy10aGUta2V5Olg=",
	})
	for _, secret := range []string{
		"445566", "0f1e2d3c4b5a69788796a5b4c3d2e1f0", "user-is-the-key", "sk-live-abc123", "topsecretvalue", "48151623",
		"pass/word", `pass\/word`, "pass%2Fword", "bWU6cGFzcy93b3Jk", "T0a1b2c3d4e5f6a7b8c9d0e1", "0123456789abcdef", "opaque-value",
	} {
		assert.Equal(t, "<[redacted]>", r.Text("<"+secret+">"))
	}
	const ordinary = "application/json acme-europe 2026-01-01 1 dark services unapproved 10002000 9445566.5"
	assert.Equal(t, ordinary, r.Text(ordinary))
}
